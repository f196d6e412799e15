import { getOwn, isObject } from '../runtime/json.js';
import { ANYTHING, fieldOf, itemOf, type Schema } from './schema.js';

const FITS: Record<NonNullable<Schema['type']>, (value: unknown) => boolean> = {
  object: isObject,
  array: Array.isArray,
  string: (value) => typeof value === 'string',
  integer: Number.isInteger,
  number: (value) => typeof value === 'number',
  boolean: (value) => typeof value === 'boolean',
  scalar: (value) => typeof value !== 'object',
};

/** The first unknown field or wrong type in a value. Parts that it shares with `checked` are skipped. */
export function misfit(value: unknown, schema: Schema, checked?: unknown, path = ''): string | undefined {
  if (value === checked || value === null || !schema.type) return undefined;
  if (!FITS[schema.type](value)) return `${path || '.'} must be of type ${schema.type}`;
  if (Array.isArray(value)) {
    const before: unknown[] = Array.isArray(checked) ? checked : [];
    const kept = new Set(before);
    for (const [index, item] of value.entries()) {
      const problem =
        !kept.has(item) && misfit(item, itemOf(schema) ?? ANYTHING, before[index], `${path}[${index}]`);
      if (problem) return problem;
    }
  } else if (isObject(value)) {
    for (const [key, item] of Object.entries(value)) {
      const before = isObject(checked) ? getOwn(checked, key) : undefined;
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
