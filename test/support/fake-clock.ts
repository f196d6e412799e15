import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../src/runtime/clock.js';

/** A clock that moves only when told to. */
export class FakeClock implements Clock {
  /** Setting it moves the wall clock alone. */
  epoch = Date.UTC(2030, 0, 1);
  private elapsed = 0;
  private readonly timers = new Set<{ at: number; callback(): void }>();

  now(): number {
    return this.epoch + this.elapsed;
  }

  monotonic(): number {
    return this.elapsed;
  }

  jitter(): number {
    return 0.5;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { at: this.elapsed + Math.max(ms, 0), callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  get pendingTimers(): number {
    return this.timers.size;
  }

  /** Fires the timers that fall due, in order, and lets promises settle after each. */
  async advance(ms = 0): Promise<void> {
    const end = this.elapsed + ms;
    for (;;) {
      await nextTurn();
      const [next] = [...this.timers].sort((a, b) => a.at - b.at);
      if (!next || next.at > end) break;
      this.timers.delete(next);
      this.elapsed = Math.max(this.elapsed, next.at);
      next.callback();
    }
    this.elapsed = end;
  }

  /** Time passes and no timer fires, as in a process that is paused. */
  skip(ms: number): void {
    this.elapsed += ms;
  }
}
