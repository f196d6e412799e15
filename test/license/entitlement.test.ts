import fc from 'fast-check';
import { expect, test } from 'vitest';
import { entitlement } from '../../src/license/entitlement.js';
import { summarize } from '../../src/license/summary.js';
import { claims, DAY } from '../support/licenses.js';

const NOW = Date.parse('2030-06-01T00:00:00Z');
const day = (offset) => NOW / 1000 + offset * DAY;
const license = (from, to, features = ['autoscaling']) => ({
  claims: claims({ nbf: day(from), exp: day(to), features }),
});
const broken = (defect) => ({ defect, detail: 'for administrators' });
const check = (licenses, { feature = 'autoscaling', graceDays = 0, now = NOW } = {}) =>
  entitlement(licenses, feature, { now, graceDays });

test.each([
  ['no licence is installed', []],
  ['the licence expired on 2030-05-30', [license(-9, -5), license(-9, -2)]],
  ['the licence expired on 2030-05-30', [license(-9, -2), license(-9, 99, ['other'])]],
  ['the licence expired on 2030-05-30', [license(-9, -2), broken('malformed')]],
  [
    'the licence is not yet valid; it starts on 2030-06-04',
    [license(3, 99), license(7, 99), license(-9, -2)],
  ],
  ['the installed licence lacks that feature', [license(-9, 99, ['auto', 'autoscaling-2'])]],
  ['the installed licence is for another product', [broken('wrong-product')]],
  ['the installed licence is badly signed', [broken('badly-signed')]],
  ['the installed licence is base64-encoded twice', [broken('twice-encoded')]],
  ['the installed licence is malformed', [broken('malformed')]],
])('refuses: %s', (reason, licenses) => {
  expect(check(licenses)).toEqual({ licensed: false, reason });
});

test('features are the union of the valid licences, and * is all', () => {
  const licenses = [
    license(-9, 99, ['a']),
    broken('badly-signed'),
    license(-9, 50, ['b']),
    license(-9, -1, ['c']),
  ];
  expect(['a', 'b', 'c'].map((feature) => check(licenses, { feature }).licensed)).toEqual([
    true,
    true,
    false,
  ]);
  expect(check([license(-9, 99, ['*'])])).toEqual({ licensed: true });

  const installed = licenses.map((it, index) => ({
    ...it,
    secret: { metadata: { namespace: 'shop', name: `s${index}` } },
  }));
  const summary = summarize(installed, { now: NOW, graceDays: 0 });
  expect(summary).toMatchObject({
    licensed: true,
    features: ['a', 'b'],
    expires: '2030-09-08T00:00:00.000Z',
  });
  expect(summary.secrets.map(({ secret, state }) => `${secret} ${state}`)).toEqual([
    'shop/s0 valid',
    'shop/s2 valid',
    'shop/s3 expired',
    'shop/s1 badly-signed',
  ]);
});

test('with no feature named, any valid licence will do', () => {
  const clock = { now: NOW, graceDays: 0 };
  expect(entitlement([license(-9, 99, [])], undefined, clock).licensed).toBe(true);
  expect(entitlement([license(-9, -1, ['*'])], undefined, clock).licensed).toBe(false);
});

test('a licence runs from nbf, warns for its last 30 days and through the grace period, and then ends', () => {
  const at = (days, ms = 0) => check([license(0, 100)], { now: day(days) * 1000 + ms, graceDays: 7 });
  const ending = { licensed: true, warning: 'the licence expires on 2030-09-09' };
  const grace = {
    licensed: true,
    warning: 'the licence expired on 2030-09-09; its grace period ends on 2030-09-16',
  };
  expect(at(0, -1).licensed).toBe(false);
  expect([at(0), at(70)]).toEqual([{ licensed: true }, { licensed: true }]);
  expect([at(70, 1), at(100, -1)]).toEqual([ending, ending]);
  expect([at(100), at(107, -1)]).toEqual([grace, grace]);
  expect(at(107)).toEqual({ licensed: false, reason: 'the licence expired on 2030-09-09' });
});

test('a renewal silences the warning, unless it leaves a gap or drops the feature', () => {
  const current = license(-9, 10);
  expect(check([current, license(10, 400)])).toEqual({ licensed: true });
  expect(check([current, license(11, 400)])).toHaveProperty('warning');
  expect(check([current, license(0, 400, ['other'])])).toHaveProperty('warning');
});

test('a grace period meant as "for ever" still gives an answer', () => {
  expect(check([license(-9, -1)], { graceDays: 999_999_999 }).licensed).toBe(true);
});

test('the order of licences never matters, and one more never takes a feature away', () => {
  const days = fc.integer({ min: -40, max: 40 });
  const one = fc.oneof(
    fc.tuple(days, days, fc.subarray(['autoscaling', 'other', '*'])).map((args) => license(...args)),
    fc.constantFrom('malformed', 'twice-encoded', 'badly-signed', 'wrong-product').map(broken),
  );
  fc.assert(
    fc.property(fc.array(one, { maxLength: 5 }), one, fc.nat(10), (licenses, extra, graceDays) => {
      const verdict = check(licenses, { graceDays });
      expect(check(licenses.toReversed(), { graceDays })).toEqual(verdict);
      if (verdict.licensed) expect(check([extra, ...licenses], { graceDays }).licensed).toBe(true);
    }),
    { seed: 4, numRuns: 1000 },
  );
});
