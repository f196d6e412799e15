import { setMaxListeners } from 'node:events';
import { Notifier } from '../runtime/changes.js';
import { aborted, sleep, type Clock } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { Cluster, Query } from './cluster.js';
import { NamespaceIndex, namespaceOfKey } from './namespace-index.js';
import { keyOf, type Resource } from './resources.js';
import type { Trim } from './trim.js';

/** A healthy watch is heard from more often than this. */
export const STALE_AFTER_MS = 25_000;

/** An arrival has no `before`, and a removal no `after`. */
export type Listener<T> = (before: T | undefined, after: T | undefined) => void;

export const sameVersion = (
  known: Pick<KubeObject, 'metadata'> | undefined,
  { metadata }: KubeObject,
): boolean =>
  known !== undefined &&
  known.metadata.uid === metadata.uid &&
  known.metadata.resourceVersion === metadata.resourceVersion;

export interface CacheSource<T extends KubeObject> {
  cluster: Cluster;
  resource: Resource;
  query: Query;
  trim: Trim<T>;
  /** Told when the last user has gone. */
  ended(): void;
}

/** The objects that a watch has seen, and whether they can be trusted. Get one from `cluster.caches`. */
export class Cache<T extends KubeObject = KubeObject> {
  /** Resolves when the first list is in. */
  readonly synced: Promise<void>;
  hasSynced = false;
  /** Why the watch is down, while it is. */
  problem: string | undefined;
  /** Tells when a list is in, and when `problem` changes. */
  readonly health = new Notifier();
  protected readonly items: NamespaceIndex<T>;
  protected readonly clock: Clock;
  private readonly changes = new Notifier<Parameters<Listener<T>>>();
  private heardAt: number;
  private markSynced!: () => void;
  private watch: { users: Set<AbortSignal>; stop: AbortController } | undefined;

  constructor(
    protected readonly source: CacheSource<T>,
    namespaceOf = namespaceOfKey,
  ) {
    this.items = new NamespaceIndex(namespaceOf);
    this.clock = source.cluster.clock;
    this.heardAt = this.clock.monotonic();
    this.synced = new Promise((resolve) => (this.markSynced = resolve));
  }

  /** Keeps the cache current until `signal` aborts. The watch begins with its first user, and ends with its last. */
  use(signal: AbortSignal): this {
    if (signal.aborted || this.watch?.users.has(signal)) return this;
    const { users, stop } = (this.watch ??= { users: new Set(), stop: new AbortController() });
    const leave = (): void => {
      users.delete(signal);
      if (users.size > 0) return;
      this.watch = undefined;
      this.source.ended();
      stop.abort();
    };
    signal.addEventListener('abort', leave, { once: true });
    setMaxListeners(0, stop.signal);
    if (users.add(signal).size === 1) this.start(stop.signal);
    return this;
  }

  /** Resolves once the first list is in or has failed, or after `patienceMs`. */
  answered(signal: AbortSignal, patienceMs = 5000): Promise<void> {
    return this.until(() => this.hasSynced || this.problem !== undefined, signal, patienceMs);
  }

  get ageMs(): number {
    return this.clock.monotonic() - this.heardAt;
  }

  get stale(): boolean {
    return !this.hasSynced || this.problem !== undefined || this.ageMs > STALE_AFTER_MS;
  }

  get(key: string): T | undefined {
    return this.items.get(key);
  }

  in(namespace: string): T[] {
    return this.items.in(namespace);
  }

  hasAnyIn(namespace: string): boolean {
    return this.items.hasAnyIn(namespace);
  }

  values(): IterableIterator<T> {
    return this.items.values();
  }

  subscribe(listener: Listener<T>, signal: AbortSignal): void {
    this.changes.subscribe(listener, signal);
  }

  trim(object: KubeObject): T {
    return this.source.trim(object);
  }

  put(item: T): void {
    const key = keyOf(item.metadata);
    // The same name with another uid is another object: one left, and one arrived.
    const known = this.items.get(key);
    if (known && known.metadata.uid !== item.metadata.uid) this.remove(key);
    const before = this.items.get(key);
    if (sameVersion(before, item)) return;
    this.items.set(key, item);
    this.changes.notify(before, item);
  }

  remove(key: string): void {
    const before = this.items.get(key);
    if (!before) return;
    this.items.delete(key);
    this.changes.notify(before, undefined);
  }

  /** Takes a whole list, and reports what changed since the last. */
  replace(items: readonly T[]): void {
    const listed = new Set(items.map((item) => keyOf(item.metadata)));
    for (const key of this.keys()) if (!listed.has(key)) this.remove(key);
    for (const item of items) this.put(item);
    this.heard();
    this.hasSynced = true;
    this.markSynced();
    this.health.notify();
  }

  heard(): void {
    this.heardAt = this.clock.monotonic();
  }

  caughtUp(): void {
    this.heard();
    this.setProblem(undefined);
  }

  setProblem(problem: string | undefined): void {
    if (problem === this.problem) return;
    this.problem = problem;
    this.health.notify();
  }

  protected keys(): string[] {
    return Array.from(this.values(), (item) => keyOf(item.metadata));
  }

  protected start(signal: AbortSignal): void {
    const { cluster, resource, query } = this.source;
    cluster.watch(resource, query, this, signal);
  }

  /** Resolves when `health` makes `done` true, when `signal` aborts, or after `mostMs`. */
  protected async until(done: () => boolean, signal: AbortSignal, mostMs = Infinity): Promise<void> {
    if (done() || signal.aborted) return;
    const waiting = new AbortController();
    signal.addEventListener('abort', () => waiting.abort(), { signal: waiting.signal });
    this.health.subscribe(() => done() && waiting.abort(), waiting.signal);
    await (mostMs < Infinity ? sleep(mostMs, waiting.signal, this.clock) : aborted(waiting.signal));
  }
}
