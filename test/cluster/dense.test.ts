import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ControlPlane, type Answer } from '../support/control-plane.js';
import { densePod, flood, plantViolator } from '../support/dense.js';
import { eventually } from '../support/eventually.js';
import { Link } from '../support/link.js';
import { freePort } from '../support/processes.js';
import { Replica, writeFiles } from '../support/replica.js';
import { MANAGED } from '../support/reviews.js';
import { container, pathOf, workload } from '../support/workloads.js';

// The heap is a third of the chart's, so that objects of a third of the largest size would exhaust it.
const HEAP = '--max-old-space-size=100 --max-semi-space-size=4';
const TERMS = 220_000;
const VIOLATORS = 8;
let plane: ControlPlane;
let link: Link;
let replica: Replica;
let ofLarge: () => Promise<Answer>;
let ofSmall: () => Promise<Answer>;

const dryRun = (namespace: string, spec: object) =>
  plane.request('POST', `${pathOf(namespace, 'ReplicaSet')}?dryRun=All`, workload('ReplicaSet', 'new', spec));

beforeAll(async () => {
  plane = await ControlPlane.start();
  await plane.createNamespace('scopegate-system');
  await plane.createNamespace('shop', MANAGED);
  await plane.createNamespace('lab');
  await plane.request('POST', pathOf('shop', 'ServiceAccount'), { metadata: { name: 'default' } });
  for (let index = 0; index < VIOLATORS; index++)
    await plantViolator(plane, 'shop', `legacy-${index}`, TERMS);
  ofLarge = await plantViolator(plane, 'shop', 'large', TERMS / 2);
  ofSmall = await plantViolator(plane, 'shop', 'small', 1);
  const port = await freePort();
  const config = {
    scope: { namespaceSelector: { matchLabels: MANAGED } },
    presets: { 'pod-security-baseline': 'Deny' },
    enforcement: { existing: 'tolerate' },
    server: { maxInFlightMiB: 32 },
    registration: { url: `https://127.0.0.1:${port}`, timeoutSeconds: 6 },
  };
  link = await Link.start(plane);
  replica = await Replica.start({
    config: join(writeFiles({ 'scopegate.yaml': config }), 'scopegate.yaml'),
    kubeconfig: link.kubeconfig,
    port,
    env: { NODE_OPTIONS: HEAP },
  });
  await eventually(
    async () => (await dryRun('shop', { containers: [container('app', true)] })).status === 403,
  );
});

afterAll(async () => {
  await replica?.stop();
  link?.stop();
  await plane?.stop();
});

test('the audit judges dense workloads and their Pods, and holds none of them afterwards', async () => {
  const tolerated = () => replica.metric('scopegate_open_violations', '"tolerated"');
  await eventually(async () => !replica.process.running() || (await tolerated()) >= VIOLATORS + 2, 80_000);
  await eventually(async () => (await replica.metric('scopegate_in_flight_bytes')) === 0, 60_000);
  expect(replica.process.running()).toBe(true);
});

test('many writes that each have a dense object read are admitted or told to retry', async () => {
  const statuses = await flood(20, 20, async () => (await ofLarge()).status);
  expect(Object.keys(statuses).filter((status) => status !== '429')).toEqual(['201']);
});

test('a read that is not answered in time has the client retry', async () => {
  link.intercept = ({ url }) => Boolean(url?.endsWith('/replicasets/small'));
  const { status, body } = await ofSmall();
  link.intercept = undefined;
  expect([status, body.details]).toEqual([429, { retryAfterSeconds: 1 }]);
  expect((await ofSmall()).status).toBe(201);
});

test('an object that could never be parsed is denied with the cause, but not in an unmanaged namespace', async () => {
  const { status, body } = await dryRun('shop', densePod(800_000));
  expect([status, body.message]).toEqual([413, expect.stringMatching(/too large to check: .* \d+ MiB/)]);
  expect((await dryRun('lab', densePod(800_000))).status).toBe(201);
  expect(replica.process.running()).toBe(true);
});
