import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { casOf } from '../../src/registration/bundle.js';
import { renew, type KeyPair } from '../../src/registration/certificates.js';
import { keyPairOf } from '../../src/registration/stores.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Fleet, servedBy, verdictOf } from '../support/fleet.js';

const NAMES = ['reg.reg-system.svc', 'localhost', '127.0.0.1'];
const DAY_MS = 86_400_000;
let plane: ControlPlane;
let fleet: Fleet;

beforeAll(async () => {
  plane = await ControlPlane.start();
  fleet = await Fleet.create(plane, 'reg');
  await plane.createNamespace('shop', fleet.managed);
  await fleet.add(3);
  await fleet.enforcing('shop');
});
afterAll(async () => {
  await fleet?.stop();
  await plane?.stop();
});

const stored = async () => keyPairOf(await plane.get(fleet.secretPath)) as KeyPair;
const bundle = async () => [...new Set((await fleet.entries()).flatMap(casOf))];
const writes = () => fleet.metric('scopegate_registration_writes_total');
const wipe = () => plane.must('PATCH', fleet.configurationPath, { webhooks: null });

function store(keyPair: KeyPair) {
  const data = Object.fromEntries(Object.entries(keyPair).map(([file, pem]) => [file, btoa(pem)]));
  return plane.must('PATCH', fleet.secretPath, { data });
}

async function allServe(keyPair: KeyPair) {
  const { fingerprint } = new X509Certificate(keyPair['tls.crt']);
  for (const replica of fleet.replicas) expect((await servedBy(replica)).fingerprint).toBe(fingerprint);
}

/** Waits for the Secret to hold a certificate that is none of `old`, and for every replica to serve it. */
function successorOf(...old: KeyPair[]) {
  return eventually(async () => {
    const keyPair = await stored();
    expect(old.map((it) => it['tls.crt'])).not.toContain(keyPair['tls.crt']);
    await allServe(keyPair);
    return keyPair;
  });
}

test('replicas that start together share one CA and one certificate', async () => {
  const keyPair = await stored();
  await allServe(keyPair);
  expect(await bundle()).toEqual([keyPair['ca.crt']]);
});

test('a certificate in the last third of its life is renewed under the same CA, with no write to the registration', async () => {
  const [old, before] = [await stored(), await writes()];
  const aged = await renew(old, NAMES, { certificateDays: 20, caDays: 3650 }, Date.now());
  await store(aged);
  const renewed = await successorOf(old, aged);
  expect(renewed['ca.crt']).toBe(old['ca.crt']);
  expect(Date.parse(new X509Certificate(renewed['tls.crt']).validTo)).toBeGreaterThan(
    Date.now() + 89 * DAY_MS,
  );
  expect(await writes()).toBe(before);
});

test('a CA near its end is rotated with no failed call: both are published, replicas switch, the old is retired', async () => {
  const old = await stored();
  const aged = await renew({}, NAMES, { certificateDays: 90, caDays: 100 }, Date.now());
  const served = () => Promise.all(fleet.replicas.map((it) => it.metric('scopegate_reviews_total')));
  const before = await served();
  // While the bundle cannot be written, a replica that switched would fail every new connection.
  const links = fleet.replicas.map((replica) => fleet.link(replica));
  const unblock = () => links.forEach((link) => (link.intercept = undefined));
  onTestFinished(unblock);
  let refused = 0;
  for (const link of links)
    link.intercept = ({ method, url }, response) =>
      method === 'PATCH' && url.includes('webhookconfigurations') && Boolean(++refused && response.destroy());

  const wrong = await fleet.underTraffic('shop', async () => {
    await store(aged);
    await eventually(async () => refused >= 4 && (await stored())['ca.crt'] !== aged['ca.crt']);
    await allServe(old);
    unblock();

    const renewed = await successorOf(old, aged);
    expect(await bundle()).toEqual(expect.arrayContaining([old['ca.crt'], renewed['ca.crt']]));
    await eventually(async () => expect(await bundle()).toEqual([renewed['ca.crt']]), 90_000);
  });
  expect(wrong).toEqual([]);
  (await served()).forEach((count, index) => expect(count).toBeGreaterThan(before[index]));
}, 180_000);

test('a deleted Secret is replaced with no failed call', async () => {
  const old = await stored();
  const wrong = await fleet.underTraffic('shop', async () => {
    await plane.must('DELETE', fleet.secretPath);
    expect((await successorOf(old))['ca.crt']).not.toBe(old['ca.crt']);
  });
  expect(wrong).toEqual([]);
});

test('a wiped CA bundle is put back', async () => {
  const webhooks = (await fleet.entries()).map((entry) => ({
    ...entry,
    clientConfig: { ...entry.clientConfig, caBundle: undefined },
  }));
  await plane.must('PATCH', fleet.configurationPath, { webhooks });
  const ca = (await stored())['ca.crt'];
  await eventually(async () => (await fleet.entries()).every((entry) => casOf(entry).includes(ca)));
  await fleet.enforcing('shop');
});

test('wiped entries are put back', async () => {
  const names = async () => (await fleet.entries()).map(({ name }) => name.split('.')[0]);
  await wipe();
  await eventually(async () =>
    expect(await names()).toEqual(['outside', 'own', 'managed', 'cluster', 'probe']),
  );
  await fleet.enforcing('shop');
});

test('repairs back off against a rival writer, which makes no replica unready', async () => {
  const before = await writes();
  const began = Date.now();
  while (Date.now() - began < 4000) await Promise.all([wipe(), sleep(50)]);
  const repairs = (await writes()) - before;
  // Each wait is at least 200 ms, doubled for every repair before it.
  expect(repairs).toBeLessThanOrEqual(1 + Math.log2(1 + (Date.now() - began) / 200));
  expect(await fleet.metric('scopegate_ready')).toBe(3);
  await eventually(async () => (await fleet.entries()).length > 0, 60_000);
});

test('a deleted configuration stays deleted, through a change of leader, and the replicas stay ready', async () => {
  await plane.must('DELETE', fleet.configurationPath);
  await eventually(async () => (await fleet.metric('scopegate_registration_missing')) === 3);
  await eventually(async () => verdictOf(await fleet.write('shop')) === 'admitted');
  await (await fleet.leader()).stop('SIGTERM');
  await fleet.leader();
  expect((await plane.request('GET', fleet.configurationPath)).status).toBe(404);
  expect(await fleet.metric('scopegate_ready')).toBe(2);

  // An empty one, as the chart renders it, switches enforcement on again.
  await plane.must('POST', fleet.configurationPath.replace(/\/reg$/, ''), { metadata: { name: 'reg' } });
  await eventually(async () => (await fleet.entries()).length > 0, 60_000);
  await fleet.enforcing('shop');
});
