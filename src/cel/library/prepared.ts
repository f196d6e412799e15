import { meter, work } from '../cost.js';

interface Recipe<T> {
  /** Keeps apart the keys of different recipes. */
  name: string;
  cacheSize: number;
  /** Null for a key that is invalid. */
  make(key: string): T | null;
  /** The work that is charged before it is made, so that a small budget cannot start a large job. */
  atMost(key: string): number;
  /** The work that it turned out to be. The difference from `atMost` is charged or given back. */
  actual?(key: string, made: T): number;
}

/**
 * Looks up something that is costly to make, such as a regex. Each evaluation of a policy pays for it once, whether
 * or not the process has it cached, so that a verdict never depends on what earlier requests did.
 */
export function prepared<T>({ name, cacheSize, make, atMost, actual }: Recipe<T>): (key: string) => T | null {
  const cache = new Map<string, T | null>();
  return (key) => {
    const slot = `${name}:${key}`;
    let made = meter.prepared?.get(slot) as T | null | undefined;
    if (made !== undefined) return made;
    const deposit = atMost(key);
    work(deposit);
    made = cache.get(key);
    if (made === undefined) {
      made = make(key);
      if (cache.size >= cacheSize) cache.clear();
      cache.set(key, made);
    }
    if (made !== null && actual) work(actual(key, made) - deposit);
    (meter.prepared ??= new Map()).set(slot, made);
    return made;
  };
}
