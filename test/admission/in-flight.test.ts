import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { InFlightLimiter } from '../../src/admission/in-flight.js';
import { decodeHead } from '../../src/admission/review.js';
import { accountOf } from '../../src/admission/reviewer.js';
import { review } from '../support/reviews.js';

const MIB = 1 << 20;
let limiter;
beforeEach(() => {
  vi.useFakeTimers();
  limiter = new InFlightLimiter(48 * MIB);
});
afterEach(() => void vi.useRealTimers());
const hold = (key, mib) => limiter.hold(key, mib * MIB, 1000);

test('one namespace gets a quarter, and waits for more while others pass', async () => {
  expect(Array.from({ length: 6 }, () => hold('noisy', 2))).toEqual(Array(6).fill(true));
  const [next, last] = [hold('noisy', 2), hold('noisy', 2)];
  expect(await hold('quiet', 30)).toBe(true);
  limiter.release('noisy', 2 * MIB);
  await vi.advanceTimersByTimeAsync(1000);
  expect([await next, await last, limiter.inFlight]).toEqual([true, false, 42 * MIB]);
});

test('room is saved up for a huge review, which only ordinary ones overtake', async () => {
  for (const key of 'abcd') hold(key, 10);
  const order = [];
  const waits = [hold('huge', 30), hold('later', 5)].map((it, index) => it.then(() => order.push(index)));
  expect(hold('ordinary', 1)).toBe(true);
  for (const key of 'abc') limiter.release(key, 10 * MIB);
  await Promise.all(waits);
  expect([order, limiter.inFlight]).toEqual([[0, 1], 46 * MIB]);
});

test('only so many wait for each namespace', () => {
  const answers = Array.from({ length: 200 }, () => hold('noisy', 20));
  expect(answers.filter((it) => it === false)).toHaveLength(71);
});

test.each([
  [{}, 'namespace "shop"'],
  [{ namespace: undefined }, 'user "developer"'],
  [{ resource: { version: 'v1', resource: 'namespaces' } }, 'user "developer"'],
  [{ namespace: undefined, userInfo: { username: 'system:serviceaccount:bank:a' } }, 'namespace "bank"'],
  [{ name: ',"object":{', userInfo: { extra: { a: [], object: ['{'] } } }, 'namespace "shop"'],
  [{ name: 'x'.repeat(2000) }, 'an unknown sender'],
])('the start of review %# charges it to the right account', (request, account) => {
  const text = JSON.stringify(review('shop', { padding: 'x'.repeat(2000) }, request));
  expect(accountOf(decodeHead(text.slice(0, 1000)))).toBe(account);
});
