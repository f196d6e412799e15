import { getOwn, isObject, type JsonObject } from '../../runtime/json.js';

/** The keys that lead to a field. It never passes through a list. */
export type Path = string[];

export const valueAt = (value: unknown, path: Path): unknown =>
  path.reduce((node, key) => (isObject(node) ? getOwn(node, key) : undefined), value);

/** A copy with `value` at `path`. Undefined removes the field, and each parent that this leaves empty. */
export function withValue(object: unknown, [key = '', ...rest]: Path, value: unknown): JsonObject {
  const { [key]: _, ...others } = isObject(object) ? object : {};
  const child = rest.length > 0 ? withValue(valueAt(object, [key]), rest, value) : value;
  const isEmpty = child === undefined || (rest.length > 0 && Object.keys(child as object).length === 0);
  return isEmpty ? others : { ...others, [key]: child };
}

/** The fields that one entry of managedFields names. Of a list that is merged by key, it gives the whole list. */
export function pathsIn(fields: unknown, path: Path = []): Path[] {
  const children = Object.entries(isObject(fields) ? fields : {}).filter(([key]) => key.startsWith('f:'));
  if (children.length === 0) return path.length > 0 ? [path] : [];
  return children.flatMap(([key, child]) => pathsIn(child, [...path, key.slice(2)]));
}

/** A path as managedFields spells it. */
export const managed = (path: Path): Path => path.map((key) => `f:${key}`);
