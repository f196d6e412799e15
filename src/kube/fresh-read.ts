import { afterWaiting, TimeoutError } from '../runtime/clock.js';

/** The callers who still wait for one read. */
type Batch<T, Subject> = Set<{
  subject: Subject;
  resolve(value: T): void;
  reject(error: unknown): void;
  cancel(): void;
}>;

export interface Limits {
  budgetMs: number;
  concurrency: number;
}

/**
 * A read already in flight may predate the caller's own write, so callers share the next one.
 * That starts when the last has ended or has run for a quarter of the budget, so that one slow read fails no other.
 */
export function sharedFreshRead<T, Subject = string>(
  read: (subject: Subject) => Promise<T>,
  { budgetMs, concurrency }: Limits,
  keyOf: (subject: Subject) => string = String,
): (subject: Subject) => Promise<T> {
  const waiting = new Map<string, Batch<T, Subject>>();
  const justRead = new Map<string, Batch<T, Subject>>();
  let inFlight = 0;
  let due = false;

  /** Requests that arrived in the same turn of the event loop get to share a read. */
  function startSoon(): void {
    if (due || waiting.size === 0) return;
    due = true;
    process.nextTick(() => {
      due = false;
      for (const [key, batch] of waiting) {
        if (inFlight >= concurrency) return;
        if (justRead.has(key)) continue;
        waiting.delete(key);
        const [first] = batch;
        if (first) void start(key, first.subject, batch);
      }
    });
  }

  async function start(key: string, subject: Subject, batch: Batch<T, Subject>): Promise<void> {
    const makeWay = (): void => {
      if (justRead.get(key) === batch) justRead.delete(key);
      if (waiting.size > 0) setImmediate(startSoon);
    };
    const patience = setTimeout(makeWay, budgetMs / 4);
    inFlight++;
    justRead.set(key, batch);
    try {
      const value = await read(subject);
      for (const caller of batch) caller.resolve(value);
    } catch (error) {
      for (const caller of batch) caller.reject(error);
    }
    for (const caller of batch) caller.cancel();
    clearTimeout(patience);
    inFlight--;
    makeWay();
  }

  return (subject) =>
    new Promise((resolve, reject) => {
      const key = keyOf(subject);
      const batch = waiting.get(key) ?? new Set();
      waiting.set(key, batch);
      const cancel = afterWaiting(budgetMs, () => {
        batch.delete(caller);
        reject(new TimeoutError(`reading the API server took longer than ${budgetMs} ms`));
      });
      const caller = { subject, resolve, reject, cancel };
      batch.add(caller);
      startSoon();
    });
}
