import { work, workOnText } from './cost.js';
import { fail } from './errors.js';
import {
  Bytes,
  Duration,
  Opaque,
  Optional,
  Timestamp,
  TypeValue,
  Uint,
  isMap,
  keysOf,
  kindOf,
  lookUp,
  noOverload,
  toNumber,
  type AnyMap,
} from './values.js';

export function equals(a: unknown, b: unknown): boolean {
  if (typeof a === 'string') {
    if (a.length > 64 && typeof b === 'string' && a.length === b.length) workOnText(a.length / 8);
    return a === b;
  }
  if (typeof a === 'boolean' || a === null || b === null) return a === b;
  if (typeof a === 'number' && typeof b === 'number') return a === b;
  if (Array.isArray(a)) return Array.isArray(b) && equalLists(a, b);
  if (isMap(a)) return isMap(b) && equalMaps(a, b);
  if (a instanceof Optional) {
    if (!(b instanceof Optional)) return false;
    return a.value === undefined || b.value === undefined ? a.value === b.value : equals(a.value, b.value);
  }
  if (toNumber(a) !== undefined) return compareNumbers(a, b) === 0;
  if (kindOf(a) !== kindOf(b)) return false;
  if (a instanceof TypeValue) return a.value === (b as TypeValue).value;
  return a instanceof Opaque ? !a.rejects(b) && a.equals(b as Opaque) : compare(a, b) === 0;
}

function equalItems(a: unknown, b: unknown): boolean {
  return equals(a, b) || (a instanceof Opaque && a.rejects(b));
}

function equalLists(a: unknown[], b: unknown[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) {
    work(1);
    if (!equalItems(a[i], b[i])) return false;
  }
  return true;
}

function equalMaps(a: AnyMap, b: AnyMap): boolean {
  const keys = keysOf(a);
  if (keys.length !== keysOf(b).length) return false;
  return keys.every((key) => {
    const other = lookUp(b, key);
    return other !== undefined && equalItems(lookUp(a, key), other);
  });
}

export function indexIn(list: readonly unknown[], item: unknown): number {
  let i = 0;
  while (i < list.length && !equals(item, list[i])) i++;
  work(i);
  return i < list.length ? i : -1;
}

export function order<T>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** Undefined for a plain number above 2^53: JSON.parse has rounded it, so it equals whatever rounds to it. */
function exactly(value: unknown): bigint | undefined {
  return typeof value === 'bigint' ? value : value instanceof Uint ? value.value : undefined;
}

/** NaN when either is NaN, and undefined when either is not a number. */
function compareNumbers(a: unknown, b: unknown): number | undefined {
  const x = toNumber(a);
  const y = toNumber(b);
  if (x === undefined || y === undefined) return undefined;
  if (x !== y) return Math.sign(x - y);
  if (Number.isSafeInteger(x)) return 0;
  const [i, j] = [exactly(a), exactly(b)];
  return i === undefined || j === undefined ? 0 : order(i, j);
}

/** By code point. JavaScript compares UTF-16 units, which puts U+10000 before U+FFFF. */
function compareStrings(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  let i = 0;
  while (i < shared && a.charCodeAt(i) === b.charCodeAt(i)) i++;
  workOnText(i);
  return order(a.codePointAt(i) ?? -1, b.codePointAt(i) ?? -1);
}

/** -1, 0 or 1; undefined for types that have no order between them, and NaN for NaN. */
export function tryCompare(a: unknown, b: unknown): number | undefined {
  if (typeof a === 'string') return typeof b === 'string' ? compareStrings(a, b) : undefined;
  if (typeof a === 'boolean') return typeof b === 'boolean' ? order(a, b) : undefined;
  if (a instanceof Duration && b instanceof Duration) return order(a.nanos, b.nanos);
  if (a instanceof Timestamp && b instanceof Timestamp) return order(a.nanos, b.nanos);
  if (a instanceof Bytes && b instanceof Bytes) {
    workOnText(Math.min(a.value.length, b.value.length));
    return a.value.compare(b.value);
  }
  return compareNumbers(a, b);
}

export function compare(a: unknown, b: unknown): number {
  const result = tryCompare(a, b) ?? noOverload('comparison', a, b);
  return Number.isNaN(result) ? fail('NaN values cannot be ordered') : result;
}
