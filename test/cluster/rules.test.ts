import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { crd, on, own } from '../rules/documents.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import { Replica, writeFiles } from '../support/replica.js';
import { ROOT } from '../support/tools.js';

const MANAGED = { 'scopegate.dev/managed': 'true' };
const things = on('lab.test/v1', 'things', 'CREATE UPDATE');
const nothing = { namespaces: '[]' };
const policies = [
  own('ReferenceRule', 'singular', on('apps/v1', 'deployment', 'CREATE'), nothing),
  own('ReferenceRule', 'wrong-group', on('v1', 'deployments', 'CREATE'), nothing),
  own('MutationRule', 'size', things, { mutations: [{ path: '/spec/items/*/size', value: "'small'" }] }),
  own('ReferenceRule', 'backup', things, { namespaces: "[object.spec.?backupTo.orValue('')]" }),
  own('MutationRule', 'pod-defaults', on('v1', 'pods', 'CREATE UPDATE'), {
    mutations: [
      { path: '/spec/automountServiceAccountToken', value: 'false' },
      { path: '/metadata/annotations/lab.test~1seen', value: "'yes'" },
    ],
  }),
];

const thing = (name: string, spec: object) => ({
  apiVersion: 'lab.test/v1',
  kind: 'Thing',
  metadata: { name },
  spec,
});
const pod = (name: string, container = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { 'app.kubernetes.io/name': name }, ...metadata },
  spec: { containers: [{ name: 'app', image: 'registry.example.com/app:1', ...container }] },
});

let plane: ControlPlane;
let replica: Replica;

/** What kubectl printed; it throws what kubectl printed on failure. */
async function kubectl(command: string, input?: unknown): Promise<string> {
  const { code, stdout, stderr } = await plane.kubectl(command.split(' '), input);
  if (code !== 0) throw new Error(stderr);
  return stdout;
}
const create = (namespace: string, object: unknown) =>
  kubectl(`create -n ${namespace} --validate=false -o json -f -`, object);

beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager();
  await plane.must(
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    crd('Thing', 'Namespaced'),
  );
  await plane.createNamespace('shop', { ...MANAGED, team: 'retail' });
  for (const name of ['scopegate-system', 'playground', 'vault']) await plane.createNamespace(name);
  const pods = '/api/v1/namespaces/shop/pods';
  const privileged = { securityContext: { privileged: true } };
  await plane.must('POST', pods, pod('older'));
  await plane.must('POST', pods, pod('violator', privileged, { finalizers: ['lab.test/hold'] }));

  const port = await freePort();
  const config = {
    scope: { namespaceSelector: { matchLabels: MANAGED } },
    policies: [join(ROOT, 'examples/policies'), 'policies.yaml'],
    tenants: { enabled: false },
    registration: { url: `https://127.0.0.1:${port}` },
  };
  const dir = writeFiles({ 'scopegate.yaml': config, 'policies.yaml': policies }, plane.dir);
  const kubeconfig = plane.kubeconfigFor(plane.tokens.scopegate);
  replica = await Replica.start({ config: join(dir, 'scopegate.yaml'), kubeconfig, port });
  const dry = (object) => plane.request('POST', `${pods}?dryRun=All`, object);
  await eventually(async () => (await dry(pod('a', privileged))).status === 403);
  await eventually(async () => (await dry(pod('a'))).body.spec.automountServiceAccountToken === false);
});

afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

test('a default is filled in a managed namespace, and not elsewhere', async () => {
  expect(JSON.parse(await create('shop', pod('new')))).toMatchObject({
    metadata: { labels: { team: 'retail' }, annotations: { 'lab.test/seen': 'yes' } },
    spec: { automountServiceAccountToken: false },
  });
  expect(await create('playground', pod('new'))).not.toMatch(/automountServiceAccountToken|lab\.test\/seen/);
});

test('a reference is refused, and admitted as soon as its target is labelled', async () => {
  const object = thing('db', { backupTo: 'vault' });
  await expect(create('shop', object)).rejects.toThrow(
    '[backup] refers to namespace "vault", which is not managed',
  );
  await kubectl('label namespace vault scopegate.dev/managed=true');
  expect(JSON.parse(await create('shop', object)).spec).toEqual(object.spec);
});

test('a privileged ephemeral container is refused', async () => {
  await plane.must('POST', '/api/v1/namespaces/shop/pods', pod('target'));
  const debug = (profile: string) =>
    kubectl(`debug -n shop target --image=registry.example.com/sh:1 -c ${profile} --profile=${profile}`);
  await expect(debug('sysadmin')).rejects.toThrow(
    '[no-privileged] privileged containers are not allowed: sysadmin',
  );
  await debug('baseline');
  expect((await plane.get('/api/v1/namespaces/shop/pods/target')).spec.ephemeralContainers).toMatchObject([
    { name: 'baseline' },
  ]);
});

test('the finalizer of a violating object can be removed, but only during deletion', async () => {
  const release = () =>
    kubectl('patch -n shop pod violator --type=merge -p {"metadata":{"finalizers":null}}');
  await expect(release()).rejects.toThrow('no-privileged');
  await kubectl('delete -n shop pod violator --wait=false');
  await expect(kubectl('label -n shop pod violator a=b')).rejects.toThrow('no-privileged');
  await release();
  expect((await plane.request('GET', '/api/v1/namespaces/shop/pods/violator')).status).toBe(404);
});

test('an integer above 2^53 survives a mutation beside it', async () => {
  const text = JSON.stringify(thing('big', { items: [{ id: 0 }] })).replace(':0', ':9007199254740993');
  expect(await create('shop', text)).toMatch(/"id": 9007199254740993,\s+"size": "small"/);
});

test('a Pod older than a rule can be updated: its metadata is patched, and its spec is not', async () => {
  await kubectl('label -n shop pod older a=b');
  const { metadata, spec } = await plane.get('/api/v1/namespaces/shop/pods/older');
  expect(metadata).toMatchObject({ labels: { a: 'b' }, annotations: { 'lab.test/seen': 'yes' } });
  expect(spec).not.toHaveProperty('automountServiceAccountToken');
});

test('a rule for a resource that the cluster does not serve is logged, and no other', async () => {
  const logged = () =>
    replica.process
      .output()
      .split('\n')
      .filter((line) => line.includes('does not serve'));
  await eventually(() => logged().length > 0);
  expect(logged().map((line) => JSON.parse(line).msg)).toEqual([
    expect.stringMatching(/^rule "singular" .*did you mean "deployments"\?$/),
    expect.stringMatching(/^rule "wrong-group" names the resource "deployments" in the API groups \[""\]/),
  ]);
});
