import { sameItems } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { Cache, type CacheRequest } from './cache.js';
import type { Cluster } from './cluster.js';
import { ScopedCache, type NamespaceScope } from './scoped-cache.js';
import { selectorText } from './selector.js';

/** The registry of a cluster's caches. Equal requests share one cache, and so one watch. */
export class Caches {
  private readonly entries = new Map<unknown[], unknown>();

  constructor(private readonly cluster: Cluster) {}

  /**
   * Nothing is read until the cache's `use` is called. If it is shared, it may hold objects already. Requests are equal
   * only if they give the very same `trim`. A `scope` confines the cache to the managed namespaces.
   */
  get<T extends KubeObject>(request: CacheRequest<T> & { scope: NamespaceScope }): ScopedCache<T>;
  get<T extends KubeObject>(request: CacheRequest<T>): Cache<T>;
  get<T extends KubeObject>(request: CacheRequest<T> & { scope?: NamespaceScope }): Cache<T> {
    const { resource, query = {}, trim, scope, budget } = request;
    const { namespace, name, labels = [], metadataOnly = false } = query;
    const { apiVersion, kind } = resource;
    const key = [apiVersion, kind, namespace, name, selectorText(labels), metadataOnly, trim, scope, budget];
    for (const [other, cache] of this.entries) if (sameItems(key, other)) return cache as Cache<T>;

    const { cluster } = this;
    const ended = (): void => void this.entries.delete(key);
    const cache = scope
      ? new ScopedCache(cluster, request, ended, scope)
      : new Cache(cluster, request, ended);
    this.entries.set(key, cache);
    return cache;
  }
}
