import { work } from '../cost.js';
import { fail } from '../errors.js';
import {
  Bytes,
  Duration,
  Optional,
  SECOND,
  Timestamp,
  isMap,
  keysOf,
  noOverload,
  toNumber,
} from '../values.js';
import { overload, type Overload } from './overload.js';

function isZero(value: unknown): boolean {
  if (typeof value === 'string' || Array.isArray(value)) return value.length === 0;
  if (value instanceof Bytes) return value.value.length === 0;
  if (value instanceof Duration) return value.nanos === 0n;
  if (value instanceof Timestamp) return value.nanos === -62_135_596_800n * SECOND;
  if (isMap(value)) return keysOf(value).length === 0;
  return value === null || value === false || toNumber(value) === 0;
}

function unwrap(list: unknown[]): unknown[] {
  work(list.length);
  return list
    .map((item) => (item instanceof Optional ? item.value : noOverload('unwrap', item)))
    .filter((value) => value !== undefined);
}

/** The lazy methods, and `hasValue`, are in the compiler. */
export const optionals: Overload[] = [
  overload('optional.of(T): optional<T>', Optional.of),
  overload('optional.ofNonZeroValue(T): optional<T>', (value: unknown) =>
    Optional.of(isZero(value) ? undefined : value),
  ),
  overload('optional.none(): optional<T>', () => Optional.none),
  overload('(optional<T>).value(): T', ({ value }: Optional) =>
    value === undefined ? fail('optional.none() dereference') : value,
  ),
  overload('(list<T>).first(): optional<T>', (list: unknown[]) => Optional.of(list[0])),
  overload('(list<T>).last(): optional<T>', (list: unknown[]) => Optional.of(list.at(-1))),
  overload('optional.unwrap(list<optional<T>>): list<T>', unwrap),
  overload('(list<optional<T>>).unwrapOpt(): list<T>', unwrap),
];
