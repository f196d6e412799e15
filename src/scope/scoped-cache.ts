import { Cache, sameVersion } from '../kube/cache.js';
import type { Cluster, Query } from '../kube/cluster.js';
import { isNamespace, keyOf, type Resource } from '../kube/resources.js';
import { backoff, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from './scope.js';

const PICK_UPS_AT_ONCE = 4;

/** All that is remembered of an object outside the scope. */
class Stub {
  readonly metadata: KubeObject['metadata'];
  constructor({ metadata: { namespace, name, uid, resourceVersion } }: KubeObject) {
    this.metadata = { namespace, name, uid, resourceVersion };
  }
}

/** Objects by namespace, and then by key. */
class Shelves<T> extends Map<string, Map<string, T>> {
  place(namespace: string, key: string, item: T): void {
    this.set(namespace, (this.get(namespace) ?? new Map<string, T>()).set(key, item));
  }

  take(namespace: string, key: string): void {
    const shelf = this.get(namespace);
    if (shelf?.delete(key) && shelf.size === 0) this.delete(namespace);
  }
}

/**
 * One watch across the cluster, as if unmanaged namespaces did not exist. A namespace's objects arrive when it
 * enters the scope, and are removed when it leaves. Cluster-scoped objects are always kept.
 * A tenant in scope can still store much, so `trim` should keep only what is read.
 */
export class ScopedCache<T extends KubeObject = KubeObject> extends Cache<T> {
  private readonly held = new Shelves<T>();
  /** Knowing their versions lets a namespace's list be merged with the watch, whichever of the two is ahead. */
  private readonly stubs = new Shelves<Stub>();
  private readonly due = new Set<string>();
  private readonly failures = new Map<string, string>();
  private pickingUp = 0;
  private readonly homeOf: (key: string) => string;

  /** Starts watching, and stops when `signal` aborts. */
  constructor(
    private readonly source: { cluster: Cluster; scope: Scope; resource: Resource; query?: Query },
    private readonly signal: AbortSignal,
    trim: (object: KubeObject) => T = (object) => object as T,
  ) {
    super((object) =>
      this.admits(this.homeOf(keyOf(object.metadata))) ? trim(object) : (new Stub(object) as T),
    );
    const { cluster, scope, resource, query = {} } = source;
    this.homeOf = (key) => (isNamespace(resource) ? key : key.slice(0, Math.max(key.indexOf('/'), 0)));
    scope.cache.subscribe((before, after) => {
      if (scope.includes(before) !== scope.includes(after))
        this.follow((after ?? before)?.metadata.name ?? '');
    }, signal);
    void scope.cache.synced.then(() => signal.aborted || cluster.watch(resource, query, this, signal));
  }

  in(namespace: string): T[] {
    return [...(this.held.get(namespace)?.values() ?? [])];
  }

  /** Whether `in` and `get` are the whole story of this namespace, as far as the watch can tell. */
  holds(namespace: string): boolean {
    return this.hasSynced && this.admits(namespace) && !this.stubs.has(namespace);
  }

  /** Whether any namespace in scope is still to be listed. */
  get incomplete(): boolean {
    return [...this.stubs.keys()].some((home) => this.admits(home));
  }

  /** Why the objects of a namespace that has entered could not be listed. `health` tells when this or `holds` changes. */
  problemIn(namespace: string): string | undefined {
    return this.failures.get(namespace) ?? this.problem;
  }

  override put(item: T): void {
    const key = keyOf(item.metadata);
    const home = this.homeOf(key);
    if (!this.admits(home)) {
      this.remove(key);
      this.stubs.place(home, key, new Stub(item));
    } else if (item instanceof Stub) {
      // The namespace entered while the list was being read.
      this.stubs.place(home, key, item);
      this.follow(home);
    } else {
      if (this.get(key)?.metadata.uid !== item.metadata.uid) this.forget(home, key);
      if (!sameVersion(this.get(key), item)) this.held.place(home, key, item);
      this.dropStub(home, key, () => super.put(item));
    }
  }

  override remove(key: string): void {
    const home = this.homeOf(key);
    this.dropStub(home, key, () => this.forget(home, key));
  }

  override replace(items: readonly T[]): void {
    const listed = new Set(items.map((item) => keyOf(item.metadata)));
    for (const shelf of this.stubs.values())
      for (const key of shelf.keys()) if (!listed.has(key)) this.remove(key);
    super.replace(items);
  }

  private admits(home: string): boolean {
    return home === '' || this.source.scope.seemsManaged(home);
  }

  private forget(home: string, key: string): void {
    this.held.take(home, key);
    super.remove(key);
  }

  private dropStub(home: string, key: string, change: () => void): void {
    const awaited = this.stubs.has(home);
    this.stubs.take(home, key);
    change();
    if (awaited && this.holds(home)) this.health.notify();
  }

  private follow(home: string): void {
    if (!this.admits(home)) {
      for (const item of this.in(home)) this.put(item);
    } else if (this.stubs.has(home)) {
      this.due.add(home);
      if (this.pickingUp < PICK_UPS_AT_ONCE) void this.pickUpDue();
    }
  }

  private async pickUpDue(): Promise<void> {
    this.pickingUp++;
    // The rest of a list's stubs are put in the same turn.
    await Promise.resolve();
    for (const home of this.due) {
      this.due.delete(home);
      this.failures.delete(home);
      if (this.signal.aborted || !this.admits(home) || !this.stubs.has(home)) continue;
      await this.pickUp(home).catch((error: unknown) => {
        this.failures.set(home, messageOf(error));
        this.health.notify();
        void sleep(backoff(4), this.signal).then(() => {
          this.failures.delete(home);
          this.follow(home);
        });
      });
    }
    this.pickingUp--;
  }

  private async pickUp(home: string): Promise<void> {
    const { cluster, resource, query } = this.source;
    const narrowed = isNamespace(resource) ? { ...query, name: home } : { ...query, namespace: home };
    for await (const object of cluster.list(resource, narrowed, { signal: this.signal })) {
      // Any other version is one that the watch has delivered, or is about to.
      if (sameVersion(this.stubs.get(home)?.get(keyOf(object.metadata)), object)) this.put(this.trim(object));
    }
  }
}
