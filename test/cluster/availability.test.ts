import { X509Certificate } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { casOf } from '../../src/registration/bundle.js';
import { renew } from '../../src/registration/certificates.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { denyBad, Fleet, servedBy, verdictOf } from '../support/fleet.js';
import { writeFiles, type Replica } from '../support/replica.js';

const LEASE = '/apis/coordination.k8s.io/v1/namespaces/ha-system/leases/ha';
let plane: ControlPlane;
let fleet: Fleet;

beforeAll(async () => {
  plane = await ControlPlane.start();
  fleet = (await Fleet.create(plane, 'ha')).configure({ server: { drainSeconds: 4 } });
  await plane.createNamespace('shop', { ...fleet.managed, tier: 'gold' });
  await plane.createNamespace('playground');
  await fleet.add(3);
  await fleet.enforcing('shop');
});
afterAll(async () => {
  await fleet?.stop();
  await plane?.stop();
});

const served = (replica: Replica) => replica.metric('scopegate_reviews_total');
const digests = () => Promise.all(fleet.replicas.map(async (replica) => (await replica.report()).digests));

/** As a Deployment with maxSurge 1 does it: an old replica is told to stop once a new one is ready. */
async function roll(old: Replica[]) {
  const exits = [];
  for (const replica of old) {
    await fleet.add();
    exits.push(replica.stop('SIGTERM'));
  }
  expect(await Promise.all(exits)).toEqual([0, 0, 0]);
}

test('a rolling restart fails no call, and every replica serves some', async () => {
  const everyReplicaServes = async () => {
    for (const replica of fleet.replicas) await eventually(async () => (await served(replica)) > 0, 60_000);
  };
  const wrong = await fleet.underTraffic('shop', async () => {
    await everyReplicaServes();
    // With endpoints that keep up, even a replica that never drained would fail no call.
    fleet.balancer.lagMs = 600;
    await roll(fleet.replicas);
    fleet.balancer.lagMs = 0;
    await everyReplicaServes();
  });
  expect(wrong).toEqual([]);
  expect(fleet.replicas).toHaveLength(3);
}, 180_000);

test('after an API server restart the replicas, ready throughout, agree again', async () => {
  const [before] = await digests();
  await plane.stopApiServer();
  await eventually(async () => (await fleet.metric('scopegate_watch_stale')) === 3);
  expect(await fleet.metric('scopegate_ready')).toBe(3);

  // One replica stays cut off for longer, and misses a change.
  const link = fleet.link(fleet.replicas[0]);
  link.intercept = (_, response) => Boolean(response.destroy());
  await plane.startApiServer();
  await plane.createNamespace('late', fleet.managed);
  await eventually(async () => new Set((await digests()).map(({ scope }) => scope)).size === 2);
  link.intercept = undefined;

  await eventually(async () => (await fleet.metric('scopegate_watch_stale')) === 0);
  const after = await digests();
  expect(after).toEqual([after[0], after[0], after[0]]);
  expect(after[0].scope).not.toBe(before.scope);
  expect(await fleet.replicas[0].report()).toMatchObject({
    mode: 'confirm',
    selector: 'ha=true',
    managed: ['ha-system', 'late', 'shop'],
  });
  await fleet.enforcing('late');
}, 180_000);

test('when the leader is killed the others never stop answering, and one takes over', async () => {
  const leader = await fleet.leader();
  const { replica: name } = await leader.report();
  await leader.stop();
  await fleet.balancer.probe();
  const before = await fleet.metric('scopegate_reviews_total');
  const wrong = await fleet.underTraffic('shop', async () => {
    const successor = await (await fleet.leader()).report();
    expect(successor.replica).not.toBe(name);
    expect((await plane.get(LEASE)).spec.holderIdentity).toBe(successor.replica);
  });
  expect(wrong).toEqual([]);
  expect(await fleet.metric('scopegate_reviews_total')).toBeGreaterThan(before);
  expect(await fleet.metric('scopegate_ready')).toBe(2);
});

test('with every replica down only managed namespaces are refused, and replicas start again unaided', async () => {
  await Promise.all(fleet.replicas.map((replica) => replica.stop()));
  for (const namespace of ['playground', 'kube-system', 'ha-system'])
    expect(verdictOf(await fleet.write(namespace)), namespace).toBe('admitted');
  expect(verdictOf(await fleet.write('shop', {}))).toBe('failed');

  // With no certificate left either, they must write a Secret, the Lease and the bundle to come back.
  await plane.must('DELETE', fleet.secretPath);
  await fleet.add(3);
  expect(verdictOf(await fleet.write('shop', {}))).toBe('admitted');
  expect(verdictOf(await fleet.write('shop'))).toBe('denied');
  await fleet.leader();
});

test('a rollout that changes the selector, the policies and tls.mode fails no call and registers the new entries', async () => {
  const names = ['ha.ha-system.svc', '127.0.0.1'];
  const files = await renew({}, names, { certificateDays: 1, caDays: 1 }, Date.now());
  const stamp = {
    apiVersion: 'scopegate.dev/v1',
    kind: 'MutationRule',
    metadata: { name: 'stamp' },
    spec: {
      matchConstraints: {
        resourceRules: [
          { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] },
        ],
      },
      mutations: [{ path: '/metadata/labels/stamped', value: "'yes'" }],
    },
  };
  fleet.configure(
    {
      scope: { namespaceSelector: { matchLabels: { tier: 'gold' } } },
      tls: { mode: 'files', dir: writeFiles({ ...files }, plane.dir) },
    },
    [...denyBad('no-bad', ['configmaps', 'secrets']), stamp],
  );
  // The first new replica must get ready under an old leader, and then leads while old replicas still serve.
  const leader = await fleet.leader();
  const standbys = fleet.replicas.filter((replica) => replica !== leader);
  for (const standby of standbys)
    fleet.link(standby).intercept = ({ url }, response) =>
      url.includes('/leases/') && Boolean(response.destroy());

  const wrong = await fleet.underTraffic('shop', async () => {
    await roll([leader, ...standbys]);
    await eventually(async () => (await fleet.write('shop', {})).body.metadata?.labels?.stamped === 'yes');
  });
  expect(wrong).toEqual([]);

  const managed = await eventually(async () => {
    const entry = (await fleet.entries()).find(({ name }) => name.startsWith('managed.'));
    expect(entry.namespaceSelector.matchExpressions[0]).toEqual({
      key: 'tier',
      operator: 'In',
      values: ['gold'],
    });
    return entry;
  });
  expect(managed.rules.flatMap(({ resources }) => resources)).toEqual(['configmaps', 'secrets']);
  expect(casOf(managed)).toContain(files['ca.crt']);
  expect(verdictOf(await fleet.write('late'))).toBe('admitted');
  for (const replica of fleet.replicas)
    expect((await servedBy(replica)).fingerprint).toBe(new X509Certificate(files['tls.crt']).fingerprint);
}, 180_000);
