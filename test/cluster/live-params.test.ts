import { afterAll, beforeAll, expect, test } from 'vitest';
import { binding, on, policy } from '../rules/documents.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Fleet, verdictOf } from '../support/fleet.js';

let plane: ControlPlane;
let fleet: Fleet;
let link;
/** The lists of ConfigMaps in one namespace that the replica has asked for. */
const reads: string[] = [];
let forbidden = false;

const allowList = (name, resource, paramRef, more = {}) => [
  policy(name, {
    paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
    matchConstraints: { resourceRules: [on('v1', resource)] },
    validations: [{ expression: "object.metadata.name in params.data.names.split(',')" }],
    ...more,
  }),
  binding(name, { paramRef: { parameterNotFoundAction: 'Allow', ...paramRef } }),
];
const store = (namespace, name, data, labels = {}) =>
  plane.must('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name, labels }, data });
const create = (namespace, resource, name) =>
  plane.request('POST', `/api/v1/namespaces/${namespace}/${resource}?dryRun=All`, { metadata: { name } });
const verdict = async (namespace, resource, name) => verdictOf(await create(namespace, resource, name));

beforeAll(async () => {
  plane = await ControlPlane.start();
  const missing = { paramKind: { apiVersion: 'lab.test/v1', kind: 'Missing' } };
  fleet = (await Fleet.create(plane, 'params')).configure({ live: { params: true } }, [
    ...allowList('local', 'secrets', { selector: { matchLabels: { list: 'yes' } } }),
    ...allowList('central', 'serviceaccounts', { name: 'accounts', namespace: 'config' }),
    ...allowList('missing', 'limitranges', { name: 'any' }, missing),
    ...allowList('ignored', 'resourcequotas', { name: 'any' }, { ...missing, failurePolicy: 'Ignore' }),
  ]);
  await Promise.all(['shop', 'hoarder'].map((name) => plane.createNamespace(name, fleet.managed)));
  await Promise.all(['config', 'later'].map((name) => plane.createNamespace(name)));
  await store('shop', 'list', { names: 'a', unread: 'x'.repeat(900_000) }, { list: 'yes' });
  link = fleet.link((await fleet.add())[0]!);
  link.intercept = ({ url }, response) => {
    if (/namespaces\/[^/]+\/configmaps/.test(url)) reads.push(url);
    if (!forbidden || !url.includes('/configmaps')) return false;
    response
      .writeHead(403)
      .end(JSON.stringify({ kind: 'Status', code: 403, message: 'configmaps is forbidden' }));
    return true;
  };
  await eventually(async () => (await verdict('shop', 'secrets', 'b')) === 'denied');
});

afterAll(async () => {
  await fleet?.stop();
  await plane?.stop();
});

test('an edited param counts with no restart, and comes from the watch, however large what is not read', async () => {
  reads.length = 0;
  await plane.must('PATCH', '/api/v1/namespaces/shop/configmaps/list', { data: { names: 'b' } });
  await eventually(async () => (await verdict('shop', 'secrets', 'b')) === 'admitted');
  expect(await verdict('shop', 'secrets', 'a')).toBe('denied');
  expect(reads).toEqual([]);
});

test('the params of a namespace labelled a moment ago count, though the watches are stalled', async () => {
  await store('later', 'list', { names: 'a' }, { list: 'yes' });
  link.stallWatches();
  await plane.label('later', fleet.managed);
  expect(await verdict('later', 'secrets', 'b')).toBe('denied');
  link.resumeWatches();
});

test('a param in an unmanaged namespace is not seen until that is managed, and a note says so', async () => {
  await store('config', 'accounts', { names: 'a' });
  expect(await verdict('shop', 'serviceaccounts', 'b')).toBe('admitted');
  expect((await fleet.replicas[0]!.report()).notes).toContainEqual(expect.stringContaining('"config"'));
  await plane.label('config', fleet.managed);
  expect(await verdict('shop', 'serviceaccounts', 'b')).toBe('denied');
});

test('what a tenant has no room for is read when needed, up to a limit that refuses only its own writes', async () => {
  // Nearly all that a ConfigMap can hold, which is more than a namespace may cache.
  const hoard = (name) => store('hoarder', name, { names: `a,${'x'.repeat(1_048_500)}` }, { list: 'yes' });
  await hoard('one');
  await eventually(async () => (await verdict('hoarder', 'secrets', 'b')) === 'denied');
  reads.length = 0;
  expect(await verdict('hoarder', 'secrets', 'a')).toBe('admitted');
  await Promise.all(['two', 'three'].map(hoard));
  expect((await create('hoarder', 'secrets', 'a')).body.message).toContain('more than 2 MiB');
  expect(await verdict('shop', 'secrets', 'b')).toBe('admitted');
  expect(reads.map((url) => url.split('/')[4])).toEqual(['hoarder', 'hoarder']);
});

test('a kind that cannot be read is an error under the failure policy, and never "not found"', async () => {
  expect((await create('shop', 'limitranges', 'a')).body.message).toMatch(/cannot read params .* Missing/);
  expect(await verdict('shop', 'resourcequotas', 'a')).toBe('admitted');

  forbidden = true;
  link.cutWatches();
  await eventually(async () => (await fleet.metric('scopegate_problems', 'part="params"')) === 2);
  expect((await create('shop', 'secrets', 'b')).body.message).toMatch(/cannot read params .*forbidden/);
});
