import { setMaxListeners } from 'node:events';
import { deferred, Notifier } from '../runtime/changes.js';
import { aborted, sleep, type Clock } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import { sizeOf } from '../runtime/size.js';
import type { Budget } from './budget.js';
import type { Cluster, Query } from './cluster.js';
import { NamespaceIndex, namespaceOfKey } from './namespace-index.js';
import { keyOf, type Resource } from './resources.js';
import { identityOnly, type Trim } from './trim.js';

export interface WatchLimits {
  /** Bookmarks are too rare to reveal a dead connection, so each watch is short and must end on time. */
  seconds: number;
  /** How late it may end. */
  lateMs: number;
  /** A healthy watch is heard from more often than this. */
  staleAfterMs: number;
}

export const STALE_AFTER_MS = 25_000;
export const WATCH_LIMITS: WatchLimits = { seconds: 15, lateMs: 5000, staleAfterMs: STALE_AFTER_MS };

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
  budget: Budget | undefined;
  limits: WatchLimits;
  /** Told when the last user has gone. */
  ended(): void;
}

/** The objects that a watch has seen, and whether they can be trusted. Get one from `cluster.caches`. */
export class Cache<T extends KubeObject = KubeObject> {
  private readonly firstList = deferred();
  /** Resolves when the first list is in. */
  readonly synced = this.firstList.promise;
  hasSynced = false;
  /** Why the watch is down, while it is. */
  problem: string | undefined;
  /** Tells when a list is in, and when `problem` changes. */
  readonly health = new Notifier();
  protected readonly items: NamespaceIndex<T>;
  protected readonly clock: Clock;
  private readonly changes = new Notifier<Parameters<Listener<T>>>();
  private heardAt: number;
  /** By key, what the budget has been charged. A list is trimmed whole before any of it is put. */
  private readonly charges = new Map<string, number>();
  private readonly omitted = new WeakMap<T, number>();
  private watch: { users: Set<AbortSignal>; stop: AbortController } | undefined;

  constructor(
    protected readonly source: CacheSource<T>,
    namespaceOf = namespaceOfKey,
  ) {
    this.items = new NamespaceIndex(namespaceOf);
    this.clock = source.cluster.clock;
    this.heardAt = this.clock.monotonic();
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

  /** Resolves once the first list is in or has failed, or after five seconds. */
  answered(signal: AbortSignal): Promise<void> {
    return this.until(() => this.hasSynced || this.problem !== undefined, signal, 5000);
  }

  get ageMs(): number {
    return this.clock.monotonic() - this.heardAt;
  }

  get stale(): boolean {
    return !this.hasSynced || this.problem !== undefined || this.ageMs > this.source.limits.staleAfterMs;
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

  /** 0, unless the budget had no room for this item's content. It then has only its identity. */
  omittedBytes(item: T): number {
    return this.omitted.get(item) ?? 0;
  }

  trim(object: KubeObject): T {
    if (!this.source.budget) return this.source.trim(object);
    const key = keyOf(object.metadata);
    const known = this.get(key);
    if (known && sameVersion(known, object)) return known;
    const [item, identity] = [this.source.trim(object), identityOnly(object) as T];
    const bytes = Math.max(sizeOf(item) - sizeOf(identity), 0);
    this.release(key);
    if (this.source.budget.take(this.items.namespaceOf(key), bytes)) {
      if (bytes > 0) this.charges.set(key, bytes);
      return item;
    }
    this.omitted.set(identity, bytes);
    return identity;
  }

  put(item: T): void {
    const key = keyOf(item.metadata);
    // The same name with another uid is another object: one left, and one arrived.
    const known = this.items.get(key);
    if (known && known.metadata.uid !== item.metadata.uid) this.drop(key);
    const before = this.items.get(key);
    if (sameVersion(before, item)) return;
    this.items.set(key, item);
    this.changes.notify(before, item);
  }

  remove(key: string): void {
    this.release(key);
    this.drop(key);
  }

  /** Takes a whole list, and reports what changed since the last. */
  replace(items: readonly T[]): void {
    const listed = new Set(items.map((item) => keyOf(item.metadata)));
    for (const key of this.keys()) if (!listed.has(key)) this.remove(key);
    for (const item of items) this.put(item);
    this.heard();
    this.hasSynced = true;
    this.firstList.resolve();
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
    // A list that failed halfway leaves charges for objects that were never put.
    return [...Array.from(this.values(), (item) => keyOf(item.metadata)), ...this.charges.keys()];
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

  private drop(key: string): void {
    const before = this.items.get(key);
    this.items.delete(key);
    if (before) this.changes.notify(before, undefined);
  }

  private release(key: string): void {
    this.source.budget?.take(this.items.namespaceOf(key), -(this.charges.get(key) ?? 0));
    this.charges.delete(key);
  }
}
