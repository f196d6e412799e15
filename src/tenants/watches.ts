import { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { requirementsOf, selectorText } from '../kube/selector.js';
import { sleep } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { Watch } from './api.js';

/** One kind across the cluster, indexed by namespace. */
export class Watched {
  readonly cache = new Cache();
  private readonly byNamespace = new Map<string | undefined, Set<KubeObject>>();

  constructor(signal: AbortSignal) {
    this.cache.subscribe((before, after) => {
      const namespace = (after ?? before)?.metadata.namespace;
      const objects = this.byNamespace.get(namespace) ?? new Set();
      if (before) objects.delete(before);
      if (after) objects.add(after);
      if (objects.size > 0) this.byNamespace.set(namespace, objects);
      else this.byNamespace.delete(namespace);
    }, signal);
  }

  in(namespace: string): KubeObject[] {
    return [...(this.byNamespace.get(namespace) ?? [])];
  }
}

/** The leader's watches: one for each kind and selector, however many tenants there are. */
export class Watches {
  private readonly open = new Map<string, Watched>();

  constructor(
    private readonly cluster: Cluster,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves once the first list is in. Until then it rejects with the cause, and can be asked again. */
  async get(watch: Watch): Promise<Watched> {
    const resource = await this.cluster.resolve(watch);
    const query = { labels: requirementsOf(watch.selector), metadataOnly: watch.metadataOnly ?? false };
    const key = `${watch.apiVersion} ${watch.kind} ${selectorText(query.labels)} ${query.metadataOnly}`;
    let watched = this.open.get(key);
    if (!watched) {
      this.open.set(key, (watched = new Watched(this.signal)));
      this.cluster.watch(resource, query, watched.cache, this.signal);
    }
    while (!watched.cache.hasSynced) {
      this.signal.throwIfAborted();
      if (watched.cache.problem) throw new Error(watched.cache.problem);
      await sleep(50, this.signal);
    }
    return watched;
  }
}
