import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CHART, helm, mount, objectsIn } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Link } from '../support/link.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate } from '../support/replica.js';
import { OWN } from '../support/tenancy.js';
import { ROOT } from '../support/tools.js';

// The example onboarding, installed by the chart and run with its ServiceAccount.

const MANAGED = { 'scopegate.dev/managed': 'true' };
const RBAC = 'rbac.authorization.k8s.io';
const PROVISION = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
const LIMITS = `
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
  annotations: {example.com/owner: '\${namespace.annotations.example.com/owner}'}
spec: {limits: [{type: Container, default: {memory: 64Mi}}]}
`;

let plane: ControlPlane;
let link: Link;
let replica: Replica;
let config: string;

const pod = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name },
  spec: { containers: [{ name: 'app', image: 'app' }] },
});
const pods = (namespace: string) => `/api/v1/namespaces/${namespace}/pods`;
const tryPod = (namespace: string) => plane.request('POST', `${pods(namespace)}?dryRun=All`, pod('try'));
const tenant = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels: { ...MANAGED, team: 'red' }, annotations: { 'example.com/owner': 'ann' } },
});
const reaches = (name: string, reason: string) =>
  eventually(async () => {
    const { status } = await plane.get(`/api/v1/namespaces/${name}`);
    expect(status.conditions).toContainEqual(expect.objectContaining({ reason }));
  }, 60_000);

beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager();
  await plane.createNamespace(OWN);
  await plane.must('POST', `/api/v1/namespaces/${OWN}/secrets`, {
    metadata: { name: 'registry' },
    stringData: { token: 'hunter2' },
  });
  const port = await freePort();
  const values = {
    registration: { url: `https://127.0.0.1:${port}`, screen: true },
    enforcement: { workloads: true },
    tenants: {
      holdPods: true,
      templates: { onboarding: readFileSync(join(ROOT, 'examples/onboarding.yaml'), 'utf8'), limits: LIMITS },
    },
    rbac: {
      extraRules: [
        {
          apiGroups: [''],
          resources: ['resourcequotas', 'secrets', 'serviceaccounts', 'limitranges'],
          verbs: PROVISION,
        },
        { apiGroups: [RBAC], resources: ['rolebindings'], verbs: PROVISION },
        { apiGroups: [RBAC], resources: ['clusterroles'], resourceNames: ['edit'], verbs: ['bind'] },
      ],
    },
  };
  const installed = await helm(plane.dir, ['install', 'scopegate', CHART], values, plane.kubeconfig);
  expect(installed.code, installed.stderr).toBe(0);
  const { status } = await plane.must('POST', `/api/v1/namespaces/${OWN}/serviceaccounts/scopegate/token`, {
    spec: {},
  });
  link = await Link.start(plane, status.token);
  config = mount(await plane.get(`/api/v1/namespaces/${OWN}/configmaps/scopegate`), plane.dir);
  replica = await Replica.start({ config, kubeconfig: link.kubeconfig, port });
  await plane.createNamespace('teamless', MANAGED);
  await eventually(async () => (await tryPod('teamless')).status === 429);
});

afterAll(async () => {
  await replica?.stop();
  link?.stop();
  await plane?.stop();
});

test('a Pod applied together with its namespace waits unseen, and gets the LimitRange', async () => {
  const items = [tenant('fresh'), { ...pod('app'), metadata: { name: 'app', namespace: 'fresh' } }];
  link.watchDelayMs = 500;
  const created = await plane.kubectl(['create', '-f', '-'], { apiVersion: 'v1', kind: 'List', items });
  link.watchDelayMs = 0;
  expect(created).toMatchObject({ code: 0 });
  expect((await plane.get(`${pods('fresh')}/app`)).spec.containers[0].resources.limits).toEqual({
    memory: '64Mi',
  });
  await reaches('fresh', 'Active');
  expect((await plane.get('/api/v1/namespaces/fresh/serviceaccounts/default')).imagePullSecrets).toEqual([
    { name: 'pull' },
  ]);
});

test('a tenant whose templates fail is held and told why, and only its Pods are', async () => {
  await reaches('teamless', 'Failed');
  expect(await tryPod('teamless')).toMatchObject({
    status: 429,
    body: {
      message: expect.stringMatching(/must wait until.*has no label "team"/),
      details: { retryAfterSeconds: 1 },
    },
  });
  const deployment = ['create', 'deployment', 'app', '--image=app', '-n', 'teamless'];
  expect(await plane.kubectl(deployment)).toMatchObject({ code: 0 });
  expect([(await tryPod('default')).status, (await tryPod(OWN)).status]).toEqual([201, 201]);
});

test('a namespace that already runs Pods is never held, even once they are gone', async () => {
  await plane.createNamespace('legacy');
  await plane.must('POST', pods('legacy'), pod('old'));
  link.stallWatches();
  await plane.label('legacy', MANAGED);
  expect((await tryPod('legacy')).status).toBe(201);
  link.resumeWatches();
  await reaches('legacy', 'Failed');
  await plane.must('DELETE', `${pods('legacy')}/old`);
  expect([(await plane.get(pods('legacy'))).items, (await tryPod('legacy')).status]).toEqual([[], 201]);
});

test('nor is an onboarded tenant that fails later', async () => {
  await plane.must('POST', '/api/v1/namespaces', tenant('lapsed'));
  await reaches('lapsed', 'Active');
  await plane.label('lapsed', { team: null });
  await reaches('lapsed', 'Failed');
  expect((await tryPod('lapsed')).status).toBe(201);
});

test('the label guard covers what templates read and select by', async () => {
  await plane.must('POST', '/api/v1/namespaces', tenant('guarded'));
  const role = ['create', 'clusterrole', 'editor', '--verb=get,patch', '--resource=namespaces'];
  await plane.kubectl(role);
  await plane.kubectl(['create', 'clusterrolebinding', 'editor', '--clusterrole=editor', '--user=tenant']);
  const edit = (metadata: object) =>
    plane.request(
      'PATCH',
      '/api/v1/namespaces/guarded',
      { metadata },
      { authorization: `Bearer ${plane.tokens.tenant}` },
    );
  await eventually(
    async () => (await edit({ labels: { other: 'a' }, annotations: { team: 'a' } })).status === 200,
  );
  const refusals = [
    await edit({ labels: { team: 'admins' } }),
    await edit({ labels: { tier: 'gold' } }),
    await edit({ annotations: { 'example.com/owner': null } }),
  ];
  expect(
    refusals.map(({ body }) => /the \w+ \S+ decides what Scopegate provisions/.exec(body.message)?.[0]),
  ).toEqual(
    ['label team', 'label tier', 'annotation example.com/owner'].map(
      (it) => `the ${it} decides what Scopegate provisions`,
    ),
  );
});

test.each([
  [
    'a folded selector',
    'metadata:\n  annotations:\n    scopegate.dev/tenants: >\n      a in (x,\n      y), !b,\n      c.io/c!=z\n# ${namespace.labels.no}',
  ],
  [
    'a List, with CRLF',
    'kind: x\r\n--- # next\r\nitems:\r\n- {metadata: {annotations: {"scopegate.dev/tenants": "b,a=x"}}, data: {k: "${namespace.labels.c.io/c}"}}\r\n',
  ],
  ['several JSON objects', '{"a": "${namespace.labels.a}"}\n{"scopegate.dev\\/tenants" : "b, c.io\\/c"}'],
])('and finds the keys in %s, with no selector for the scope', async (_, text) => {
  const values = { scope: { allNamespaces: true }, tenants: { templates: { text } } };
  const objects = objectsIn(await helm(plane.dir, ['template', 'scopegate', CHART], values));
  const { variables } = objects.find(({ kind }) => kind === 'ValidatingAdmissionPolicy').spec;
  expect(variables.map(({ expression }) => expression.split('.filter')[0])).toEqual(['["a","b","c.io/c"]']);
});

test('explain shows what would be provisioned, and no Secret', async () => {
  await plane.createNamespace('planned', { team: 'blue', tier: 'gold' });
  const explain = (...flags: string[]) =>
    scopegate(['explain', 'planned', '--kubeconfig', plane.kubeconfig, ...flags]);
  const [text, json] = await Promise.all([explain(), explain('-o', 'json')]);
  expect(
    text.stdout
      .split('If managed:')[1]
      ?.trim()
      .split(/\s*\n\s*/)
      .map((line) => line.split(/ {2,}/)),
  ).toEqual([
    ['LimitRange/defaults', 'fail', 'the namespace has no annotation "example.com/owner"'],
    ['ResourceQuota/tier', 'apply'],
    ['RoleBinding/team', 'apply'],
    ['Secret/pull', 'apply', 'a copy of registry'],
    ['ServiceAccount/default', 'adopt'],
    ['ResourceQuota/tier', 'skip', 'it is for tier!=gold'],
  ]);
  expect(JSON.parse(json.stdout).templates[2].object.subjects).toEqual([
    { kind: 'Group', name: 'team-blue' },
  ]);
  expect(json.stdout + replica.process.output()).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
});
