import { CelError, fail } from './errors.js';
import { formatDuration, formatTimestamp } from './library/time-text.js';
import {
  BuiltMap,
  Bytes,
  Duration,
  Message,
  Optional,
  Timestamp,
  WholeDouble,
  kindOf,
  toNumber,
} from './values.js';

/** Lists share their items, so a cheap expression can stand for an enormous document. */
const MAX_VALUES = 1_000_000;

/**
 * A result as JSON, sharing nothing with it. `optional.none()` is undefined, and `optional.of(x)` is `x`.
 * Within an `Object{…}`, a nested type must be named after its path, as in `Object{spec: Object.spec{…}}`.
 */
export function toJson(result: unknown): unknown {
  let left = MAX_VALUES;

  function convert(value: unknown, type?: string): unknown {
    if (--left < 0) fail('the result is too large');
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => convert(item, type));
    if (value instanceof Optional && value.value !== undefined) return convert(value.value, type);
    if (value instanceof Bytes) return value.value.toString('base64');
    if (value instanceof Duration) return formatDuration(value);
    if (value instanceof Timestamp) return formatTimestamp(value);
    if (value instanceof BuiltMap) {
      const entries = [...value.entries.values()];
      if (!(value instanceof Message) || value.type === 'JSONPatch') return object(entries, () => type);
      if (type && type !== value.type)
        fail(`type mismatch: ${value.type}{…} stands where ${type}{…} belongs`);
      const [empty] = entries.find(([, item]) => item === null) ?? [];
      if (empty)
        fail(`"${empty as string}" is null in ${value.type}{…}; only a JSONPatch can remove a field`);
      return object(entries, (field) => `${value.type}.${field}`);
    }
    if (kindOf(value) === 'map') return object(Object.entries(value as object));
    const number = toNumber(value) ?? fail(`a value of type ${kindOf(value)} has no JSON form`);
    const exact =
      typeof value === 'number' || value instanceof WholeDouble ? Number.isFinite : Number.isSafeInteger;
    return exact(number) ? number : fail('the number has no exact JSON form');
  }

  function object(entries: [unknown, unknown][], typeAt?: (key: unknown) => string | undefined): unknown {
    if (entries.some(([key]) => typeof key !== 'string'))
      fail('a map has a JSON form only if its keys are strings');
    // Unlike assignment, this makes `__proto__` an ordinary key.
    return Object.fromEntries(entries.map(([key, value]) => [key, convert(value, typeAt?.(key))]));
  }

  while (result instanceof Optional) result = result.value;
  try {
    return result === undefined ? undefined : convert(result);
  } catch (error) {
    throw error instanceof RangeError ? new CelError('the result is nested too deeply') : error;
  }
}
