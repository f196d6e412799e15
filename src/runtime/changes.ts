import { aborted, sleep, type Clock } from './clock.js';

/** Anything that says when it has changed. Listeners read the new state for themselves. */
export interface Changes {
  subscribe(listener: () => void, signal: AbortSignal): void;
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  let resolve!: Deferred<T>['resolve'];
  return { promise: new Promise((it) => (resolve = it)), resolve };
}

export class Notifier<News extends unknown[] = []> implements Changes {
  private readonly listeners = new Set<(...news: News) => void>();

  subscribe(listener: (...news: News) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.listeners.add(listener);
    signal.addEventListener('abort', () => this.listeners.delete(listener), { once: true });
  }

  notify(...news: News): void {
    for (const listener of this.listeners) listener(...news);
  }
}

/**
 * Runs `reconcile` now, after each change in `sources`, and when the milliseconds that it returned have passed
 * (Infinity for never). Runs do not overlap, and changes during one lead to one more. It must not throw.
 */
export async function reconcileOn(
  sources: readonly Changes[],
  clock: Clock,
  signal: AbortSignal,
  reconcile: () => number | Promise<number>,
): Promise<void> {
  let wake: (() => void) | undefined;
  for (const source of sources) source.subscribe(() => wake?.(), signal);
  signal.addEventListener('abort', () => wake?.(), { once: true });
  while (!signal.aborted) {
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const requeueAfterMs = await reconcile();
    const cancel = requeueAfterMs < Infinity ? clock.after(requeueAfterMs, () => wake?.()) : undefined;
    await woken;
    cancel?.();
  }
}

/** Resolves once `done` is true, now or after a change in `sources`, when `signal` aborts, or at the `limit`. */
export async function until(
  sources: readonly (Changes | undefined)[],
  done: () => boolean,
  signal: AbortSignal,
  limit?: { ms: number; clock: Clock },
): Promise<void> {
  if (done() || signal.aborted) return;
  const waiting = new AbortController();
  signal.addEventListener('abort', () => waiting.abort(), { signal: waiting.signal });
  for (const source of sources) source?.subscribe(() => done() && waiting.abort(), waiting.signal);
  await (limit ? sleep(limit.ms, waiting.signal, limit.clock) : aborted(waiting.signal));
  waiting.abort();
}

/** How long until the first of `times` that is still to come. */
export const untilNext = (times: Iterable<number>, now: number): number =>
  Math.min(...[...times].filter((time) => time > now)) - now;
