import { sleep, type Clock } from '../runtime/clock.js';

/** A rush is this many namespaces that enter or leave the scope, with less than `GAP_MS` between them. */
const CROWD = 5;
const GAP_MS = 250;
const PATIENCE_MS = 10_000;

/**
 * While namespaces are labelled in bulk, the API server is at its busiest and the watch takes much of the thread.
 * API calls for the newcomers would then slow reviews down, and are too small to give way one by one.
 */
export class Rush {
  private began = 0;
  private last = -Infinity;
  private size = 0;

  constructor(
    private readonly clock: Clock,
    readonly hasReviews: () => boolean,
  ) {}

  /** Notes that a namespace has entered or left the scope. */
  note(): void {
    const now = this.clock.monotonic();
    if (now >= this.last + GAP_MS) [this.began, this.size] = [now, 0];
    this.last = now;
    this.size++;
  }

  /** Resolves at once unless there is a rush and there are reviews. It waits out only the start of a long one. */
  async over(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.size >= CROWD && this.hasReviews()) {
      const left = Math.min(this.last + GAP_MS, this.began + PATIENCE_MS) - this.clock.monotonic();
      if (left <= 0) return;
      await sleep(left, signal, this.clock);
    }
  }
}
