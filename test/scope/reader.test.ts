import { expect, test, vi } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { Matcher } from '../../src/scope/matcher.js';
import { NotFoundError, scopedReader } from '../../src/scope/reader.js';
import { Scope } from '../../src/scope/scope.js';
import { MANAGED, namespace } from '../support/reviews.js';

const selector = { namespaceSelector: { matchLabels: MANAGED } };

test.each([
  [selector, 'shop', MANAGED, true],
  [selector, 'shop', {}, false],
  [selector, 'kube-system', MANAGED, false],
  [selector, 'scopegate-system', {}, true],
  [{ ...selector, alwaysManaged: ['shop'] }, 'shop', {}, true],
  [{ namespaces: ['shop'] }, 'shop', {}, true],
  [{ namespaces: ['shop'] }, 'other', MANAGED, false],
  [{ namespaces: ['shop'], alwaysManaged: ['other'] }, 'other', {}, true],
  [{}, 'shop', {}, true],
  [{}, 'kube-public', {}, false],
  [
    { namespaceSelector: { matchExpressions: [{ key: 'constructor', operator: 'Exists' }] } },
    'shop',
    {},
    false,
  ],
])('scope %j manages %s with labels %j: %s', (scope, name, labels, managed) => {
  expect(new Matcher(configFrom({ scope })).matches(name, labels)).toBe(managed);
});

const SECRET = { apiVersion: 'v1', kind: 'Secret' };

function setUp() {
  const secrets = ['shop', 'other'].map((name) => ({ ...SECRET, metadata: { namespace: name, name: 'a' } }));
  const cluster = new StaticCluster([namespace('shop', MANAGED), namespace('other'), ...secrets]);
  const scope = new Scope(configFrom({ scope: selector }), cluster);
  scope.start(new AbortController().signal);
  const get = vi.spyOn(cluster, 'get');
  return {
    reader: scopedReader(cluster, scope),
    fetched: () => get.mock.calls.map(([{ kind }, { name }]) => `${kind} ${name}`),
  };
}

test('an object outside the scope is NotFound, and is never fetched', async () => {
  const { reader, fetched } = setUp();
  await expect(reader.get({ ...SECRET, namespace: 'other', name: 'a' })).rejects.toThrow(NotFoundError);
  expect(fetched()).toEqual(['Namespace other']);
  expect((await reader.get({ ...SECRET, namespace: 'shop', name: 'a' })).metadata.namespace).toBe('shop');
});

test('a list leaves out what is outside the scope', async () => {
  const { reader } = setUp();
  expect((await reader.list(SECRET)).map(({ metadata }) => metadata.namespace)).toEqual(['shop']);
  expect(await reader.list(SECRET, { namespace: 'other' })).toEqual([]);
  expect(
    (await reader.list({ apiVersion: 'v1', kind: 'Namespace' })).map(({ metadata }) => metadata.name),
  ).toEqual(['shop']);
});

test('a name cannot walk out of its namespace', async () => {
  const { reader, fetched } = setUp();
  for (const name of ['..', '../../other/secrets/a', '%2e%2e', '']) {
    expect(await reader.find({ ...SECRET, namespace: 'shop', name })).toBeUndefined();
  }
  expect(await reader.find({ ...SECRET, namespace: 'shop/../other', name: 'a' })).toBeUndefined();
  expect(fetched()).toEqual([]);
});
