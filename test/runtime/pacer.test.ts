import { expect, test } from 'vitest';
import { pacer } from '../../src/runtime/clock.js';
import { FakeClock } from '../support/fake-clock.js';

test("a second's worth of callers pass at once, and the rest are spaced out", async () => {
  const clock = new FakeClock();
  const turn = pacer(4, clock, new AbortController().signal);
  const passedAt: number[] = [];
  for (let caller = 0; caller < 6; caller++) void turn().then(() => passedAt.push(clock.monotonic()));
  await clock.advance(1000);
  expect(passedAt).toEqual([0, 0, 0, 0, 250, 500]);
});
