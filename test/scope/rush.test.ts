import { expect, test } from 'vitest';
import { Rush } from '../../src/scope/rush.js';
import { FakeClock } from '../support/fake-clock.js';

/** When work may start that is ready as the fifth of these namespaces, or the last, is labelled. */
async function startOfWork(count: number, gapMs: number, hasReviews = true): Promise<number | undefined> {
  const clock = new FakeClock();
  const rush = new Rush(clock, () => hasReviews);
  let started: number | undefined;
  for (let labelled = 1; labelled <= count; labelled++) {
    rush.note();
    if (labelled === Math.min(count, 5))
      void rush.over(new AbortController().signal).then(() => (started = clock.monotonic()));
    await clock.advance(gapMs);
  }
  await clock.advance(10_000);
  return started;
}

test.each([
  ['waits until the last of a crowd has arrived', 100, 10, true, 990 + 250],
  ['waits only for the start of a long rush', 600, 20, true, 10_000],
  ['does not wait for a few', 4, 10, true, 30],
  ['does not wait for a trickle', 100, 300, true, 1200],
  ['does not wait where there are no reviews', 100, 10, false, 40],
])('work %s', async (_, count, gapMs, hasReviews, expected) => {
  expect(await startOfWork(count, gapMs, hasReviews)).toBe(expected);
});
