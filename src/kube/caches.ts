import type { KubeObject } from '../runtime/object.js';
import type { Budget } from './budget.js';
import { Cache, WATCH_LIMITS } from './cache.js';
import type { Cluster, Query } from './cluster.js';
import type { Resource } from './resources.js';
import { ScopedCache, type NamespaceScope } from './scoped-cache.js';
import { selectorText } from './selector.js';
import { withoutManagedFields, type Trim } from './trim.js';

export interface CacheRequest<T extends KubeObject> {
  resource: Resource;
  query?: Query;
  /** Default: all but managedFields. Requests are equal only if they give the very same function. */
  trim?: Trim<T>;
  /** Confines the cache to the managed namespaces. */
  scope?: NamespaceScope;
  /** Where it has no room, an object is cached as its identity alone, whatever `T` says. See `omittedBytes`. */
  budget?: Budget;
}

/** The registry of a cluster's caches. Equal requests share one cache, and so one watch. */
export class Caches {
  private readonly entries = new Map<unknown[], unknown>();

  constructor(
    private readonly cluster: Cluster,
    private readonly limits = WATCH_LIMITS,
  ) {}

  /** Nothing is read until the cache's `use` is called. If it is shared, it may hold objects already. */
  get<T extends KubeObject = KubeObject>(
    request: CacheRequest<T> & { scope: NamespaceScope },
  ): ScopedCache<T>;
  get<T extends KubeObject = KubeObject>(request: CacheRequest<T>): Cache<T>;
  get<T extends KubeObject>(request: CacheRequest<T>): Cache<T> {
    const { resource, query = {}, trim = withoutManagedFields as Trim<T>, scope, budget } = request;
    const { namespace, name, labels = [], metadataOnly = false } = query;
    const { apiVersion, kind } = resource;
    const key = [apiVersion, kind, namespace, name, selectorText(labels), metadataOnly, trim, scope, budget];
    for (const [other, cache] of this.entries)
      if (other.every((part, index) => part === key[index])) return cache as Cache<T>;

    const { cluster, limits } = this;
    const ended = (): void => void this.entries.delete(key);
    const source = { cluster, resource, query, trim, budget, limits, ended };
    const cache = scope ? new ScopedCache(source, scope) : new Cache(source);
    this.entries.set(key, cache);
    return cache;
  }
}
