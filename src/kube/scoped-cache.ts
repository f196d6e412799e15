import { until } from '../runtime/changes.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { WorkQueue } from '../runtime/queue.js';
import { Cache, sameVersion, type CacheRequest } from './cache.js';
import type { Cluster, Query } from './cluster.js';
import { NamespaceIndex, namespaceOfKey } from './namespace-index.js';
import { isNamespace, keyOf } from './resources.js';
import { identityOnly } from './trim.js';

/** What a cache needs to know of the scope. */
export interface NamespaceScope {
  readonly cache: Pick<Cache, 'synced' | 'subscribe'>;
  moved(before: KubeObject | undefined, after: KubeObject | undefined): boolean;
  seemsManaged(name: string): boolean;
}

/** All that is remembered of an object outside the scope. */
class Placeholder {
  readonly metadata: KubeObject['metadata'];
  constructor(object: KubeObject) {
    this.metadata = identityOnly(object).metadata;
  }
}

/**
 * One watch across the cluster, as if unmanaged namespaces did not exist. A namespace's objects are listed when it
 * enters the scope, and are removed when it leaves. Cluster-scoped objects are always kept.
 */
export class ScopedCache<T extends KubeObject = KubeObject> extends Cache<T> {
  /** Knowing their versions lets a namespace's list be merged with the watch, whichever of the two is ahead. */
  private readonly placeholders = new NamespaceIndex<Placeholder>(this.namespaceOf);
  private readonly failures = new Map<string, string>();
  /** The namespaces that have entered, and are still to be listed. */
  private entering: WorkQueue | undefined;

  constructor(
    cluster: Cluster,
    request: CacheRequest<T>,
    ended: () => void,
    private readonly scope: NamespaceScope,
  ) {
    // A Namespace enters and leaves like the objects in it.
    super(cluster, request, ended, isNamespace(request.resource) ? (key) => key : namespaceOfKey);
  }

  /** Whether `in` and `get` give every object of this namespace, as far as the watch can tell. */
  holds(namespace: string): boolean {
    return this.hasSynced && this.admits(namespace) && !this.placeholders.hasAnyIn(namespace);
  }

  /** Whether any namespace in scope is still to be listed. */
  get incomplete(): boolean {
    return this.placeholders.namespaces().some((namespace) => this.admits(namespace));
  }

  /** Why the objects of a namespace that has entered could not be listed. `health` tells when this or `holds` changes. */
  problemIn(namespace: string): string | undefined {
    return this.failures.get(namespace) ?? this.problem;
  }

  /** Resolves once the first list is in, and that of `namespace` if it is managed. Rejects if either fails. */
  async listed(namespace: string, signal: AbortSignal): Promise<void> {
    const isIn = (): boolean => this.hasSynced && !this.awaits(namespace);
    await until([this.health], () => isIn() || this.problemIn(namespace) !== undefined, signal);
    signal.throwIfAborted();
    if (!isIn()) throw new Error(this.problemIn(namespace) ?? `namespace "${namespace}" is not listed yet`);
  }

  /** Asks the API server for a part of what the cache selects. */
  listLive(part: Pick<Query, 'namespace' | 'name'>, signal: AbortSignal): AsyncIterable<KubeObject> {
    return this.cluster.list(this.request.resource, { ...this.request.query, ...part }, { signal });
  }

  override trim(object: KubeObject): T {
    const admitted = this.admits(this.namespaceOf(keyOf(object.metadata)));
    return admitted ? super.trim(object) : (new Placeholder(object) as T);
  }

  override put(item: T): void {
    const key = keyOf(item.metadata);
    const namespace = this.namespaceOf(key);
    if (!this.admits(namespace)) {
      this.remove(key);
      this.placeholders.set(key, new Placeholder(item));
    } else if (item instanceof Placeholder) {
      // The namespace entered while the list was being read.
      this.placeholders.set(key, item);
      this.entering?.add(namespace);
    } else this.dropPlaceholder(key, () => super.put(item));
  }

  override remove(key: string): void {
    this.dropPlaceholder(key, () => super.remove(key));
  }

  protected override keys(): string[] {
    return [...super.keys(), ...Array.from(this.placeholders.values(), (it) => keyOf(it.metadata))];
  }

  protected override start(signal: AbortSignal): void {
    const { scope } = this;
    this.entering = new WorkQueue((namespace) => this.listEntered(namespace, signal), {
      concurrency: 4,
      backoffMs: { first: 1000, most: 2000 },
      clock: this.cluster.clock,
      signal,
      onError: (namespace, error) => {
        this.failures.set(namespace, messageOf(error));
        this.health.notify();
      },
    });
    scope.cache.subscribe((before, after) => {
      if (scope.moved(before, after)) this.follow((after ?? before)?.metadata.name ?? '');
    }, signal);
    void scope.cache.synced.then(() => signal.aborted || super.start(signal));
  }

  private admits(namespace: string): boolean {
    return namespace === '' || this.scope.seemsManaged(namespace);
  }

  private awaits(namespace: string): boolean {
    return this.admits(namespace) && this.placeholders.hasAnyIn(namespace);
  }

  private dropPlaceholder(key: string, change: () => void): void {
    const namespace = this.namespaceOf(key);
    const awaited = this.awaits(namespace);
    this.placeholders.delete(key);
    change();
    if (awaited && this.holds(namespace)) this.health.notify();
  }

  private follow(namespace: string): void {
    if (this.awaits(namespace)) this.entering?.add(namespace);
    if (this.admits(namespace)) return;
    for (const item of this.in(namespace)) this.put(item);
    if (this.placeholders.hasAnyIn(namespace)) this.health.notify();
  }

  private async listEntered(namespace: string, signal: AbortSignal): Promise<void> {
    this.failures.delete(namespace);
    if (!this.awaits(namespace)) return;
    const part = isNamespace(this.request.resource) ? { name: namespace } : { namespace };
    for await (const object of this.listLive(part, signal)) {
      // Any other version is one that the watch has delivered, or is about to.
      if (sameVersion(this.placeholders.get(keyOf(object.metadata)), object)) this.put(this.trim(object));
    }
  }
}
