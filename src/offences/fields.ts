import { isDeepStrictEqual } from 'node:util';
import type { Path } from '../runtime/field-errors.js';
import { getOwn, isObject } from '../runtime/json.js';
import type { Key } from './place.js';

const SEGMENT = /(?:^|\.)([^.[\]"\s]+)|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]/gy;

/** Reads a path as `pathText` writes it, such as `spec.containers[0].image` or `metadata.labels["a.b/c"]`. */
export function parseField(text: string): Key[] {
  const segments = [...String(text).matchAll(SEGMENT)];
  if (segments.length === 0 || segments.map(([whole]) => whole).join('') !== text)
    throw new TypeError(
      'a field must be a path such as spec.containers[0].image or metadata.labels["example.com/team"]',
    );
  return segments.map(
    ([, name, index, quoted]) => name ?? (quoted ? (JSON.parse(quoted) as string) : Number(index)),
  );
}

const nameOf = (item: unknown): unknown => (isObject(item) ? item.name : undefined);
const childOf = (value: unknown, key: PropertyKey): unknown =>
  Array.isArray(value) ? value[Number(key)] : isObject(value) ? getOwn(value, String(key)) : undefined;

/** A field of `judged`, as a path in the object that it was made from. It ends at a list whose item was added since. */
export function relocate([key, ...rest]: Path, judged: unknown, sent: unknown): Path {
  if (key === undefined) return [];
  if (judged === sent) return [key, ...rest];
  const item = childOf(judged, key);
  const there =
    typeof key === 'number' && item !== undefined ? positionOf(item, key, judged as unknown[], sent) : key;
  return there === -1 ? [] : [there, ...relocate(rest, item, childOf(sent, there))];
}

function positionOf(item: unknown, index: number, judged: unknown[], sent: unknown): number {
  if (!Array.isArray(sent)) return -1;
  const isSame = (other: unknown): boolean =>
    nameOf(item) === undefined ? isDeepStrictEqual(item, other) : nameOf(item) === nameOf(other);
  if (isSame(sent[index])) return index;
  const found = sent.findIndex(isSame);
  // An item with no name may have been edited where it stood.
  return found < 0 && nameOf(item) === undefined && sent.length === judged.length ? index : found;
}
