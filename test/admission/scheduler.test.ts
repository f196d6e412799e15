import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Overloaded, Scheduler } from '../../src/admission/scheduler.js';

// Only work moves this clock, so the order of events is the same on any machine.
let now;
let scheduler;
let done;
beforeEach(() => {
  [now, scheduler, done] = [0, new Scheduler(), []];
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  const idle = setInterval(() => (now += 0.25), 1);
  return () => clearInterval(idle);
});
afterEach(() => void vi.restoreAllMocks());

/** A number is a slice of that many milliseconds, and a function is something to wait for. */
async function review(account, steps, timeMs = 60_000) {
  await scheduler.endOfTurn();
  const job = scheduler.open(account, now + timeMs, timeMs);
  try {
    for (const step of steps) {
      if (typeof step === 'function') await step();
      else {
        for (let wait; (wait = scheduler.pause(job));) await wait;
        now += step;
      }
    }
    done.push(account);
    return job;
  } finally {
    scheduler.close(job);
  }
}
const many = (count, start) => Promise.all(Array.from({ length: count }, (_, index) => start(index)));

async function waitedFor(start) {
  const before = done.length;
  await start();
  return done.length - before - 1;
}

test('light reviews never queue', async () => {
  const jobs = await many(20, (index) => review(`shop-${index}`, [0.1, 0.1]));
  expect(jobs.map(({ waitedMs }) => waitedMs)).toEqual(Array(20).fill(0));
});

test('while reviews come, API calls go on one in each turn, after the reviews of that turn', async () => {
  expect(scheduler.afterReviews()).toBeUndefined();
  await review('first', [0.1]);
  const call = async (name, next) => {
    await scheduler.afterReviews();
    done.push(name);
    if (next) await review(next, [0.1]);
  };
  const slowly = [0.1, ...Array(20).fill(async () => {})];
  await Promise.all([call('call 1', 'later'), call('call 2'), review('arrived', slowly)]);
  expect(done).toEqual(['first', 'arrived', 'call 1', 'later', 'call 2']);
});

test('a quiet namespace that arrives behind a crowd waits for one of it', async () => {
  await Promise.all([many(30, () => review('noisy', [50])), review('quiet', [0.1])]);
  expect(done.indexOf('quiet')).toBeLessThanOrEqual(2);
});

test('it waits for no more when its live read takes many turns of the event loop', async () => {
  const crowd = many(30, () => review('noisy', [50]));
  while (done.length < 3) await turn();
  const read = async () => {
    for (let step = 0; step < 20; step++) await sleep(1);
  };
  expect(await waitedFor(() => review('quiet', [read, 0.1]))).toBeLessThanOrEqual(1);
  await crowd;
});

test('nor behind many noisy namespaces with one client each', async () => {
  const crowd = many(8, async (index) => {
    for (let round = 0; round < 4; round++) await review(`noisy-${index}`, [50]);
  });
  while (done.length < 10) await turn();
  expect(await waitedFor(() => review('quiet', [0.1]))).toBeLessThanOrEqual(1);
  await crowd;
});

test('a review of many slices lets others in between them', async () => {
  await Promise.all([review('noisy', Array(10).fill(50)), review('quiet', [0.1])]);
  expect(done).toEqual(['quiet', 'noisy']);
});

test('two noisy namespaces get equal time, however many clients each has', async () => {
  await Promise.all([many(30, () => review('big', [20])), many(10, () => review('small', [20]))]);
  expect(done.slice(0, 16).filter((it) => it === 'small').length).toBeGreaterThanOrEqual(7);
});

test('a review whose deadline passes between its slices is stopped', async () => {
  await expect(review('noisy', Array(10).fill(300), 1000)).rejects.toThrow(Overloaded);
  expect(now).toBeLessThan(1500);
});

test('a timeout is put down to overload only if much of the time went on other work', async () => {
  const alone = await review('shop', [1, () => void (now += 2000)], 2000);
  expect(scheduler.wasDelayed(alone)).toBe(false);
  const crowded = await review('shop', [1, () => many(3, () => review('noisy', [400]))], 2000);
  expect(scheduler.wasDelayed(crowded)).toBe(true);
});

test('background work gives way to reviews, but does not starve', async () => {
  const background = (async () => {
    for (let piece = 0; piece < 20; piece++) {
      await scheduler.giveWay();
      now += 10;
      done.push('audit');
    }
  })();
  await many(40, () => review('shop', [10]));
  const pieces = done.filter((it) => it === 'audit').length;
  expect(pieces).toBeGreaterThan(2);
  expect(pieces).toBeLessThan(10);
  await background;
});
