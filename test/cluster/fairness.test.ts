import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { CHART, helm, mount } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { denyBad, Fleet, verdictOf } from '../support/fleet.js';
import { freePort } from '../support/processes.js';
import { Replica } from '../support/replica.js';
import { boundPolicy, review } from '../support/reviews.js';

const UNIQUE_NAMES =
  'object.spec.containers.all(c, !has(c.env) || c.env.all(e, c.env.exists_one(f, f.name == e.name)))';
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

let plane: ControlPlane;
beforeAll(async () => {
  // The administrator is exempt from these.
  const flags = ['--max-requests-inflight=20', '--max-mutating-requests-inflight=10'];
  plane = await ControlPlane.start({ flags });
  plane.startControllerManager();
});
afterAll(() => plane?.stop());

/** Clients that each send again as soon as they are answered, until the test ends. */
function crowd(clients: number, send: () => Promise<unknown>) {
  const answers = [];
  const done = new AbortController();
  const running = Array.from({ length: clients }, async () => {
    while (!done.signal.aborted) answers.push(await send());
  });
  const stop = () => (done.abort(), Promise.all(running).then(() => answers));
  onTestFinished(() => done.abort());
  return { answers, stop };
}

describe('beside a noisy tenant', () => {
  let fleet: Fleet;
  let replica: Replica;
  let events: string;
  beforeAll(async () => {
    fleet = await Fleet.create(plane, 'fair');
    // With Ignore, a rule that ran out of time would admit.
    const lenient = { rule: { resources: ['pods'] }, spec: { failurePolicy: 'Ignore' } };
    fleet.configure({}, [
      ...boundPolicy('unique-names', { expression: UNIQUE_NAMES }, lenient),
      ...boundPolicy('no-bad-pods', { expression: '!has(object.metadata.labels.bad)' }, lenient),
      ...denyBad('no-bad', ['configmaps', 'clusterroles']),
    ]);
    for (const name of ['noisy', 'quiet']) await plane.createNamespace(name, fleet.managed);
    await plane.createNamespace('playground');
    events = plane.write('http-events', '');
    const preload = new URL('../support/http-events.mjs', import.meta.url);
    [replica] = await fleet.add(1, { NODE_OPTIONS: `--import=${preload}`, HTTP_EVENTS: events });
    await fleet.enforcing('quiet');
  });
  afterAll(() => fleet?.stop());

  /** The API server escapes the padding, which makes it this many bytes in a review. */
  function pod(variables: number, padding = 0) {
    const env = Array.from({ length: variables }, (_, index) => ({ name: `VARIABLE_${index}`, value: 'x' }));
    const containers = [{ name: 'app', image: 'app', env, args: ['<'.repeat(padding / 6)] }];
    return { metadata: { name: 'app', labels: { bad: 'yes' } }, spec: { containers } };
  }
  const podReview = (namespace, object) =>
    JSON.stringify(review(namespace, {}, { resource: { version: 'v1', resource: 'pods' }, object }));
  const post = async (body, timeout = 10) => (await replica.post(`/validate?timeout=${timeout}s`, body)).body;
  const codes = (answers) => [...new Set(answers.map(({ response }) => response?.status?.code))].sort();

  /** The noisy reviews that the replica answered while it had this one, and was not waiting for the API server. */
  function overtakers(name: string, namespace: string): number {
    const lines = readFileSync(events, 'utf8').split('\n');
    const between = (first: string, last: string): number => {
      const [from, to] = [lines.indexOf(first), lines.indexOf(last)];
      if (from < 0 || to < from) throw new Error(`the replica did not note "${first}" and then "${last}"`);
      return lines.slice(from, to).filter((line) => line === `answered ${pathFor('noisy')}`).length;
    };
    const read = `/api/v1/namespaces/${namespace}`;
    const reading = namespace === 'quiet' ? 0 : between(`asked ${read}`, `read ${read}`);
    return between(`received ${pathFor(name)}`, `answered ${pathFor(name)}`) - reading;
  }
  /** With so long a timeout no review is shed, so each answer stands for a review that was judged. */
  const pathFor = (name: string) => `/validate?timeout=99s&name=${name}`;

  test('a quiet namespace waits for at most two of its reviews, even with a label that the watch has missed', async () => {
    const costly = podReview('noisy', pod(2000));
    const noise = crowd(60, () => replica.post(pathFor('noisy'), costly));
    await eventually(() => noise.answers.length > 10);
    fleet.link(replica).stallWatches();
    onTestFinished(() => fleet.link(replica).resumeWatches());
    const sent: [name: string, namespace: string][] = [];
    for (let round = 0; round < 11; round++) {
      const fresh = `fresh-${round}`;
      await plane.createNamespace(fresh, fleet.managed);
      for (const namespace of ['quiet', fresh]) {
        const name = `review-${sent.length}`;
        sent.push([name, namespace]);
        const { body } = await replica.post(pathFor(name), podReview(namespace, pod(1)));
        expect(body.response.status.code).toBe(403);
      }
      expect(verdictOf(await fleet.write(fresh))).toBe('denied');
    }
    await noise.stop();
    const counts = sent.map(([name, namespace]) => overtakers(name, namespace));
    expect(Math.max(...counts), counts.join()).toBeLessThanOrEqual(2);
  });

  test.each([
    ['small', 0],
    ['large', 6 << 20],
  ])('%s reviews that run out of time are told to retry, and none is admitted', async (_, padding) => {
    const [managed, unmanaged] = ['noisy', 'playground'].map((it) => podReview(it, pod(1500, padding)));
    const [noise, outside] = [
      crowd(padding ? 60 : 200, () => post(managed, 1)),
      crowd(20, () => post(unmanaged, 1)),
    ];
    await eventually(() => codes(noise.answers).includes(429) && noise.answers.length > 120);
    const [ours, theirs] = await Promise.all([noise.stop(), outside.stop()]);
    expect([403, 429]).toEqual(expect.arrayContaining(codes(ours)));
    expect(theirs.filter(({ response }) => response?.allowed === false)).toEqual([]);
  });

  const createLargeRole = () =>
    plane.request('POST', '/apis/rbac.authorization.k8s.io/v1/clusterroles?dryRun=All', {
      metadata: { name: 'large', labels: { bad: 'yes' } },
      rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'], resourceNames: ['x'.repeat(1 << 20)] }],
    });

  test('a large forbidden ClusterRole is denied while large Pods flood in through the API server', async () => {
    const flood = JSON.stringify(pod(2000, 3 << 20));
    const noise = crowd(24, () => plane.request('POST', '/api/v1/namespaces/noisy/pods?dryRun=All', flood));
    await eventually(() => noise.answers.length > 0, 60_000);
    for (let round = 0; round < 4; round++)
      expect((await createLargeRole()).body.message).toMatch(/\[no-bad\]/);
    expect((await noise.stop()).filter(({ status }) => status === 201)).toEqual([]);
  });

  test('with all the memory taken, it is told to retry, though its entry fails open', async () => {
    for (const namespace of ['noisy', 'quiet']) {
      const headers = { 'content-type': 'application/json', 'content-length': 24 << 20 };
      const options = { method: 'POST', headers, rejectUnauthorized: false };
      const unfinished = request(`https://127.0.0.1:${replica.port}/validate`, options).on('error', () => {});
      unfinished.write(podReview(namespace, pod(1, 1 << 20)).slice(0, 100_000));
      onTestFinished(() => void unfinished.destroy());
    }
    await eventually(async () => (await replica.metric('scopegate_in_flight_bytes')) === 48 << 20);
    expect(await createLargeRole()).toMatchObject({
      status: 429,
      body: { details: { retryAfterSeconds: 1 } },
    });
  });

  test('one 429 on a live read is retried inside its budget', async () => {
    const link = fleet.link(replica);
    let refused = 0;
    onTestFinished(() => void (link.intercept = undefined));
    link.intercept = ({ url }, response) => {
      if (url !== '/api/v1/namespaces/playground' || refused++ > 0) return false;
      response.writeHead(429, { 'retry-after': '1' }).end();
      return true;
    };
    expect(await post(podReview('playground', pod(1)))).toMatchObject({ response: { allowed: true } });
    expect(refused).toBe(2);
  });
});

test("the chart's FlowSchema keeps live reads and the Lease clear of writes that wait for a webhook", async () => {
  const own = 'scopegate-system';
  await plane.createNamespace(own);
  await plane.createNamespace('busy');
  const values = {
    policies: {
      bad: denyBad('no-bad')
        .map((it) => JSON.stringify(it))
        .join('\n---\n'),
    },
    server: { leaseSeconds: 6 },
    tenants: { enabled: false },
  };
  const release = async (...args) =>
    expect(await helm(plane.dir, [...args, 'scopegate', CHART], values, plane.kubeconfig)).toMatchObject({
      code: 0,
    });
  await release('install');
  const accounts = (namespace) => `/api/v1/namespaces/${namespace}/serviceaccounts`;
  const tokenOf = async (namespace, name) =>
    (await plane.must('POST', `${accounts(namespace)}/${name}/token`, { spec: {} })).status.token;
  const replica = await Replica.start({
    config: mount(await plane.get(`/api/v1/namespaces/${own}/configmaps/scopegate`), plane.dir),
    kubeconfig: plane.kubeconfigFor(await tokenOf(own, 'scopegate')),
  });
  onTestFinished(() => void replica.stop());

  // Writes that wait for this webhook hold their seats for as long as the test likes.
  const port = await freePort();
  const held = [];
  const silent = createServer((socket) => held.push(socket.on('error', () => {})));
  await once(silent.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void (silent.close(), held.forEach((socket) => socket.destroy())));
  const rules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['podtemplates'] },
  ];
  const clientConfig = { url: `https://127.0.0.1:${port}` };
  await plane.must('POST', `${ADMISSION}/mutatingwebhookconfigurations`, {
    metadata: { name: 'silent' },
    webhooks: [
      {
        name: 'silent.example.com',
        rules,
        clientConfig,
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  });
  await plane.must('POST', '/apis/rbac.authorization.k8s.io/v1/namespaces/busy/rolebindings', {
    metadata: { name: 'writers' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'Group', name: 'system:serviceaccounts' }],
  });
  // A tenant's writes, and those of the built-in controllers.
  for (const [namespace, level] of Object.entries({ busy: 'workload-low', 'kube-system': 'workload-high' })) {
    await plane.must('POST', accounts(namespace), { metadata: { name: 'writer' } });
    const headers = { authorization: `Bearer ${await tokenOf(namespace, 'writer')}` };
    const path = '/api/v1/namespaces/busy/podtemplates';
    crowd(40, () => plane.request('POST', path, { metadata: { name: 'x' } }, headers).catch(String));
    const queued = new RegExp(`current_inqueue_requests\\{.*priority_level="${level}"\\} [1-9]`);
    await eventually(async () => held.length > 0 && queued.test(await plane.get('/metrics')));
  }

  const statusOfReview = async () => (await replica.post('/validate', review('busy'))).status;
  const lease = async () =>
    (await plane.get(`/apis/coordination.k8s.io/v1/namespaces/${own}/leases/scopegate`)).spec;
  const before = await lease();
  for (let round = 0; round < 10; round++) expect(await statusOfReview()).toBe(200);
  await eventually(async () => (await lease()).renewTime !== before.renewTime);
  const metrics = await plane.get('/metrics');
  expect(metrics).toMatch(/dispatched_requests_total\{flow_schema="scopegate",priority_level="scopegate"\}/);

  await release('upgrade', '--set=flowSchema.enabled=false');
  await eventually(async () => (await statusOfReview()) === 503);
});
