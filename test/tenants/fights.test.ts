import { expect, test } from 'vitest';
import { Fights } from '../../src/tenants/provisioning/fights.js';
import { FakeClock } from '../support/fake-clock.js';

/** One object that has been repaired so many times, `everyMs` apart. */
function after(repairs: number, everyMs: number) {
  const clock = new FakeClock();
  const fights = new Fights(clock, () => {});
  for (let count = 0; count < repairs; count++) {
    clock.skip(everyMs);
    fights.repaired('a', 'template');
  }
  return { clock, fights };
}

test.each([
  [5, 0, false],
  [6, 0, true],
  [6, 59_000, true],
  [20, 60_000, false],
])('%i repairs, %i ms apart, are a fight: %s', (repairs, everyMs, expected) => {
  const { fights } = after(repairs, everyMs);
  expect([fights.mustWait('a', 'template'), Boolean(fights.problem('a'))]).toEqual([expected, expected]);
  expect([fights.mustWait('b', 'template'), fights.problem('b')]).toEqual([false, undefined]);
});

test('the pauses double up to 30 s', () => {
  const { clock, fights } = after(6, 0);
  const pauses = Array.from({ length: 6 }, () => {
    let seconds = 0;
    for (; fights.mustWait('a', 'template'); seconds++) clock.skip(1000);
    fights.repaired('a', 'template');
    return seconds;
  });
  expect(pauses).toEqual([2, 4, 8, 16, 30, 30]);
});

test.each([
  [100, 10_000],
  [20_000, 40_000],
])('against a writer that acts every %i ms, a repair must last %i ms', (everyMs, calmMs) => {
  const { clock, fights } = after(6, everyMs);
  clock.skip(calmMs - 1);
  fights.held('a');
  expect(fights.problem('a')).toBeDefined();
  clock.skip(1);
  fights.held('a');
  expect(fights.problem('a')).toBeUndefined();
});

test('a changed template ends the fight, as does one that goes', () => {
  const [changed, gone] = [after(6, 0).fights, after(6, 0).fights];
  expect(changed.mustWait('a', 'another')).toBe(false);
  gone.keepOnly(['b']);
  expect([changed.problem('a'), gone.problem('a')]).toEqual([undefined, undefined]);
});
