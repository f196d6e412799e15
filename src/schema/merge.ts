import { getOwn, isObject, setOwn, type JsonObject } from '../runtime/json.js';
import { misfit } from './misfit.js';
import { ANYTHING, fieldOf, type Schema } from './schema.js';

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

/** Applying one would drop whatever else it holds. Like upstream, this does not look under the keys of a map. */
function atomicsIn(value: unknown, schema: Schema, path: string): string[] {
  if (Array.isArray(value)) {
    if (!schema.keys) return [path];
    return value.flatMap((item, index) => atomicsIn(item, schema.items ?? ANYTHING, `${path}[${index}]`));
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
 * Items that only the object has keep their places. The configuration's come in its order: each as soon as the
 * next item that both have is reached, and the rest at the end.
 */
function mergeLists(
  live: unknown[],
  given: unknown[],
  { keys = {}, items = ANYTHING }: Schema,
  path: string,
): unknown[] {
  const fields = Object.entries(keys);
  function idOf(item: unknown): string {
    if (fields.length === 0) return JSON.stringify(item);
    const id = fields.map(([name, fallback]) => (isObject(item) ? getOwn(item, name) : null) ?? fallback);
    if (id.every((part) => part === null))
      throw new Error(`an item of ${path} lacks ${Object.keys(keys).join(' and ')}`);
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
