import { setTimeout as delay } from 'node:timers/promises';

/** Resolves after `ms`, or at once when `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => {});
}

/** Doubles with each failure up to `maxMs`, with jitter so that replicas do not retry in step. */
export function backoff(failures: number, baseMs = 200, maxMs = 10_000): number {
  return Math.min(baseMs * 2 ** Math.max(failures - 1, 0), maxMs) * (0.5 + Math.random() / 2);
}

/** Runs `task` now and then after each pause, until `signal` aborts. It must not throw. */
export async function every(ms: number, signal: AbortSignal, task: () => unknown): Promise<void> {
  while (!signal.aborted) {
    await task();
    await sleep(ms, signal);
  }
}

/** Lets a second's worth of callers through at once, and spaces out those that follow. */
export function pacer(perSecond: number, signal: AbortSignal): () => Promise<void> {
  let due = -Infinity;
  return async () => {
    const now = performance.now();
    due = Math.max(due, now - 1000) + 1000 / perSecond;
    if (due > now) await sleep(due - now, signal);
  };
}

export class TimeoutError extends Error {
  override name = 'TimeoutError';
}

/** Gives up on `work` after `ms`, whether or not it can be stopped. */
export function within<T>(ms: number, work: Promise<T>, what = 'it'): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new TimeoutError(`${what} took longer than ${Math.round(ms)} ms`)),
      ms,
    );
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Runs `task` with a signal that aborts after `ms` or with `parent`, and stops waiting for it then. */
export async function withDeadline<T>(
  ms: number,
  parent: AbortSignal,
  task: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const child = new AbortController();
  const abort = (): void => child.abort(parent.reason);
  const timer = setTimeout(() => child.abort(new TimeoutError(`timed out after ${ms / 1000} s`)), ms);
  parent.addEventListener('abort', abort);
  try {
    return await Promise.race([
      task(child.signal),
      aborted(child.signal).then(() => Promise.reject(child.signal.reason)),
    ]);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener('abort', abort);
  }
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}
