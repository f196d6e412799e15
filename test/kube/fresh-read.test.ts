import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { sharedFreshRead } from '../../src/kube/fresh-read.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const pass = (ms = 1) => vi.advanceTimersByTimeAsync(ms);

/** Reads that end when the test says so. */
function reader(concurrency = 8) {
  const started = [];
  const read = sharedFreshRead(
    (key) => new Promise((resolve, reject) => started.push({ key, resolve, reject })),
    { budgetMs: 1000, concurrency },
  );
  return { started, read: (key) => read(key).catch((error) => error.message) };
}

test('callers share the next read, never the one in flight', async () => {
  const { started, read } = reader();
  const early = [read('shop'), read('shop')];
  await pass();
  const late = [read('shop')];
  await pass();
  late.push(read('shop'));
  await pass();
  expect(started).toHaveLength(1);
  started[0].resolve('unlabelled');
  await pass();
  expect(started).toHaveLength(2);
  started[1].resolve('labelled');
  expect(await Promise.all(early)).toEqual(['unlabelled', 'unlabelled']);
  expect(await Promise.all(late)).toEqual(['labelled', 'labelled']);
});

test('a failure reaches only the callers of that read', async () => {
  const { started, read } = reader();
  const first = read('shop');
  await pass();
  const second = read('shop');
  started[0].reject(new Error('refused'));
  await pass();
  started[1].resolve('found');
  expect([await first, await second]).toEqual(['refused', 'found']);
});

test('a read that hangs fails its own callers at the budget, and not the next ones', async () => {
  const { started, read } = reader();
  const first = read('shop');
  await pass();
  const second = read('shop');
  await pass(260);
  started[1].resolve('found');
  await pass(740);
  expect([await first, await second]).toEqual(['reading the API server took longer than 1000 ms', 'found']);
});

test('no more reads run at once than the cap, and the rest start in order', async () => {
  const { started, read } = reader(2);
  for (const key of 'abcd') void read(key);
  await pass(500);
  expect(started.map(({ key }) => key)).toEqual(['a', 'b']);
  started[1].resolve();
  await pass();
  expect(started.map(({ key }) => key)).toEqual(['a', 'b', 'c']);
});

test('time in the queue counts against the budget, and a read that nobody awaits is not made', async () => {
  const { started, read } = reader(1);
  void read('a');
  const queued = read('b');
  await pass(1001);
  expect(await queued).toMatch(/took longer/);
  started[0].resolve();
  await pass();
  expect(started).toHaveLength(1);
  void read('b');
  await pass();
  expect(started).toHaveLength(2);
});

test('time in which this process was busy does not count against the budget', async () => {
  vi.useRealTimers();
  const answerSoon = () => new Promise((resolve) => setTimeout(() => setImmediate(resolve, 'found')));
  const result = sharedFreshRead(answerSoon, { budgetMs: 200, concurrency: 1 })('shop');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  expect(await result).toBe('found');
});
