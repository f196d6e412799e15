import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { systemClock } from '../../src/runtime/clock.js';
import { WorkQueue } from '../../src/runtime/queue.js';
import { FakeClock } from '../support/fake-clock.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms = 5) => vi.advanceTimersByTimeAsync(ms);
const pause = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

function setUp(work: (key: string) => unknown = () => {}, concurrency = 1) {
  const stop = new AbortController();
  const calls: string[] = [];
  const onError = vi.fn();
  const queue = new WorkQueue(async (key) => void (calls.push(key), await work(key)), {
    concurrency,
    clock: systemClock,
    signal: stop.signal,
    onError,
  });
  return { queue, calls, onError, stop };
}

test('a key added many times runs once, and once more if added while it runs', async () => {
  const { queue, calls } = setUp(() => pause(100), 4);
  for (const key of 'aaa') queue.add(key);
  await pass();
  for (const key of 'aaa') queue.add(key);
  await pass();
  expect(calls).toEqual(['a']);
  await pass(1000);
  expect(calls).toEqual(['a', 'a']);
});

test('it takes the oldest and the newest in turn', async () => {
  const { queue, calls } = setUp();
  for (const key of 'abcde') queue.add(key);
  await pass(50);
  expect(calls.join('')).toBe('aebdc');
});

test('a backlog of work that never waits gets one batch in each turn of the event loop', async () => {
  vi.useRealTimers();
  let calls = 0;
  const queue = new WorkQueue(async () => void calls++, { concurrency: 4, clock: systemClock });
  for (let key = 0; key < 400; key++) queue.add(`${key}`);
  await Promise.resolve();
  const batches = new Set<number>();
  for (let before = calls; before < 400; before = calls) {
    await new Promise(setImmediate);
    batches.add(calls - before);
  }
  expect(Math.max(...batches)).toBe(4);
});

test('failures back off up to 30 s, never give up, and are forgotten after a success', async () => {
  const times: number[] = [];
  let failing = true;
  const { queue, onError } = setUp(() => {
    times.push(Date.now());
    if (failing) throw new Error('down');
  });
  queue.add('a');
  await pass(3_600_000);
  const gaps = times.slice(1).map((time, index) => time - times[index]!);
  expect(gaps[0]).toBeLessThanOrEqual(250);
  expect(Math.min(...gaps.slice(7))).toBeGreaterThanOrEqual(15_000);
  expect(Math.max(...gaps, Date.now() - times.at(-1)!)).toBeLessThanOrEqual(30_000);
  expect(onError).toHaveBeenCalledTimes(times.length);

  failing = false;
  await pass(31_000);
  failing = true;
  times.length = 0;
  queue.add('a');
  await pass(260);
  expect(times).toHaveLength(2);
});

test('a call may ask for a retry with no error, and a key that is forgotten backs off afresh', async () => {
  const clock = new FakeClock();
  const times: number[] = [];
  const onError = vi.fn();
  const work = async () => (times.push(clock.monotonic()), 'retry' as const);
  const queue = new WorkQueue(work, { concurrency: 1, backoffMs: { first: 40, most: 80 }, clock, onError });
  vi.useRealTimers();
  queue.add('a');
  await clock.advance(150);
  queue.forget('a');
  await clock.advance(90);
  expect(times).toEqual([0, 30, 90, 150, 210, 240]);
  expect(onError).not.toHaveBeenCalled();
});

test('it has caught up once the keys added so far have run, however many follow', async () => {
  const { queue, calls } = setUp(() => pause(100).then(() => queue.add('a')));
  queue.add('a');
  await pass();
  queue.add('b');
  const caughtUp = queue.caughtUp().then(() => [...calls]);
  await pass(1000);
  expect((await caughtUp).at(-1)).toBe('b');
});

test('adding a key overtakes its delay', async () => {
  const { queue, calls } = setUp();
  queue.addAfter('a', 1000);
  queue.add('a');
  await pass();
  expect(calls).toEqual(['a']);
  await pass(2000);
  expect(calls).toEqual(['a']);
});

test('a delay too long for a timer does not fire at once', async () => {
  const { queue, calls } = setUp();
  queue.addAfter('a', 365 * 86_400_000);
  await pass(86_400_000);
  expect(calls).toEqual([]);
});

test('once stopped, it starts nothing and leaves no timer', async () => {
  const { queue, calls, onError, stop } = setUp(() =>
    pause(100).then(() => Promise.reject(new Error('cut'))),
  );
  queue.add('a');
  queue.add('b');
  queue.addAfter('c', 60_000);
  await pass();
  stop.abort();
  await pass(110);
  expect(calls).toEqual(['a']);
  expect(onError).not.toHaveBeenCalled();
  expect(vi.getTimerCount()).toBe(0);
});

test('every add is followed by a success, within the concurrency and one call to a key', async () => {
  const step = fc.record({
    key: fc.constantFrom(...'abcde'),
    wait: fc.nat(30),
    takes: fc.nat(50),
    fails: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.array(step, { maxLength: 30 }),
    fc.integer({ min: 1, max: 4 }),
    async (steps, limit) => {
      const owed = new Set<string>();
      const running: string[] = [];
      const script = [...steps];
      let overlapped = false;
      const { queue } = setUp(async (key) => {
        const { takes = 0, fails = false } = script.pop() ?? {};
        overlapped ||= running.includes(key) || running.length >= limit;
        running.push(key);
        if (!fails) owed.delete(key);
        await pause(takes);
        running.splice(running.indexOf(key), 1);
        if (fails) throw new Error('down');
      }, limit);
      for (const { key, wait } of steps) {
        owed.add(key);
        queue.add(key);
        await pass(wait);
      }
      await vi.runAllTimersAsync();
      expect({ overlapped, owed: [...owed] }).toEqual({ overlapped: false, owed: [] });
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
