import { deferred, type Deferred } from './changes.js';
import { backoff, type Clock } from './clock.js';

/** A timer set for longer fires at once. */
const MAX_DELAY_MS = 2 ** 31 - 1;

interface QueueOptions {
  concurrency: number;
  /** The wait after a failure doubles from `first` up to `most`. */
  backoffMs?: { first: number; most: number };
  clock: Clock;
  signal?: AbortSignal;
  /** Higher is newer. The default is the order of adding. */
  age?(key: string): number;
  onError?(key: string, error: unknown): void;
}

/**
 * Runs one call at a time for each key, however often it is added, and retries with backoff for ever.
 * It takes the newest and the oldest in turn, so that a backlog neither holds up a newcomer nor starves.
 */
export class WorkQueue {
  private readonly waiting: { key: string; age: number }[] = [];
  private readonly wanted = new Map<string, Deferred<void>>();
  private readonly running = new Map<string, Deferred<void> | undefined>();
  private readonly failures = new Map<string, number>();
  /** What cancels each key's timer. */
  private readonly timers = new Map<string, () => void>();
  private added = 0;
  private taken = 0;
  private hasNextBatch = false;

  constructor(
    /** A throw asks for a retry too, and is told to `onError`. */
    private readonly work: (key: string) => Promise<void | 'retry'>,
    private readonly options: QueueOptions,
  ) {
    options.signal?.addEventListener('abort', () => this.timers.forEach((cancel) => cancel()), {
      once: true,
    });
  }

  add(key: string): void {
    this.timers.get(key)?.();
    this.timers.delete(key);
    if (this.wanted.has(key)) return;
    this.wanted.set(key, deferred());
    if (!this.running.has(key)) this.insert(key);
  }

  addAfter(key: string, ms: number): void {
    if (this.options.signal?.aborted || this.wanted.has(key)) return;
    this.timers.get(key)?.();
    this.timers.set(
      key,
      this.options.clock.after(Math.min(ms, MAX_DELAY_MS), () => this.add(key)),
    );
  }

  /** The key's next failure counts as its first. */
  forget(key: string): void {
    this.failures.delete(key);
  }

  /** Resolves when each key that has been added so far has had its call, whether or not that failed. */
  async caughtUp(): Promise<void> {
    await Promise.all([...this.wanted.values(), ...this.running.values()].map((call) => call?.promise));
  }

  private insert(key: string): void {
    const age = this.options.age?.(key) ?? this.added++;
    this.waiting.splice(this.waiting.findLastIndex((item) => item.age <= age) + 1, 0, { key, age });
    queueMicrotask(() => this.pump());
  }

  private pump(): void {
    while (this.running.size + 1 <= this.options.concurrency && !this.options.signal?.aborted) {
      const next = this.taken % 2 === 0 ? this.waiting.shift() : this.waiting.pop();
      if (!next) return;
      this.taken++;
      void this.run(next.key);
    }
  }

  private async run(key: string): Promise<void> {
    const { backoffMs = { first: 250, most: 30_000 }, clock, signal, onError } = this.options;
    const call = this.wanted.get(key);
    this.wanted.delete(key);
    this.running.set(key, call);
    const result = await this.work(key).catch((error: unknown) => {
      if (!signal?.aborted) onError?.(key, error);
      return 'retry';
    });
    if (result === 'retry') {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      this.addAfter(key, backoff(failures, backoffMs.first, backoffMs.most, clock));
    } else this.forget(key);
    call?.resolve();
    this.running.delete(key);
    if (this.wanted.has(key)) this.insert(key);
    // Work that never waits gets one batch in each turn of the event loop, so that a backlog does not hold up reviews.
    if (this.hasNextBatch) return;
    this.hasNextBatch = true;
    setImmediate(() => {
      this.hasNextBatch = false;
      this.pump();
    });
  }
}
