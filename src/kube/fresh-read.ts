import { within } from './time.js';

interface Batch<T> {
  result: Promise<T>;
  start(): void;
  /** When its last caller stops waiting. */
  deadline: number;
}

export interface Limits {
  budgetMs: number;
  concurrency: number;
}

/** A read already in flight may predate the caller's own write, so callers share the next one. */
export function sharedFreshRead<T>(
  read: (key: string) => Promise<T>,
  { budgetMs, concurrency }: Limits,
): (key: string) => Promise<T> {
  const waiting = new Map<string, Batch<T>>();
  const inFlight = new Set<string>();

  function startWaiting(): void {
    for (const [key, batch] of waiting) {
      if (inFlight.size >= concurrency) return;
      if (inFlight.has(key)) continue;
      waiting.delete(key);
      if (batch.deadline < performance.now()) continue;
      inFlight.add(key);
      batch.start();
    }
  }

  function enqueue(key: string): Batch<T> {
    let start!: () => void;
    const result = new Promise<void>((resolve) => (start = resolve))
      .then(() => read(key))
      .finally(() => {
        inFlight.delete(key);
        setImmediate(startWaiting);
      });
    const batch = { result, start, deadline: 0 };
    waiting.set(key, batch);
    // Requests that arrived in the same turn of the event loop get to share it.
    setImmediate(startWaiting);
    return batch;
  }

  return (key) => {
    const batch = waiting.get(key) ?? enqueue(key);
    batch.deadline = performance.now() + budgetMs;
    return within(budgetMs, batch.result, 'reading the API server');
  };
}
