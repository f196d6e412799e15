import { systemClock, type Clock } from '../runtime/clock.js';

export interface ServerClock extends Clock {
  /** Takes in the header of an answer to a call that was made at the monotonic time `sentAt`. */
  observe(header: string | undefined, sentAt: number): void;
}

/** The API server's date, from the Date header of its answers. Replicas agree on it, whatever their own clocks say. */
export function serverClock(local = systemClock): ServerClock {
  /** The date less the monotonic time. */
  let offset: number | undefined;
  const now = (): number => (offset === undefined ? local.now() : Math.round(offset + local.monotonic()));
  function observe(header: string | undefined, sentAt: number): void {
    const earliest = Date.parse(header ?? '');
    if (Number.isNaN(earliest)) return;
    const at = local.monotonic();
    // The header is rounded down to seconds, and was written at some point during the call.
    const latest = earliest + 1000 + (at - sentAt);
    const fits = (date: number): boolean => date >= earliest && date <= latest;
    offset = ([local.now(), now()].find(fits) ?? earliest + 500) - at;
  }
  return { ...local, now, observe };
}
