import type { Cache } from '../../src/kube/cache.js';
import { Caches } from '../../src/kube/caches.js';
import type { Cluster } from '../../src/kube/cluster.js';
import { ApiError } from '../../src/kube/http.js';
import type { Leadership } from '../../src/kube/lease.js';
import { Notifier } from '../../src/runtime/changes.js';
import { systemClock } from '../../src/runtime/clock.js';
import type { KubeObject } from '../../src/runtime/object.js';

/**
 * One object with conditional writes, for testing what a caller does and when. It makes no claim to behave as
 * Kubernetes does: test/cluster/ covers that.
 */
export class OneObject {
  object: KubeObject | undefined;
  readonly clock = systemClock;
  private version = 0;
  private readonly watchers: Cache[] = [];

  /** Several replicas may share this object, and each has caches of its own. */
  get caches(): Caches {
    return new Caches(this as unknown as Cluster);
  }

  set(object: KubeObject | undefined): void {
    const metadata = { ...object?.metadata, resourceVersion: `${++this.version}` };
    this.object = object && { ...object, metadata };
    for (const cache of this.watchers) cache.replace(this.object ? [this.object] : []);
  }

  get = async (): Promise<KubeObject | undefined> => this.object;

  create = async (_: unknown, object: KubeObject): Promise<KubeObject> => {
    if (this.object) throw new ApiError(409, 'already exists', 0);
    this.set(object);
    return object;
  };

  merge = async (_: unknown, __: unknown, body: object): Promise<KubeObject> => {
    const [old, patch] = [this.object, body as KubeObject];
    if (!old) throw new ApiError(404, 'not found', 0);
    if (patch.metadata.resourceVersion !== old.metadata.resourceVersion)
      throw new ApiError(409, 'conflict', 0);
    const merged = { ...old, ...patch, metadata: { ...old.metadata, ...patch.metadata } };
    this.set({ ...merged, spec: { ...(old.spec as object), ...(patch.spec as object) } });
    return merged;
  };

  watch = (cache: Cache): void => {
    this.watchers.push(cache);
    cache.replace(this.object ? [this.object] : []);
  };
}

export class FakeLeadership implements Leadership {
  readonly changes = new Notifier();
  private current: AbortController | undefined;

  get signal(): AbortSignal | undefined {
    return this.current?.signal;
  }

  set(leading: boolean): this {
    this.current?.abort();
    this.current = leading ? new AbortController() : undefined;
    this.changes.notify();
    return this;
  }
}
