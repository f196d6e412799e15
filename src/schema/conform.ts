import { getOwn, isObject } from '../runtime/json.js';
import { ANYTHING, fieldOf, itemOf, type Schema } from './schema.js';

/** A custom resource as the API server would store it: unknown fields and nulls dropped, defaults filled in. */
export function conform(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => conform(item, itemOf(schema) ?? ANYTHING));
  if (!isObject(value) || !schema.type) return value;
  const keys = new Set([...Object.keys(value), ...Object.keys(schema.fields ?? {})]);
  const entries = [...keys].map((key) => {
    const field = schema.unknownFields === 'pruned' ? getOwn(schema.fields, key) : fieldOf(schema, key);
    const given = getOwn(value, key);
    const absent = given === undefined || (given === null && !field?.nullable);
    return [key, field && conform(absent ? field.default : given, field)];
  });
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}
