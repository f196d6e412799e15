import { expect, test } from 'vitest';
import { fingerprint, Retirement } from '../../src/registration/bundle.js';

const id = fingerprint('old');
const KEPT = { keep: ['old'], announce: [] };
const ANNOUNCED = { keep: ['old'], announce: [id] };
const DROPPED = { keep: [], announce: [] };

test('a foreign CA is announced after a pause, kept for the notice, and then dropped', () => {
  const retirement = new Retirement(100);
  expect(retirement.plan(['old'], [], 0)).toEqual(KEPT);
  expect(retirement.plan(['old'], [], 10)).toEqual(ANNOUNCED);
  expect(retirement.plan(['old'], [id], 109)).toEqual(ANNOUNCED);
  expect(retirement.plan(['old'], [id], 110)).toEqual(DROPPED);
});

test('an objection keeps it, and the next announcement gets a whole notice again', () => {
  const retirement = new Retirement(100);
  retirement.plan(['old'], [], 0);
  retirement.plan(['old'], [], 10);
  expect(retirement.plan(['old'], [], 50)).toEqual(KEPT);
  expect(retirement.plan(['old'], [], 110)).toEqual(ANNOUNCED);
  expect(retirement.plan(['old'], [id], 209)).toEqual(ANNOUNCED);
  expect(retirement.plan(['old'], [id], 210)).toEqual(DROPPED);
});

test("a new leader does not act on its predecessor's announcement before a notice of its own", () => {
  const retirement = new Retirement(100);
  for (const now of [0, 10, 109]) expect(retirement.plan(['old'], [id], now)).toEqual(ANNOUNCED);
  expect(retirement.plan(['old'], [id], 110)).toEqual(DROPPED);
});
