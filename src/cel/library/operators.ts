import { compare, indexIn } from '../compare.js';
import { traversal, work, workOnText } from '../cost.js';
import { fail } from '../errors.js';
import {
  Bytes,
  Uint,
  double,
  int,
  keysOf,
  lookUp,
  toBigInt,
  toNumber,
  type AnyMap,
  type Double,
  type Int,
} from '../values.js';
import { countCodePoints } from './code-points.js';
import { overload, type Overload } from './overload.js';

type Operation<T> = (a: T, b: T) => T;

const ARITHMETIC: [symbol: string, exact: Operation<bigint>, floating: Operation<number>][] = [
  ['+', (a, b) => a + b, (a, b) => a + b],
  ['-', (a, b) => a - b, (a, b) => a - b],
  ['*', (a, b) => a * b, (a, b) => a * b],
  ['/', (a, b) => (b === 0n ? fail('division by zero') : a / b), (a, b) => a / b],
  ['%', remainder, (a, b) => a % b],
];

function arithmetic([symbol, exact, floating]: (typeof ARITHMETIC)[number]): Overload[] {
  const onInts = (a: Int, b: Int): Int => {
    if (Number.isSafeInteger(a) && Number.isSafeInteger(b)) {
      // Adding 0 turns -0 into 0.
      const result = Math.trunc(floating(a as number, b as number)) + 0;
      if (Number.isSafeInteger(result)) return result;
    }
    return int(exact(toBigInt(a), toBigInt(b)));
  };
  const onDoubles = (a: Double, b: Double): Double => double(floating(toNumber(a), toNumber(b)));
  return [
    overload(`${symbol}(int, int): int`, onInts),
    overload(`${symbol}(uint, uint): uint`, (a: Uint, b: Uint) => new Uint(exact(a.value, b.value))),
    ...(symbol === '%' ? [] : [overload(`${symbol}(double, double): double`, onDoubles)]),
  ];
}

function remainder(a: bigint, b: bigint): bigint {
  if (b === -1n && a === -(2n ** 63n)) fail('integer overflow');
  return b === 0n ? fail('modulus by zero') : a % b;
}

const NUMBERS = ['int', 'uint', 'double'];

function ordering(symbol: string, holds: (order: number) => boolean): Overload[] {
  const run = (a: unknown, b: unknown): boolean => holds(compare(a, b));
  const pairs = NUMBERS.flatMap((left) => NUMBERS.map((right) => `${left}, ${right}`));
  pairs.push(...['bool', 'bytes', 'duration', 'timestamp'].map((type) => `${type}, ${type}`));
  const shorter = (a: string, b: string): number => traversal(Math.min(a.length, b.length));
  return [
    ...pairs.map((pair) => overload(`${symbol}(${pair}): bool`, run)),
    overload(`${symbol}(string, string): bool`, run, shorter),
  ];
}

function joinStrings(a: string, b: string): string {
  workOnText(a.length + b.length);
  return a + b;
}

function joinBytes({ value: a }: Bytes, { value: b }: Bytes): Bytes {
  workOnText(a.length + b.length);
  return new Bytes(Buffer.concat([a, b]));
}

function joinLists(a: unknown[], b: unknown[]): unknown[] {
  if (a.length === 0 || b.length === 0) return a.length === 0 ? b : a;
  work(a.length + b.length);
  return a.concat(b);
}

function size(type: string, run: (value: never) => number): Overload[] {
  return [overload(`size(${type}): int`, run), overload(`(${type}).size(): int`, run)];
}

export const operators: Overload[] = [
  overload('+(list<T>, list<T>): list<T>', joinLists),
  overload('+(string, string): string', joinStrings, (a: string, b: string) =>
    traversal(a.length + b.length),
  ),
  overload('+(bytes, bytes): bytes', joinBytes, (a: Bytes, b: Bytes) =>
    traversal(a.value.length + b.value.length),
  ),
  ...ARITHMETIC.flatMap(arithmetic),
  overload('-(int): int', (a: Int) => int(-toBigInt(a))),
  overload('-(double): double', (a: Double) => double(-toNumber(a))),

  ...ordering('<', (order) => order < 0),
  ...ordering('<=', (order) => order <= 0),
  ...ordering('>', (order) => order > 0),
  ...ordering('>=', (order) => order >= 0),

  overload(
    'in(T, list<T>): bool',
    (item: unknown, list: unknown[]) => indexIn(list, item) >= 0,
    (_: unknown, list: unknown[]) => list.length,
  ),
  overload('in(K, map<K, V>): bool', (key: unknown, map: AnyMap) => lookUp(map, key) !== undefined),

  ...size('list<T>', (list: unknown[]) => list.length),
  ...size('string', countCodePoints),
  ...size('map<K, V>', (map: AnyMap) => keysOf(map).length),
  ...size('bytes', (bytes: Bytes) => bytes.value.length),
];
