import type { KubeObject } from '../runtime/object.js';
import { Cache } from './cache.js';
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
}

/** The registry of a cluster's caches. Equal requests share one cache, and so one watch. */
export class Caches {
  private readonly entries = new Set<{ key: string; trim: unknown; scope: unknown; cache: unknown }>();

  constructor(private readonly cluster: Cluster) {}

  /** Nothing is read until the cache's `use` is called. If it is shared, it may hold objects already. */
  get<T extends KubeObject = KubeObject>(
    request: CacheRequest<T> & { scope: NamespaceScope },
  ): ScopedCache<T>;
  get<T extends KubeObject = KubeObject>(request: CacheRequest<T>): Cache<T>;
  get<T extends KubeObject>(request: CacheRequest<T>): Cache<T> {
    const { resource, query = {}, trim = withoutManagedFields as Trim<T>, scope } = request;
    const { namespace, name, labels = [], metadataOnly = false } = query;
    const key = [
      resource.apiVersion,
      resource.kind,
      namespace,
      name,
      selectorText(labels),
      metadataOnly,
    ].join(' ');
    for (const entry of this.entries)
      if (entry.key === key && entry.trim === trim && entry.scope === scope) return entry.cache as Cache<T>;

    const source = { cluster: this.cluster, resource, query, trim, ended: () => this.entries.delete(entry) };
    const cache: Cache<T> = scope ? new ScopedCache(source, scope) : new Cache(source);
    const entry = { key, trim, scope, cache };
    this.entries.add(entry);
    return cache;
  }
}
