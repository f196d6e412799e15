import { expect, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { loadInstallation } from '../../src/installation.js';
import { parseManifests } from '../../src/manifests/files.js';
import { compileTemplates, render } from '../../src/tenants/provisioning/templates.js';
import { writeFiles } from '../support/replica.js';

const load = (...documents: string[]) =>
  compileTemplates(parseManifests(documents.join('\n---\n'), 'tenant.yaml'));
const compile = (...documents: string[]) => load(...documents).templates;
const document = (apiVersion: string, kind: string, metadata: string, rest = '') =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: ${metadata}\n${rest}`;
const annotated = (key: string, value: string, rest = '', kind = 'ConfigMap') =>
  document('v1', kind, `{name: a, annotations: {scopegate.dev/${key}: ${value}}}`, rest);

test.each([
  [annotated('tenants', '"tier in gold"'), /tenant.yaml:3.*cannot read "tier in gold"/],
  [annotated('tenants', '"tier=gold,"'), /cannot read ""/],
  [annotated('tenants', '""'), /cannot read ""/],
  [annotated('tenants', '"size>3"'), /cannot read "size>3"/],
  [annotated('tenants', '"tier=go/ld"'), /"go\/ld" is not a valid label value/],
  [annotated('adopt', '"yes"'), /must be "true" or "false"/],
  [annotated('copy-from', 'b', '', 'ServiceAccount'), /only for a Secret or a ConfigMap/],
  [annotated('copy-from', '"${namespace.labels.a}"'), /must be the plain name of a ConfigMap/],
  [annotated('copy-from', 'other/b'), /in Scopegate's own namespace/],
  [annotated('copy-from', 'b', 'data: {a: b}'), /tenant.yaml:4.*data: comes from the source/],
  [document('v1', 'ConfigMap', '{generateName: a-}'), /tenant.yaml:\d+.*is required in a tenant template/],
  [
    document('rbac.authorization.k8s.io/v1', 'ClusterRole', '{name: a}'),
    /tenant.yaml:2.*ClusterRole is cluster-scoped/,
  ],
  [document('v1', 'ConfigMap', '{name: a, namespace: shop}'), /tenant.yaml:3.*each tenant's own namespace/],
])('a bad template is refused with its place: %#', (text, message) => {
  expect(() => compile(text)).toThrow(message);
});

test.for([
  ['v1', 'Configmap', 'ConfigMap'],
  ['networking.k8s.io/v1', 'Networkpolicy', 'NetworkPolicy'],
  ['rbac.authorization.k8s.io/v1', 'ROLE', 'Role'],
  ['v1', 'ConfigMap'],
  ['a.example/v1', 'Configmap'],
])('the kind %s %s loads, with a warning if its case is wrong', async ([apiVersion, kind, meant]) => {
  const dir = writeFiles({ 'tenant.yaml': document(apiVersion, kind, '{name: a}') });
  const { templates, notices } = await loadInstallation(configFrom({ tenants: { templates: [dir] } }));
  expect(templates).toHaveLength(1);
  expect(notices.filter((line) => line.includes('tenant.yaml'))).toEqual(
    meant ? [expect.stringMatching(`tenant.yaml:2:\\d+: kind: .*did you mean "${meant}"`)] : [],
  );
});

test('one object cannot be defined twice, even in two versions, but two groups may share a kind', () => {
  const widget = (apiVersion: string) => document(apiVersion, 'Widget', '{name: a}');
  expect(() => compile(widget('a.example/v1'), widget('a.example/v2'))).toThrow(
    /already defined at tenant.yaml:\d/,
  );
  expect(compile(widget('a.example/v1'), widget('b.example/v1'))).toHaveLength(2);
});

test('an exported object loses what the server added, and its finalizers', () => {
  const metadata =
    '{name: a, namespace: shop, uid: u, resourceVersion: "7", finalizers: [a.example/f], labels: {a: b}, ' +
    'annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", c: d}}';
  expect(
    compile(document('v1', 'ResourceQuota', metadata, 'spec: {}\nstatus: {used: {}}')).map(
      ({ object }) => object,
    ),
  ).toEqual([
    {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'a', labels: { a: 'b' }, annotations: { c: 'd' } },
      spec: {},
    },
  ]);
});

const shop = {
  name: '123',
  labels: { team: 'true', 'example.com/tier': 'gold', empty: '' },
  annotations: { note: '${namespace} $& "\n- x: y' },
};

test('values go in as text, once, and into no key', () => {
  const data = {
    name: '${namespace}.${namespace}',
    labels: '${namespace.labels.team}/${namespace.labels.example.com/tier}/${namespace.labels.empty}',
    note: '${namespace.annotations.note}',
    script: '${HOME} ${labels.team}',
    '${namespace}': 'key',
  };
  const templates = compile(
    document('v1', 'ConfigMap', '{name: "a-${namespace}"}', `data: ${JSON.stringify(data)}`),
  );
  expect(render(templates, shop)).toMatchObject([
    {
      problem: undefined,
      object: {
        metadata: { name: 'a-123', namespace: '123' },
        data: { ...data, name: '123.123', labels: 'true/gold/', note: shop.annotations.note },
      },
    },
  ]);
  expect(templates[0]?.object).toEqual({
    ...templates[0]?.object,
    metadata: { name: 'a-${namespace}', annotations: {} },
    data,
  });
});

test("a Secret's stringData is filled in before it is encoded", () => {
  const templates = compile(document('v1', 'Secret', '{name: a}', 'stringData: {a: "${namespace}"}'));
  expect(render(templates, shop)[0]?.object.data).toEqual({ a: btoa('123') });
});

test('a missing value fails that template alone, and names the key', () => {
  const data = 'data: {a: "${namespace.labels.constructor} ${namespace.annotations.owner}"}';
  const templates = compile(
    document('v1', 'ConfigMap', '{name: a}', data),
    document('v1', 'ConfigMap', '{name: b}'),
  );
  expect(render(templates, shop).map(({ problem }) => problem)).toEqual([
    'the namespace has no label "constructor" and no annotation "owner"',
    undefined,
  ]);
});

test.each([
  ['${labels.team}', true],
  ['${ namespace }', true],
  ['${namespace.name}', true],
  ['${namespace.label.team}', true],
  ["${namespace.labels['team']}", true],
  ['${namespace.labels.}', true],
  ['${namespace', true],
  ['${{ namespace.labels.team }}', true],
  ['${HOME} ${NAMESPACE} ${name} ${namespace_id}', false],
  ['${namespace} ${namespace.labels.example.com/team}', false],
])('%s draws a warning: %s', (text, warned) => {
  const { notices } = load(document('v1', 'ConfigMap', '{name: a}', `data: {a: ${JSON.stringify(text)}}`));
  expect(notices).toEqual(
    warned ? [expect.stringMatching(/^tenant.yaml:4:\d+: data.a: .* is not filled in/)] : [],
  );
});

test('so do a placeholder in a key and a misspelt annotation', () => {
  expect(load(annotated('tenant', 'a=b', 'data: {"${namespace}": a}')).notices).toEqual([
    expect.stringContaining('since it is in a key'),
    expect.stringMatching(/tenant.yaml:3.*means nothing to Scopegate/),
  ]);
});

test.each([
  ['team=true', true],
  ['team == true, example.com/tier in ( silver , gold )', true],
  ['team!=true', false],
  ['other!=a,other notin (a,b),!other', true],
  ['team,empty=', true],
  ['! team', false],
  ['example.com/tier notin(gold)', false],
])('the selector %s selects it: %s', (selector, selected) => {
  const rendered = render(compile(annotated('tenants', `"${selector}"`)), shop);
  expect(rendered.map(({ object }) => object.metadata.annotations)).toEqual(selected ? [{}] : []);
});

test('two templates share a name, unless some tenant must get both, or does', () => {
  const [team, gold] = [annotated('tenants', 'team'), annotated('tenants', 'example.com/tier=gold')];
  expect(() => compile(team, team)).toThrow(/already defined/);
  expect(() => compile(team, document('v1', 'ConfigMap', '{name: a}'))).toThrow(/already defined/);
  expect(render(compile(team, annotated('tenants', '"!team"')), shop)).toMatchObject([
    { problem: undefined },
  ]);
  expect(render(compile(team, gold), shop)).toMatchObject([
    {
      problem: 'two templates give it to this namespace, one for "team" and one for "example.com/tier=gold"',
    },
  ]);
});
