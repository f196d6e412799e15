import { within } from '../runtime/clock.js';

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

/**
 * A read already in flight may predate the caller's own write, so callers share the next one.
 * That starts when the last has ended or has run for a quarter of the budget, so that one slow read fails no other.
 */
export function sharedFreshRead<T>(
  read: (key: string) => Promise<T>,
  { budgetMs, concurrency }: Limits,
): (key: string) => Promise<T> {
  const waiting = new Map<string, Batch<T>>();
  const justRead = new Map<string, Batch<T>>();
  let inFlight = 0;

  function startWaiting(): void {
    for (const [key, batch] of waiting) {
      if (inFlight >= concurrency) return;
      if (justRead.has(key)) continue;
      waiting.delete(key);
      if (batch.deadline < performance.now()) continue;
      inFlight++;
      justRead.set(key, batch);
      batch.start();
    }
  }

  function enqueue(key: string): Batch<T> {
    let start!: () => void;
    const makeWay = (): void => {
      if (justRead.get(key) === batch) justRead.delete(key);
      setImmediate(startWaiting);
    };
    const result = new Promise<void>((resolve) => (start = resolve)).then(async () => {
      const patience = setTimeout(makeWay, budgetMs / 4);
      try {
        return await read(key);
      } finally {
        clearTimeout(patience);
        inFlight--;
        makeWay();
      }
    });
    const batch: Batch<T> = { result, start, deadline: 0 };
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
