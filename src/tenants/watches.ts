import { getHeapStatistics } from 'node:v8';
import { Budget } from '../kube/budget.js';
import type { Cluster } from '../kube/cluster.js';
import type { ScopedCache } from '../kube/scoped-cache.js';
import { requirementsOf } from '../kube/selector.js';
import type { KubeObject } from '../runtime/object.js';
import { sizeOf } from '../runtime/size.js';
import type { Scope } from '../scope/scope.js';
import type { Watch } from './api.js';

/** Users' code may read any field, managedFields included. */
const trim = (object: KubeObject): KubeObject => object;

/** The watches of subscribers and controllers. Tenants choose what is in them, so what does not fit is read when needed. */
export class Watches {
  private readonly cached: Budget;
  private readonly inCalls: Budget;

  constructor(
    private readonly cluster: Cluster,
    private readonly scope: Scope,
    private readonly signal: AbortSignal,
    heapBytes = getHeapStatistics().heap_size_limit,
  ) {
    this.cached = new Budget(heapBytes / 8, (namespace) => (namespace ? heapBytes / 64 : Infinity));
    this.inCalls = new Budget(heapBytes / 4, () => heapBytes / 8);
  }

  /** Resolves once the first list is in, and that of `namespace`. It rejects if either fails, and can be asked again. */
  async get(watch: Watch, namespace = '', signal = this.signal): Promise<ScopedCache> {
    const { cluster, scope, cached: budget } = this;
    const resource = await cluster.resolve(watch);
    const query = { labels: requirementsOf(watch.selector), metadataOnly: watch.metadataOnly };
    const cache = cluster.caches.get({ resource, query, scope, trim, budget }).use(this.signal);
    await cache.listed(namespace, signal);
    return cache;
  }

  /** Calls `task` with whole copies of cached objects of one namespace, less any that turn out to be deleted. */
  async withCopies<T>(
    items: readonly (readonly [ScopedCache, KubeObject])[],
    signal: AbortSignal,
    task: (copies: KubeObject[]) => T | Promise<T>,
  ): Promise<T> {
    const { namespace = '' } = items[0]?.[1].metadata ?? {};
    let taken = 0;
    const take = (bytes: number): void => {
      if (!this.inCalls.take(namespace, bytes))
        throw new Error(
          'the watched objects are too large to hold in memory; delete some, or make them smaller',
        );
      taken += bytes;
    };
    try {
      take(items.reduce((sum, [cache, item]) => sum + cache.omittedBytes(item), 0));
      const copies: KubeObject[] = [];
      for (const [cache, item] of items) {
        const omitted = cache.omittedBytes(item);
        if (omitted === 0) {
          copies.push(structuredClone(item));
          continue;
        }
        // A list, since a watch needs no permission to get.
        const query = { namespace: namespace || undefined, name: item.metadata.name };
        for await (const live of cache.listLive(query, signal)) {
          if (live.metadata.uid !== item.metadata.uid) continue;
          take(sizeOf(live) - omitted);
          copies.push(live);
        }
      }
      return await task(copies);
    } finally {
      this.inCalls.take(namespace, -taken);
    }
  }
}
