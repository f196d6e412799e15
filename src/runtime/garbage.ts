import { setImmediate } from 'node:timers/promises';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const MAX_GARBAGE_BYTES = 24 << 20;
/** Node 24 keeps the pages that it frees, and giving them back takes twice as long. It is worth it past this RSS. */
const TIGHT_BYTES =
  parseInt(process.versions.node) < 24 ? Infinity : getHeapStatistics().heap_size_limit * 0.55;

let garbage = 0;
let gc: ((options?: object) => void) | undefined;

/**
 * Notes that a large parsed object is no longer needed. V8 would let several pile up before it collects them, which
 * adds over 100 MB to the peak. The promise resolves once they have been collected.
 */
export function discard(bytes: number): Promise<void> | undefined {
  // By the next turn of the event loop, the caller has let go of it.
  return (garbage += bytes) < MAX_GARBAGE_BYTES ? undefined : setImmediate().then(collect);
}

/** Call just before parsing what will soon be garbage. It cannot wait, since several streams may parse in one turn. */
export function makeRoom(bytes: number): void {
  if (garbage + bytes >= MAX_GARBAGE_BYTES) collect();
  garbage += bytes;
}

function collect(): void {
  garbage = 0;
  if (!gc) setFlagsFromString('--expose-gc');
  gc ??= runInNewContext('gc') as NonNullable<typeof gc>;
  if (process.memoryUsage.rss() > TIGHT_BYTES) gc({ type: 'major', flavor: 'last-resort' });
  // Node 24 takes even `gc(undefined)` to mean the young generation alone.
  else gc();
}
