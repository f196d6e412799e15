import { getOwn, isObject } from '../runtime/json.js';
import { fieldOf, type Schema } from './schema.js';

const FITS: Record<NonNullable<Schema['type']>, (value: unknown) => boolean> = {
  object: isObject,
  array: Array.isArray,
  string: (value) => typeof value === 'string',
  integer: Number.isInteger,
  number: (value) => typeof value === 'number',
  boolean: (value) => typeof value === 'boolean',
  scalar: (value) => typeof value !== 'object',
};

/** The first unknown field or wrong type in a value. What it shares with `sound` is not looked at. */
export function misfit(value: unknown, schema: Schema, sound?: unknown, path = ''): string | undefined {
  if (value === sound || value === null || !schema.type) return undefined;
  if (!FITS[schema.type](value)) return `${path || '.'} must be of type ${schema.type}`;
  if (Array.isArray(value)) {
    const before: unknown[] = Array.isArray(sound) ? sound : [];
    const kept = new Set(before);
    for (const [index, item] of value.entries()) {
      const problem = !kept.has(item) && misfit(item, schema.items ?? {}, before[index], `${path}[${index}]`);
      if (problem) return problem;
    }
  } else if (isObject(value)) {
    for (const [key, item] of Object.entries(value)) {
      const before = isObject(sound) ? getOwn(sound, key) : undefined;
      if (item === before) continue;
      const field = fieldOf(schema, key);
      const problem = field
        ? misfit(item, field, before, `${path}.${key}`)
        : `${path}.${key} is not in the schema`;
      if (problem) return problem;
    }
  }
  return undefined;
}
