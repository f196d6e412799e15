import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { flawOf, renew, renewalTime } from '../../src/registration/certificates.js';

const NAMES = ['scopegate.scopegate-system.svc', '127.0.0.1'];
const LIFETIMES = { certificateDays: 90, caDays: 300 };
const day = (count: number) => Date.UTC(2030, 0, 1 + count);
const first = await renew({}, NAMES, LIFETIMES, day(0));
const stranger = await renew({}, NAMES, LIFETIMES, day(0));

test('a certificate is due in the last third of its life, and is renewed under the same CA', async () => {
  expect(renewalTime(first, LIFETIMES)).toBeGreaterThan(day(59));
  expect(renewalTime(first, LIFETIMES)).toBeLessThanOrEqual(day(61));
  const second = await renew(first, NAMES, LIFETIMES, day(61));
  expect(second['ca.crt']).toBe(first['ca.crt']);
  expect(flawOf(second, NAMES, day(150))).toBeUndefined();
});

test('a CA in the last third of its life is replaced by one of another name', async () => {
  const late = await renew(first, NAMES, LIFETIMES, day(199));
  expect(renewalTime(late, LIFETIMES)).toBeGreaterThan(day(199));
  expect(renewalTime(late, LIFETIMES)).toBeLessThanOrEqual(day(201));
  const next = await renew(late, NAMES, LIFETIMES, day(201));
  expect(new X509Certificate(next['ca.crt']).subject).not.toBe(new X509Certificate(late['ca.crt']).subject);
  expect(flawOf(next, NAMES, day(201))).toBeUndefined();
});

test('a renewal keeps the names that replicas of another configuration need', async () => {
  const next = await renew(first, ['renamed.example'], LIFETIMES, day(1));
  expect(flawOf(next, [...NAMES, 'renamed.example'], day(1))).toBeUndefined();
});

test.each([
  [{ 'tls.crt': '' }, NAMES, 1, 'tls.crt holds no PEM certificate'],
  [{ 'tls.key': 'nonsense' }, NAMES, 1, 'tls.key is not readable PEM'],
  [{ 'tls.key': stranger['tls.key'] }, NAMES, 1, 'tls.key is not the key of tls.crt'],
  [{ 'ca.crt': stranger['ca.crt'] }, NAMES, 1, 'ca.crt holds no current CA that signed tls.crt'],
  [{}, NAMES, 91, 'tls.crt expired on'],
  [{}, ['other.example'], 1, 'tls.crt is not valid for other.example'],
])('flaw %#: names the file and the cause', (change, names, at, flaw) => {
  expect(flawOf({ ...first, ...change }, names, day(at))).toContain(flaw);
});
