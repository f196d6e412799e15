import { expect, test } from 'vitest';
import { serverClock } from '../../src/kube/server-clock.js';

const SERVER = Date.parse('2027-01-01T12:00:00.300Z');

function clocks(aheadMs: number) {
  const time = { passed: 0, aheadMs };
  const local = { now: () => SERVER + time.passed + time.aheadMs, monotonic: () => time.passed };
  const clock = serverClock(local);
  const call = (tookMs: number) => {
    const [header, sentAt] = [new Date(SERVER + time.passed).toUTCString(), time.passed];
    time.passed += tookMs;
    clock.observe(header, sentAt);
  };
  return { time, clock, call, error: () => clock.now() - SERVER - time.passed };
}

test('a clock that is right keeps its precision, however slow the answer', () => {
  const { call, error } = clocks(0);
  for (const tookMs of [3, 900, 20_000]) {
    call(tookMs);
    expect(error()).toBe(0);
  }
});

test.each([7_200_000, -7_200_000, 100 * 86_400_000])(
  'one that is %i ms off is corrected to a second',
  (aheadMs) => {
    const { call, error } = clocks(aheadMs);
    call(5);
    expect(Math.abs(error())).toBeLessThan(1000);
    call(20_000);
    expect(Math.abs(error())).toBeLessThan(1000);
  },
);

test('setting the local clock between two answers changes nothing, and nor does a bad header', () => {
  const { time, clock, call, error } = clocks(0);
  call(5);
  time.aheadMs = 86_400_000;
  clock.observe('soon', 0);
  clock.observe(undefined, 0);
  expect(error()).toBe(0);
});
