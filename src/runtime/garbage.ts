import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const MAX_GARBAGE_BYTES = 24 << 20;

let garbage = 0;
let gc: (() => void) | undefined;

/**
 * Notes that a large parsed object is no longer needed. V8 would let several pile up before it collects them, which
 * adds over 100 MB to the peak. The promise resolves once they have been collected.
 */
export function discard(bytes: number): Promise<void> | undefined {
  if ((garbage += bytes) < MAX_GARBAGE_BYTES) return undefined;
  garbage = 0;
  if (!gc) setFlagsFromString('--expose-gc');
  const collect = (gc ??= runInNewContext('gc') as () => void);
  // By the next turn of the event loop, the caller has let go of it. Given any argument, even the undefined that
  // `then` passes, Node 24 collects only the young generation.
  return setImmediate().then(() => collect());
}
