import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 10;

/** Long work that yields wherever it may be interrupted. */
export type Steps<T> = Generator<void, T, void>;

/** One step for each item. */
export function* mapping<T, U>(items: Iterable<T>, map: (item: T) => U): Steps<U[]> {
  const mapped: U[] = [];
  for (const item of items) {
    mapped.push(map(item));
    yield;
  }
  return mapped;
}

export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const { done, value } = steps.next();
    if (done) return value;
  }
}

/** Gives a function to await between pieces of work. It lets reviews in once a slice has passed. */
export function slicing(): () => Promise<void> {
  let began = performance.now();
  return async () => {
    if (performance.now() - began < SLICE_MS) return;
    // A review that arrived during the slice is read in the first turn, and judged only at the end of that turn.
    await setImmediate();
    await setImmediate();
    began = performance.now();
  };
}

export async function inSlices<T>(steps: Steps<T>): Promise<T> {
  const giveWay = slicing();
  for (;;) {
    const { done, value } = steps.next();
    // After the last step too, since the caller goes on at once.
    await giveWay();
    if (done) return value;
  }
}
