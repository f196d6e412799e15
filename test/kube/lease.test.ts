import { pino } from 'pino';
import { beforeEach, expect, test } from 'vitest';
import { Election } from '../../src/kube/lease.js';
import { FakeClock } from '../support/fake-clock.js';
import { OneObject } from '../support/fake-objects.js';

let clock: FakeClock;
let lease: OneObject;
let history: string[];
beforeEach(() => void ([clock, lease, history] = [new FakeClock(), new OneObject(), []]));

/** With a Lease of 15 s, it tries every 2 s and leads for 10 s from each success. */
function candidate(identity: string, leaseSeconds = 15) {
  const api = { get: lease.get, create: lease.create, merge: lease.merge };
  const log = pino({ enabled: false });
  const election = new Election({ api, name: 'lease', namespace: 'own', identity, leaseSeconds, clock, log });
  const running = new AbortController();
  const note = (what) => history.push(`${clock.monotonic() / 1000} s: ${identity} ${what}`);
  const onStartedLeading = (signal) => {
    note('leads');
    signal.addEventListener('abort', () => note('stops'));
  };
  const done = election.run({ onStartedLeading, annotations: () => ({}) }, running.signal);
  const cutOff = () => (api.get = () => Promise.reject(new Error('unreachable')));
  return { api, election, cutOff, resign: () => (running.abort(), done) };
}

test('of candidates that start together one leads, and goes on leading', async () => {
  for (const identity of ['a', 'b', 'c']) candidate(identity);
  await clock.advance(300_000);
  expect(history).toEqual(['0 s: a leads']);
});

test('a leader that cannot renew stops a third of a Lease before another takes over', async () => {
  const a = candidate('a');
  candidate('b');
  await clock.advance(4500);
  a.cutOff();
  await clock.advance(60_000);
  expect(history).toEqual(['0 s: a leads', '14 s: a stops', '20 s: b leads']);
});

test('a short outage does not end the leadership', async () => {
  const a = candidate('a');
  await clock.advance();
  a.cutOff();
  await clock.advance(7000);
  a.api.get = lease.get;
  await clock.advance(60_000);
  expect(history).toEqual(['0 s: a leads']);
});

test('a leader that resigns is succeeded at the next try, and leaves no timer', async () => {
  const [a, b] = [candidate('a'), candidate('b')];
  await clock.advance(1000);
  await a.resign();
  await clock.advance(1000);
  expect(history).toEqual(['0 s: a leads', '1 s: a stops', '2 s: b leads']);
  await b.resign();
  expect(clock.pendingTimers).toBe(0);
});

test('a jump of the wall clock moves no leadership', async () => {
  candidate('a');
  candidate('b');
  for (const jump of [3_600_000, -7_200_000]) {
    await clock.advance(10_000);
    clock.epoch += jump;
  }
  await clock.advance(30_000);
  expect(history).toEqual(['0 s: a leads']);
});

test("the holder's duration is waited out, not the candidate's own", async () => {
  lease.set({ metadata: {}, spec: { holderIdentity: 'gone', leaseDurationSeconds: 60 } });
  candidate('a');
  await clock.advance(90_000);
  expect(history).toEqual(['60 s: a leads']);
});

test('a deleted Lease is waited out, since its holder may still believe in it', async () => {
  const a = candidate('a');
  candidate('b');
  await clock.advance(2500);
  a.cutOff();
  lease.set(undefined);
  await clock.advance(60_000);
  expect(history).toEqual(['0 s: a leads', '12 s: a stops', '18 s: b leads']);
});

test('a leader that finds another holder stops at once, and says so', async () => {
  const { election } = candidate('a');
  const told = [];
  election.changes.subscribe(() => told.push(election.leading), new AbortController().signal);
  await clock.advance();
  lease.set({ metadata: {}, spec: { holderIdentity: 'b' } });
  await clock.advance(2000);
  expect(history).toEqual(['0 s: a leads', '2 s: a stops']);
  expect(told).toEqual([true, false]);
});

test('a win that is learnt of after its time starts no work', async () => {
  const { api } = candidate('a');
  api.create = (...args) => lease.create(...args).finally(() => clock.skip(20_000));
  await clock.advance(20_000);
  expect(lease.object.spec).toMatchObject({ holderIdentity: 'a' });
  expect(history).toEqual([]);
});
