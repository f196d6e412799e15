import { expect, test } from 'vitest';
import { parseManifests } from '../../src/manifests/files.js';
import { compileTemplates, render } from '../../src/tenants/templates.js';

const compile = (...documents: string[]) =>
  compileTemplates(parseManifests(documents.join('\n---\n'), 'tenant.yaml'));
const document = (apiVersion: string, kind: string, metadata: string, rest = '') =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: ${metadata}\n${rest}`;

test.each([
  [document('v1', 'ConfigMap', '{generateName: a-}'), /tenant.yaml:\d+.*is required in a tenant template/],
  [
    document('rbac.authorization.k8s.io/v1', 'ClusterRole', '{name: a}'),
    /tenant.yaml:2.*ClusterRole is cluster-scoped/,
  ],
  [document('v1', 'ConfigMap', '{name: a, namespace: shop}'), /tenant.yaml:3.*each tenant's own namespace/],
])('a bad template is refused with its place: %#', (text, message) => {
  expect(() => compile(text)).toThrow(message);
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
  expect(compile(document('v1', 'ResourceQuota', metadata, 'spec: {}\nstatus: {used: {}}'))).toEqual([
    {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'a', labels: { a: 'b' }, annotations: { c: 'd' } },
      spec: {},
    },
  ]);
});

test('the name goes into every value as text, and into no key', () => {
  const template = {
    a: '${namespace}',
    b: [{ c: '${namespace}.${namespace}' }, 1, null],
    '${namespace}': true,
  };
  expect(render(template, '123')).toEqual({ a: '123', b: [{ c: '123.123' }, 1, null], '${namespace}': true });
  expect(template.a).toBe('${namespace}');
});
