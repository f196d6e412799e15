import { expect, onTestFinished, test, vi } from 'vitest';
import { compile } from '../../src/cel/index.js';
import { configFrom } from '../../src/config/load.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { Contents } from '../../src/scope/contents.js';
import { NamespaceView } from '../../src/scope/namespace.js';
import { Scope, ScopeUnknownError } from '../../src/scope/scope.js';
import { eventually } from '../support/eventually.js';

const viewOf = (source, labels = []) =>
  new NamespaceView(
    labels,
    compile(source, { names: ['namespaceObject'], variables: new Map() }).paths.get('namespaceObject'),
  );
const OWNER = viewOf('namespaceObject.metadata.annotations.owner', ['tier']);
const JUNK = viewOf('namespaceObject.metadata.annotations.junk');

const junk = 'x'.repeat(250_000);
const many = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`label-${index}`, 'x']));
const stuffed = (name, labels) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: {
    name,
    labels: { ...many, tier: 'gold', ...labels },
    annotations: { junk, owner: 'ops', team: 'a' },
  },
  status: { conditions: [{ type: 'Junk', status: 'True', message: junk }] },
});

function start(consistency, view, limits?) {
  const cluster = new StaticCluster([stuffed('shop', { managed: 'yes' }), stuffed('other', {})]);
  const config = configFrom({
    scope: { consistency, namespaceSelector: { matchLabels: { managed: 'yes' } } },
  });
  const scope = new Scope(config, cluster, limits);
  const running = new AbortController();
  onTestFinished(() => running.abort());
  scope.keep(view, running.signal);
  scope.start(running.signal);
  return { scope, get: vi.spyOn(cluster, 'get'), signal: running.signal };
}

test('the cache holds none of what a namespace is stuffed with, managed or not', () => {
  const { scope } = start('watch', OWNER);
  expect(scope.managedNames()).toEqual(['shop']);
  expect(JSON.stringify([...scope.cache.values()]).length).toBeLessThan(300);
});

test('what the rules read is kept, and nothing more', () => {
  const { scope, get } = start('watch', OWNER);
  expect(scope.check('shop', OWNER).namespace).toEqual({
    metadata: { name: 'shop', uid: 'shop', labels: { tier: 'gold' }, annotations: { owner: 'ops' } },
  });
  expect(scope.check('other', OWNER).managed).toBe(false);
  expect(get).not.toHaveBeenCalled();
});

test.for([
  ['is too large to keep', JUNK, JUNK],
  ['was kept for other rules', OWNER, JUNK],
  ['is the whole of a large namespace', NamespaceView.WHOLE, NamespaceView.WHOLE],
])('what %s is read live, and never guessed at', async ([, kept, needed]) => {
  const { scope, get } = start('watch', kept);
  expect((await scope.check('shop', needed)).namespace.metadata.annotations.junk).toBe(junk);
  get.mockRejectedValue(new Error('down'));
  await expect(scope.check('shop', needed)).rejects.toThrow(ScopeUnknownError);
});

test('what is kept is limited by its parsed size, not by its length', () => {
  const labels = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [index, '']));
  const namespace = { metadata: { name: 'shop', uid: 'shop', labels } };
  const contents = new Contents(NamespaceView.WHOLE);
  contents.keep(namespace, namespace);
  expect(JSON.stringify(namespace).length).toBeLessThan(2048);
  expect(contents.get(namespace, NamespaceView.WHOLE)).toBeUndefined();
});

test('a live read has the time that the scope is given', async () => {
  const { scope, get } = start('exact', OWNER, { budgetMs: 20, concurrency: 1 });
  get.mockReturnValue(new Promise(() => {}));
  await expect(scope.check('other')).rejects.toThrow('longer than 20 ms');
});

test('the cache follows a change of rules, and stands in for a failed read', async () => {
  const { scope, get, signal } = start('confirm', OWNER);
  const team = viewOf('namespaceObject.metadata.annotations.team');
  get.mockRejectedValue(new Error('down'));
  scope.keep(team, signal);
  const { namespace } = await eventually(() => scope.check('shop', team));
  expect(namespace.metadata.annotations).toEqual({ team: 'a' });
});
