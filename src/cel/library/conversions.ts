import { isUtf8 } from 'node:buffer';
import { scanCost, traversal, workOnText } from '../cost.js';
import { fail } from '../errors.js';
import {
  Bytes,
  TypeValue,
  Uint,
  double,
  int,
  kindOf,
  toBigInt,
  toNumber,
  type Double,
  type Int,
} from '../values.js';
import { overload, type Overload } from './overload.js';

function parseInteger(text: string, syntax: RegExp, type: string): bigint {
  workOnText(text.length);
  const digits = syntax.test(text) ? text.replace(/^([+-]?)0+(?=\d)/, '$1') : undefined;
  return digits && digits.length <= 21 ? BigInt(digits) : fail(`the string is not a valid ${type}`);
}

function parseDouble(text: string): number {
  workOnText(text.length);
  if (/^nan$/i.test(text)) return NaN;
  const sign = text.startsWith('-') ? -1 : 1;
  if (/^[+-]?inf(inity)?$/i.test(text)) return sign * Infinity;
  // An underscore may stand between two digits.
  const plain = /^[+-]?0x/i.test(text)
    ? text.replace(/(?<=[\da-fx])_(?=[\da-f])/gi, '')
    : text.replace(/(?<=\d)_(?=\d)/g, '');
  let value = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(plain) ? Number(plain) : NaN;
  const [, whole = '', fraction = '', power] =
    /^[+-]?0x([\da-f]*)(?:\.([\da-f]*))?p([+-]?\d+)$/i.exec(plain) ?? [];
  if (power) value = sign * parseInt(whole + fraction, 16) * 2 ** (Number(power) - 4 * fraction.length);
  return Number.isFinite(value) ? value : fail('the string is not a valid double');
}

/** Go's `%g`. */
export function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? '+Inf' : '-Inf';
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  const size = Math.abs(value);
  return size >= 1e-4 && size < 1e6 ? String(value) : value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

function truncate(value: number, inRange: boolean): bigint {
  return inRange ? BigInt(Math.trunc(value)) : fail('integer overflow');
}

function parseBool(text: string): boolean {
  if (/^(1|t|T|true|TRUE|True)$/.test(text)) return true;
  return /^(0|f|F|false|FALSE|False)$/.test(text) ? false : fail('the string is not a valid bool');
}

function encode(text: string): Bytes {
  workOnText(text.length);
  return new Bytes(Buffer.from(text));
}

export function decode({ value }: Bytes): string {
  workOnText(value.length);
  return isUtf8(value) ? value.toString() : fail('the bytes are not valid UTF-8');
}

const same = (value: unknown): unknown => value;

export const conversions: Overload[] = [
  ...['bool', 'bytes', 'double', 'duration', 'int', 'string', 'timestamp', 'uint'].map((type) =>
    overload(`${type}(${type}): ${type}`, same),
  ),
  overload('dyn(T): dyn', same),
  overload('type(T): type<T>', (value: unknown) => new TypeValue(kindOf(value))),
  overload('bool(string): bool', parseBool),
  overload('bytes(string): bytes', encode, scanCost),

  overload('int(uint): int', (value: Uint) => int(value.value)),
  overload('int(double): int', (value: Double) =>
    int(truncate(toNumber(value), Math.abs(toNumber(value)) < 2 ** 63)),
  ),
  overload('int(string): int', (text: string) => int(parseInteger(text, /^[+-]?\d+$/, 'int'))),

  overload('uint(int): uint', (value: Int) => new Uint(toBigInt(value))),
  overload('uint(double): uint', (value: Double) => {
    const number = toNumber(value);
    return new Uint(truncate(number, number >= 0 && number < 2 ** 64));
  }),
  overload('uint(string): uint', (text: string) => new Uint(parseInteger(text, /^\d+$/, 'uint'))),

  overload('double(int): double', (value: Int) => double(Number(value) + 0)),
  overload('double(uint): double', (value: Uint) => double(Number(value.value))),
  overload('double(string): double', (text: string) => double(parseDouble(text))),

  overload('string(bool): string', (value: boolean) => String(value)),
  overload('string(int): string', (value: Int) => String(toBigInt(value))),
  overload('string(uint): string', (value: Uint) => String(value.value)),
  overload('string(double): string', (value: Double) => formatDouble(toNumber(value))),
  overload('string(bytes): string', decode, (bytes: Bytes) => traversal(bytes.value.length)),
];
