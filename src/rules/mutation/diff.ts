import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject } from '../../runtime/json.js';

export type PatchOperation =
  { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

/**
 * The RFC 6902 patch from one JSON value to another. JSON.parse rounds integers above 2^53, so it
 * never rewrites a subtree that exists: what it does not touch stays exact on the API server.
 */
export function diff(before: unknown, after: unknown, path = ''): PatchOperation[] {
  if (before === after) return [];
  if (Array.isArray(before) && Array.isArray(after)) return diffLists(before, after, path);
  if (!isObject(before) || !isObject(after)) return [{ op: 'replace', path, value: exact(after, path) }];
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key): PatchOperation[] => {
    const [old, value] = [getOwn(before, key), getOwn(after, key)];
    if (old === value) return [];
    const at = `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    if (value === undefined) return [{ op: 'remove', path: at }];
    return old === undefined ? [{ op: 'add', path: at, value: exact(value, at) }] : diff(old, value, at);
  });
}

const nameOf = (item: unknown): unknown => (isObject(item) ? item.name : undefined);

/** An edited container is still the same container by its name, and another item by the integers that must stay. */
function sameItem(a: unknown, b: unknown): boolean {
  if (typeof nameOf(a) === 'string') return nameOf(a) === nameOf(b);
  if (isDeepStrictEqual(a, b)) return true;
  const rounded = roundedIn(b);
  return rounded.length > 0 && isDeepStrictEqual(rounded, roundedIn(a));
}

function diffLists(before: unknown[], after: unknown[], path: string): PatchOperation[] {
  const patch: PatchOperation[] = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    const surplus = after.length - j - (before.length - i);
    const at = `${path}/${j}`;
    const paired = i < before.length && j < after.length && (surplus === 0 || sameItem(before[i], after[j]));
    if (paired) {
      for (const operation of diff(before[i++], after[j++], at)) patch.push(operation);
    } else if (surplus > 0) {
      patch.push({ op: 'add', path: at, value: exact(after[j++], at) });
    } else {
      patch.push({ op: 'remove', path: at });
      i++;
    }
  }
  return patch;
}

function roundedIn(value: unknown): number[] {
  const found: number[] = [];
  JSON.stringify(value, (_, item: unknown) => {
    if (typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER && Math.abs(item) <= 2 ** 63)
      found.push(item);
    return item;
  });
  return found;
}

function exact(value: unknown, path: string): unknown {
  if (roundedIn(value).length === 0) return value;
  throw new Error(`${path} would be written with an integer above 2^53, which may have been rounded`);
}
