import { performance } from 'node:perf_hooks';
import { Notifier } from '../runtime/changes.js';
import type { KubeObject } from '../runtime/object.js';
import { keyOf } from './resources.js';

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

/** The objects that a watch has seen, and whether they can be trusted. */
export class Cache<T extends KubeObject = KubeObject> {
  /** Resolves when the first list is in. */
  readonly synced: Promise<void>;
  hasSynced = false;
  /** Why the watch is down, while it is. */
  problem: string | undefined;
  /** Tells when a list is in, and when `problem` changes. */
  readonly health = new Notifier();
  private readonly items = new Map<string, T>();
  private readonly changes = new Notifier<Parameters<Listener<T>>>();
  private heardAt = performance.now();
  private markSynced!: () => void;

  constructor(readonly trim: (object: KubeObject) => T = (object) => object as T) {
    this.synced = new Promise((resolve) => (this.markSynced = resolve));
  }

  get ageMs(): number {
    return performance.now() - this.heardAt;
  }

  get stale(): boolean {
    return !this.hasSynced || this.problem !== undefined || this.ageMs > STALE_AFTER_MS;
  }

  get(key: string): T | undefined {
    return this.items.get(key);
  }

  values(): IterableIterator<T> {
    return this.items.values();
  }

  subscribe(listener: Listener<T>, signal: AbortSignal): void {
    this.changes.subscribe(listener, signal);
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
    for (const key of this.items.keys()) if (!listed.has(key)) this.remove(key);
    for (const item of items) this.put(item);
    this.heard();
    this.hasSynced = true;
    this.markSynced();
    this.health.notify();
  }

  heard(): void {
    this.heardAt = performance.now();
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
}
