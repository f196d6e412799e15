import { isInt, isJsonMap } from '../values.js';
import { wider, type Read, type Use } from './read.js';

type Key = string | number;
const ANY = { anyItem: Symbol('anyItem'), anyKey: Symbol('anyKey') };

/** Reads merged into a tree. */
interface Mask {
  use: Use;
  readonly children: Map<Key | symbol, Mask>;
}

const masks = new WeakMap<readonly Read[], Mask>();

function maskOf(reads: readonly Read[]): Mask {
  let root = masks.get(reads);
  if (root) return root;
  masks.set(reads, (root = { use: 'presence', children: new Map() }));
  for (const { steps, use } of reads) {
    let mask = root;
    for (const step of steps) {
      const key = step.kind === 'field' ? step.name : step.kind === 'index' ? step.index : ANY[step.kind];
      const child: Mask = mask.children.get(key) ?? { use: 'presence', children: new Map() };
      mask.children.set(key, child);
      mask = child;
    }
    mask.use = wider(mask.use, use);
  }
  return root;
}

/**
 * A copy of one input that holds only what `reads`, which are that input's, look at. What matters only by its type
 * is blank, and what only fills a place is null. Parts that are read whole are shared with the original.
 * It is quicker when given the same array each time.
 */
export function project(value: unknown, reads: readonly Read[]): unknown {
  return reads.length === 0 ? null : keep(value, [maskOf(reads)]);
}

function keep(value: unknown, active: Mask[]): unknown {
  if (active.length === 0) return null;
  if (active.some(({ use }) => use === 'value')) return value;
  const shape = active.some(({ use }) => use === 'shape');
  const under = (...keys: (Key | symbol)[]): Mask[] =>
    active.flatMap(({ children }) => keys.flatMap((key) => children.get(key) ?? []));

  if (Array.isArray(value)) {
    const any = under(ANY.anyItem, ANY.anyKey);
    const last = value.findLastIndex((_, i) => shape || any.length > 0 || under(i).length > 0);
    return value.slice(0, last + 1).map((item, i) => keep(item, [...any, ...under(i)]));
  }
  if (isJsonMap(value)) {
    const any = under(ANY.anyKey);
    const entries = Object.keys(value).flatMap((key) => {
      const inner = [...any, ...under(key)];
      return (shape || inner.length > 0) && value[key] !== undefined ? [[key, keep(value[key], inner)]] : [];
    });
    // Unlike assignment, this makes `__proto__` an ordinary key.
    return Object.fromEntries(entries);
  }
  return shape ? value : blank(value);
}

function blank(value: unknown): unknown {
  if (typeof value === 'string') return '';
  if (typeof value === 'boolean') return false;
  if (typeof value === 'number') return isInt(value) ? 0 : 0.5;
  return value;
}

/**
 * Where two values of one input differ in something that `reads` look at, as in `['spec', 'containers', 1]`.
 * Undefined if they agree. The order of a map's keys does not count, since the API server keeps none.
 */
export function changedPath(before: unknown, after: unknown, reads: readonly Read[]): Key[] | undefined {
  // A loop, since a tenant chooses how deep the data is.
  const pending: Pair[] = [{ a: project(before, reads), b: project(after, reads) }];
  for (let pair = pending.pop(); pair; pair = pending.pop()) {
    const { a, b } = pair;
    if (a === b) continue;
    let keys: Key[];
    if (Array.isArray(a) && Array.isArray(b)) keys = [...(a.length > b.length ? a : b).keys()];
    else if (isJsonMap(a) && isJsonMap(b)) keys = [...new Set([...Object.keys(a), ...Object.keys(b)])];
    else return pathTo(pair);
    for (const key of keys.reverse()) pending.push({ a: own(a, key), b: own(b, key), from: [pair, key] });
  }
  return undefined;
}

interface Pair {
  a: unknown;
  b: unknown;
  from?: [Pair, Key];
}

function own(container: object, key: Key): unknown {
  return Object.hasOwn(container, key) ? (container as Record<Key, unknown>)[key] : undefined;
}

function pathTo(pair: Pair): Key[] {
  const path: Key[] = [];
  for (let { from } = pair; from; from = from[0].from) path.push(from[1]);
  return path.reverse();
}
