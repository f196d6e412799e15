import { expect, test } from 'vitest';
import { fingerprint, Retirement } from '../../src/registration/bundle.js';

const id = fingerprint('old');

test('a foreign CA is announced, kept for the notice, and then dropped', () => {
  const retirement = new Retirement(100);
  expect(retirement.plan(['old'], [], 0)).toEqual({ keep: ['old'], announce: [id] });
  expect(retirement.plan(['old'], [id], 99)).toEqual({ keep: ['old'], announce: [id] });
  expect(retirement.plan(['old'], [id], 100)).toEqual({ keep: [], announce: [] });
});

test('an objection keeps it, and the next announcement gets a whole notice again', () => {
  const retirement = new Retirement(100);
  retirement.plan(['old'], [], 0);
  expect(retirement.plan(['old'], [], 50)).toEqual({ keep: ['old'], announce: [] });
  expect(retirement.plan(['old'], [], 100)).toEqual({ keep: ['old'], announce: [id] });
  expect(retirement.plan(['old'], [id], 199).keep).toEqual(['old']);
  expect(retirement.plan(['old'], [id], 200).keep).toEqual([]);
});

test("a new leader does not act on its predecessor's announcement before a notice of its own", () => {
  expect(new Retirement(100).plan(['old'], [id], 5000)).toEqual({ keep: ['old'], announce: [id] });
});
