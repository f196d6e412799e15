import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { decodeHead } from '../../src/admission/review.js';
import { accountOf } from '../../src/admission/reviewer.js';
import { Memory } from '../../src/runtime/memory.js';
import { review } from '../support/reviews.js';

const MIB = 1 << 20;
let memory;
beforeEach(() => {
  vi.useFakeTimers();
  memory = new Memory(48 * MIB, 140 * MIB);
});
afterEach(() => void vi.useRealTimers());

/** A reservation, and what became of its latest charge. */
function hold(account, mib) {
  const reservation = { account, patienceMs: 1000, bytes: 0 };
  const it = {
    state: '',
    grow(more) {
      const wait = memory.charge(reservation, more * MIB);
      it.state = wait ? 'waiting' : 'held';
      wait?.then(
        () => (it.state = 'held'),
        (error) => (it.state = error.name),
      );
      return it;
    },
    release: () => memory.release(reservation),
  };
  return it.grow(mib);
}
async function statesOf(holds, afterMs = 0) {
  await vi.advanceTimersByTimeAsync(afterMs);
  return holds.map(({ state }) => state);
}

test('one namespace gets a quarter, and waits for more while others pass', async () => {
  const first = Array.from({ length: 6 }, () => hold('noisy', 2));
  expect(await statesOf(first)).toEqual(Array(6).fill('held'));
  const later = [hold('noisy', 2), hold('noisy', 2), hold('quiet', 30)];
  expect(await statesOf(later)).toEqual(['waiting', 'waiting', 'held']);
  first[0].release();
  expect(await statesOf(later, 1000)).toEqual(['held', 'Overloaded', 'held']);
  expect(memory.inFlight).toBe(42 * MIB);
});

test('room is saved up for a huge review, which only ordinary ones overtake', async () => {
  const [a, b, c] = [...'abcd'].map((key) => hold(key, 10));
  const later = [hold('huge', 30), hold('later', 5), hold('ordinary', 1)];
  a.release();
  b.release();
  expect(await statesOf(later)).toEqual(['waiting', 'waiting', 'held']);
  c.release();
  expect(await statesOf(later)).toEqual(['held', 'held', 'held']);
  expect(memory.inFlight).toBe(46 * MIB);
});

test('one reservation at a time grows past its share, namespaces take turns, and the others keep theirs', async () => {
  const holds = ['a', 'a', 'a', 'b'].map((key) => hold(key, 3)).map((it) => it.grow(60));
  expect(await statesOf([...holds, holds[0].grow(40), hold('quiet', 10)])).toEqual([
    'held',
    'waiting',
    'waiting',
    'waiting',
    'held',
    'held',
  ]);
  for (const index of [0, 1]) {
    holds[index].release();
    await vi.waitUntil(() => holds.slice(index + 1).some(({ state }) => state === 'held'));
  }
  expect(await statesOf(holds.slice(2))).toEqual(['waiting', 'held']);
});

test('no reservation grows past the limit, and one that has ended takes nothing', async () => {
  const [large, first, ended] = [hold('a', 3), hold('b', 3), hold('c', 3)];
  large.grow(140);
  first.grow(60);
  ended.grow(60).release();
  expect(await statesOf([large, ended])).toEqual(['TooLarge', 'Overloaded']);
  expect(await statesOf([ended.grow(1)])).toEqual(['Overloaded']);
  large.release();
  first.release();
  expect(memory.inFlight).toBe(0);
});

test('one that grew past its share and gave it all back still passes the turn on', async () => {
  const [emptied, neighbour] = [hold('a', 1), hold('a', 1)];
  emptied.grow(20).grow(-21);
  neighbour.release();
  emptied.release();
  expect(await statesOf([hold('b', 3).grow(60)])).toEqual(['held']);
});

test('only so many wait for each namespace', async () => {
  const answers = Array.from({ length: 200 }, () => hold('noisy', 20));
  expect((await statesOf(answers)).filter((it) => it === 'Overloaded')).toHaveLength(71);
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
