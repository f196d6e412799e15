import { expect, test } from 'vitest';
import { pacer } from '../../src/runtime/clock.js';
import { FakeClock } from '../support/fake-clock.js';

test.each([
  ["in a burst, a second's worth of callers pass at once", true, [0, 0, 0, 0, 250, 500]],
  ['otherwise only the first does', false, [0, 250, 500, 750, 1000, 1250]],
])('%s, and the rest are spaced out', async (_, burst, expected) => {
  const clock = new FakeClock();
  const turn = pacer(4, clock, new AbortController().signal);
  const passedAt: number[] = [];
  for (let caller = 0; caller < 6; caller++) void turn(burst).then(() => passedAt.push(clock.monotonic()));
  await clock.advance(2000);
  expect(passedAt).toEqual(expected);
});
