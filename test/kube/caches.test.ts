import { expect, onTestFinished, test, vi } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { Budget } from '../../src/kube/budget.js';
import { STALE_AFTER_MS } from '../../src/kube/cache.js';
import { CONFIG_MAPS, keyOf, SECRETS } from '../../src/kube/resources.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { identityOnly } from '../../src/kube/trim.js';
import { Scope } from '../../src/scope/scope.js';
import { FakeClock } from '../support/fake-clock.js';

const namespace = (name: string, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
});
const configMap = (namespace: string, name: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name, managedFields: [{ manager: 'kubectl' }] },
  data: { a: 'b' },
});
const MAPS = [configMap('shop', 'a'), configMap('shop', 'b'), configMap('lab', 'a')];
const MANAGED = { managed: 'yes' };

function setUp() {
  const clock = new FakeClock();
  const cluster = new StaticCluster([namespace('shop', MANAGED), namespace('lab'), ...MAPS], clock);
  const running = new AbortController();
  onTestFinished(() => running.abort());
  const scope = new Scope(configFrom({ scope: { namespaceSelector: { matchLabels: MANAGED } } }), cluster);
  scope.start(running.signal);
  return { cluster, caches: cluster.caches, clock, scope, signal: running.signal };
}

test('equal requests share one watch, which ends with its last user', () => {
  const { cluster, caches } = setUp();
  const watch = vi.spyOn(cluster, 'watch');
  const users = [new AbortController(), new AbortController()] as const;
  const ask = () => caches.get({ resource: CONFIG_MAPS, query: { namespace: 'shop' } });
  const [first, second] = users.map(({ signal }) => ask().use(signal));
  expect(second).toBe(first);
  expect(watch).toHaveBeenCalledTimes(1);
  const watching = watch.mock.calls[0]?.[1];
  users[0].abort();
  expect(watching?.aborted).toBe(false);
  users[1].abort();
  expect(watching?.aborted).toBe(true);
  expect(ask()).not.toBe(first);
});

test('requests that differ in anything share nothing', () => {
  const { caches, scope } = setUp();
  const differences = [
    {},
    { resource: SECRETS },
    { query: { namespace: 'a' } },
    { query: { name: 'a' } },
    { query: { labels: [{ key: 'a', operator: 'Exists' as const }] } },
    { query: { metadataOnly: true } },
    { trim: identityOnly },
    { scope },
    { budget: new Budget(1, () => 1) },
  ];
  const all = differences.map((it) => caches.get({ resource: CONFIG_MAPS, ...it }));
  expect(new Set(all).size).toBe(differences.length);
});

test('a cache drops managedFields, and knows its objects by namespace', () => {
  const { cluster, caches, signal } = setUp();
  const cache = caches.get({ resource: CONFIG_MAPS }).use(signal);
  expect(cache.get('lab/a')?.data).toEqual({ a: 'b' });
  expect(cache.get('lab/a')?.metadata).not.toHaveProperty('managedFields');
  expect(cache.in('shop').map(({ metadata }) => metadata.name)).toEqual(['a', 'b']);
  cluster.load(MAPS.slice(2));
  expect([cache.hasAnyIn('shop'), cache.hasAnyIn('lab')]).toEqual([false, true]);
});

/** 3 KB of JSON, which takes 64 KB once it is parsed. */
const dense = (namespace: string, name: string, uid = name) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name, uid },
  terms: Array.from({ length: 1000 }, () => ({})),
});

test('a budget counts parsed size, by namespace and in all, and gets back what is deleted', () => {
  const { cluster, caches, signal } = setUp();
  const cache = caches.get({ resource: CONFIG_MAPS, budget: new Budget(150_000, () => 100_000) }).use(signal);
  const kept = (...objects: ReturnType<typeof dense>[]) => {
    cluster.load(objects);
    for (const item of cache.values()) expect('terms' in item).toBe(cache.omittedBytes(item) === 0);
    return [...cache.values()].flatMap((item) => (item.terms ? keyOf(item.metadata) : []));
  };
  expect(kept(dense('a', '1'), dense('a', '2'), dense('b', '1'), dense('c', '1'))).toEqual(['a/1', 'b/1']);
  // An object that is replaced by a namesake is still charged, once.
  expect(kept(dense('a', '1', 'new'), dense('a', '3'))).toEqual(['a/1']);
  expect(kept()).toEqual([]);
  // As when a list fails halfway, and the object is gone before the next.
  cache.trim(dense('a', 'never-put'));
  expect(kept()).toEqual([]);
  expect(kept(dense('a', '4'), dense('c', '2'))).toEqual(['a/4', 'c/2']);
});

test('a cache that hears nothing goes stale by the clock of its cluster', () => {
  const { caches, clock, signal } = setUp();
  const cache = caches.get({ resource: CONFIG_MAPS }).use(signal);
  clock.skip(STALE_AFTER_MS);
  expect(cache.stale).toBe(false);
  clock.skip(1);
  expect(cache.stale).toBe(true);
});

test.for(['list', 'failure', 'timeout'])('the wait for a first answer ends with a %s', async (end) => {
  const { cluster, caches, clock, signal } = setUp();
  vi.spyOn(cluster, 'watch').mockReturnValue();
  const cache = caches.get({ resource: CONFIG_MAPS }).use(signal);
  const answered = vi.fn();
  void cache.answered(signal).then(answered);
  await clock.advance(4999);
  expect(answered).not.toHaveBeenCalled();
  if (end === 'list') cache.replace([]);
  if (end === 'failure') cache.setProblem('forbidden');
  await clock.advance(end === 'timeout' ? 1 : 0);
  expect(answered).toHaveBeenCalled();
  expect(clock.pendingTimers).toBe(0);
});

test('the wait for a namespace that entered ends when it leaves again', async () => {
  const { cluster, caches, clock, scope, signal } = setUp();
  const cache = caches.get({ resource: CONFIG_MAPS, scope }).use(signal);
  await cache.synced;
  vi.spyOn(cluster, 'list').mockImplementation(async function* () {
    yield await new Promise<never>(() => {});
  });
  const lab = scope.cache.get('lab')!;
  const relabel = (labels: Record<string, string>, resourceVersion: string) =>
    scope.cache.put({ metadata: { ...lab.metadata, labels, resourceVersion } });
  relabel(MANAGED, 'entered');
  const listed = vi.fn();
  void cache.listed('lab', signal).then(listed);
  await clock.advance();
  expect(listed).not.toHaveBeenCalled();
  relabel({}, 'left');
  await clock.advance();
  expect(listed).toHaveBeenCalled();
});
