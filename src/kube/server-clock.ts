import { systemClock, type Clock } from '../runtime/clock.js';

/** The API server's date, from the Date header of its answers. Replicas agree on it, whatever their own clocks say. */
export class ServerClock implements Clock {
  private anchor: { date: number; at: number } | undefined;

  constructor(private readonly local: Clock = systemClock) {}

  /** Takes in the header of an answer to a call that was made at the monotonic time `sentAt`. */
  observe(header: string | undefined, sentAt: number): void {
    const earliest = Date.parse(header ?? '');
    if (Number.isNaN(earliest)) return;
    const at = this.local.monotonic();
    // The header is rounded down to seconds, and was written at some point during the call.
    const latest = earliest + 1000 + (at - sentAt);
    const fits = (date: number): boolean => date >= earliest && date <= latest;
    const date = [this.local.now(), this.now()].find(fits) ?? earliest + 500;
    this.anchor = { date, at };
  }

  now(): number {
    return this.anchor
      ? Math.round(this.anchor.date + this.local.monotonic() - this.anchor.at)
      : this.local.now();
  }

  monotonic(): number {
    return this.local.monotonic();
  }

  after(ms: number, callback: () => void): () => void {
    return this.local.after(ms, callback);
  }

  jitter(): number {
    return this.local.jitter();
  }
}
