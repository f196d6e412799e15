export const DAY_MS = 86_400_000;

/** Time, as passed to whatever must be testable without waiting. */
export interface Clock {
  /** Milliseconds since 1970. It can jump, so it is for dates only. */
  now(): number;
  /** Milliseconds that only go forward, for durations. */
  monotonic(): number;
  /** Calls back once. The function returned cancels that. */
  after(ms: number, callback: () => void): () => void;
  /** From 0 to 1, to spread out timers so that replicas do not act in step. */
  jitter(): number;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.max(Math.ceil(ms), 0));
    return () => clearTimeout(timer);
  },
  jitter: () => Math.random(),
};

/** Resolves after `ms`, or at once when `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal, clock: Clock = systemClock): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const cancel = clock.after(ms, wake);
    signal?.addEventListener('abort', wake);
    function wake(): void {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    }
  });
}

/** Doubles with each failure up to `maxMs`, with jitter. */
export function backoff(failures: number, baseMs: number, maxMs: number, clock: Clock): number {
  return Math.min(baseMs * 2 ** Math.max(failures - 1, 0), maxMs) * (0.5 + clock.jitter() / 2);
}

/** Runs `task` now and then after each pause, until `signal` aborts. It must not throw. */
export async function every(
  ms: number,
  signal: AbortSignal,
  task: () => unknown,
  clock: Clock = systemClock,
): Promise<void> {
  while (!signal.aborted) {
    await task();
    await sleep(ms, signal, clock);
  }
}

/** Spaces callers out. With `burst`, a second's worth of them may pass at once. */
export function pacer(
  perSecond: number,
  clock: Clock,
  signal: AbortSignal,
): (burst: boolean) => Promise<void> {
  const gapMs = 1000 / perSecond;
  let due = -Infinity;
  return async (burst) => {
    const now = clock.monotonic();
    due = Math.max(due, now - (burst ? 1000 : gapMs)) + gapMs;
    if (due > now) await sleep(due - now, signal, clock);
  };
}

const WAITING_STEPS = 10;

/**
 * A timeout for another process's answer, which may have arrived while this one was busy. It counts in steps, and a
 * step that comes late counts as one. The function returned cancels it.
 */
export function afterWaiting(ms: number, callback: () => void): () => void {
  let left = WAITING_STEPS;
  const timer = setInterval(() => {
    if (--left > 0) return;
    clearInterval(timer);
    callback();
  }, ms / WAITING_STEPS);
  return () => clearInterval(timer);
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
