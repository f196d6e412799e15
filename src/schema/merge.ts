import { getOwn, isObject, setOwn, type JsonObject } from '../runtime/json.js';
import { misfit } from './misfit.js';
import { ANYTHING, fieldOf, itemOf, type Schema } from './schema.js';

/** Merges an apply configuration into an object as server-side apply would, sharing whatever stays the same. */
export function applyConfiguration(object: unknown, configuration: unknown, schema: Schema): unknown {
  const problem = misfit(configuration, schema);
  if (problem) throw new Error(`invalid ApplyConfiguration: ${problem}`);
  const atomics = atomicsIn(configuration, schema, '');
  if (atomics.length > 0) {
    throw new Error(
      `invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: ${atomics.join(', ')}; use a JSONPatch`,
    );
  }
  return merge(object, configuration, schema, '');
}

/**
 * The paths of the atomic lists and objects in a value. They are refused, since applying one would drop whatever the
 * object already has there. Like the API server, this does not look inside a map's values.
 */
function atomicsIn(value: unknown, schema: Schema, path: string): string[] {
  if (Array.isArray(value)) {
    if (!schema.keys) return [path];
    return value.flatMap((item, index) => atomicsIn(item, itemOf(schema) ?? ANYTHING, `${path}[${index}]`));
  }
  if (!isObject(value)) return [];
  if (schema.atomic) return [path];
  return Object.entries(value).flatMap(([key, item]) => {
    const field = getOwn(schema.fields, key);
    return field ? atomicsIn(item, field, `${path}.${key}`) : [];
  });
}

function merge(live: unknown, given: unknown, schema: Schema, path: string): unknown {
  if (Array.isArray(given) && schema.keys)
    return mergeLists(Array.isArray(live) ? live : [], given, schema, path);
  if (!isObject(given) || schema.atomic) return given;
  const merged: JsonObject = isObject(live) ? { ...live } : {};
  for (const [key, value] of Object.entries(given))
    setOwn(
      merged,
      key,
      merge(getOwn(merged, key), value, fieldOf(schema, key) ?? ANYTHING, `${path}.${key}`),
    );
  return merged;
}

/**
 * Orders items as server-side apply does. Those that only the object has keep their places. The configuration's keep
 * their order: a new one goes just before the next item that both have, or else at the end.
 */
function mergeLists(live: unknown[], given: unknown[], list: Schema, path: string): unknown[] {
  const { keys = [], items = ANYTHING } = list;
  function idOf(item: unknown): string {
    if (keys.length === 0) return JSON.stringify(item);
    const id = keys.map((key) => (isObject(item) ? getOwn(item, key) : null) ?? fieldOf(items, key)?.default);
    if (id.every((part) => part === undefined))
      throw new Error(`an item of ${path} lacks ${keys.join(' and ')}`);
    return JSON.stringify(id);
  }
  const [liveIds, givenIds] = [live.map(idOf), given.map(idOf)];
  const wanted = new Set(givenIds);
  if (wanted.size < given.length)
    throw new Error(`invalid ApplyConfiguration: two items of ${path} share a key`);
  const existing = new Map(liveIds.map((id, index) => [id, live[index]]));
  const applied = givenIds.map((id, index) =>
    merge(existing.get(id), given[index], items, `${path}[${index}]`),
  );
  const shared = [...givenIds.entries()].filter(([, id]) => existing.has(id)).reverse();

  const merged: unknown[] = [];
  let taken = 0;
  for (const [index, id] of liveIds.entries()) {
    const [position = 0, next] = shared.at(-1) ?? [];
    if (!wanted.has(id)) merged.push(live[index]);
    if (id !== next) continue;
    while (taken <= position) merged.push(applied[taken++]);
    shared.pop();
  }
  return merged.concat(applied.slice(taken));
}
