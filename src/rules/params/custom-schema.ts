import { getOwn, isObject, type JsonObject } from '../../runtime/json.js';

const HEADER = ['apiVersion', 'kind', 'metadata'];

/** A custom resource as the API server would store it: unknown fields and nulls dropped, defaults filled in. */
export function conform(value: unknown, schema: unknown, root = true): unknown {
  if (!isObject(schema)) return value;
  if (Array.isArray(value)) return value.map((item) => conform(item, schema.items, false));
  if (!isObject(value)) return value;
  const properties: JsonObject = isObject(schema.properties) ? schema.properties : {};
  const hasHeader = root || schema['x-kubernetes-embedded-resource'];
  const keys = new Set([...Object.keys(value), ...Object.keys(properties)]);
  const entries = [...keys].map((key): [string, unknown] => {
    const given = getOwn(value, key);
    if (hasHeader && HEADER.includes(key)) return [key, given];
    const field = getOwn(properties, key) ?? schema.additionalProperties;
    if (!isObject(field))
      return [key, field || schema['x-kubernetes-preserve-unknown-fields'] ? given : undefined];
    const absent = given === undefined || (given === null && !field.nullable);
    return [key, conform(absent ? field.default : given, field, false)];
  });
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}
