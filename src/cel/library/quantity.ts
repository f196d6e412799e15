import { order } from '../compare.js';
import { scanCost, work } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque, double, int, toBigInt, type Int } from '../values.js';
import { overload, type Overload } from './overload.js';

/** `digits` × 10^`exponent`. */
class Quantity extends Opaque {
  readonly kind = 'kubernetes.Quantity';
  constructor(
    readonly digits: bigint,
    readonly exponent: number,
    /** Kubernetes holds it as a big decimal, and then never calls it an integer, even if it is one. */
    readonly big: boolean,
  ) {
    super();
  }

  equals(other: Quantity): boolean {
    return compare(this, other) === 0;
  }

  override rejects(other: unknown): boolean {
    return other instanceof Sum || super.rejects(other);
  }
}

/** The API server does not recognise the result of `add` or `sub` on the right of `==`. */
class Sum extends Quantity {}

const SYNTAX = /^([+-]?)0*(?!0)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const DECIMAL_SUFFIXES = 'num kMGTPE';
const MAX_INT = 2n ** 63n - 1n;
const fitsInt = (value: bigint): boolean => BigInt.asIntN(64, value) === value;

function tenTo(power: number): bigint {
  work(Math.ceil(power ** 1.5 / 16));
  return 10n ** BigInt(power);
}

function parseQuantity(text: string): Quantity | undefined {
  const match = text === '' ? null : SYNTAX.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal, power = '0'] = match;
  if (power.length > 18 && (power.replace(/^[+-]?0*/, '').length > 19 || !fitsInt(BigInt(power))))
    return undefined;
  work(Math.ceil(text.length ** 1.5 / 16));
  const shift = binary ? 10 * ('KMGTPE'.indexOf(binary) + 1) : 0;
  const suffix = decimal
    ? 3 * (DECIMAL_SUFFIXES.indexOf(decimal) - 3)
    : Number(BigInt.asIntN(32, BigInt(power)));
  const exponent = suffix - fraction.length;
  let digits = BigInt(whole + fraction) << BigInt(shift);
  const length = (whole.length || 1) + fraction.length;
  const short = binary ? fraction === '' && length + shift * 0.3 <= 14 : length <= 18;
  const signed = (value: bigint): bigint => (sign === '-' ? -value : value);
  if (short && exponent >= -9 && fitsInt(digits)) return new Quantity(signed(digits), exponent, false);

  if (!/^[+-]?\.?\d/.test(text)) return undefined;
  if (digits === 0n) return new Quantity(0n, exponent, true);
  // Rounded away from zero to whole billionths, and capped if the suffix is binary.
  if (exponent >= -9) digits *= tenTo(exponent + 9);
  else digits = (digits - 1n) / tenTo(-9 - exponent) + 1n;
  if (binary && digits > MAX_INT * tenTo(9)) return new Quantity(signed(MAX_INT), 0, true);
  return new Quantity(signed(digits), -9, true);
}

function digitsAt({ digits, exponent }: Quantity, lower: number): bigint {
  return exponent === lower || digits === 0n ? digits : digits * tenTo(exponent - lower);
}

function compare(a: Quantity, b: Quantity): number {
  const exponent = Math.min(a.exponent, b.exponent);
  return order(digitsAt(a, exponent), digitsAt(b, exponent));
}

function add(a: Quantity, b: Quantity, sign: bigint): Quantity {
  const small = !a.big && !b.big;
  if (small && sign < 0n && b.digits === -MAX_INT - 1n) {
    // Kubernetes negates the smallest int64 into itself.
    const wrapped = add(a, b, 1n);
    if (!wrapped.big) return wrapped;
  }
  if (small && b.digits === 0n) return new Sum(a.digits, a.exponent, false);
  if (small && a.digits === 0n) return new Sum(sign * b.digits, b.exponent, false);
  const exponent = Math.min(a.exponent, b.exponent);
  const [x, y] = [digitsAt(a, exponent), sign * digitsAt(b, exponent)];
  return new Sum(x + y, exponent, !(small && fitsInt(x) && fitsInt(y) && fitsInt(x + y)));
}

function asInteger(quantity: Quantity): Int | undefined {
  const { big, digits, exponent } = quantity;
  if (big || exponent < 0 || (exponent > 18 && digits !== 0n)) return undefined;
  const value = digitsAt(quantity, 0);
  return fitsInt(value) ? int(value) : undefined;
}

/** Go's `math.Pow10`, whose rounding shows in the result. */
function pow10(power: number): number {
  const [high, low] = [Math.trunc(power / 32) * 32, Math.abs(power % 32)];
  return power < 0 ? Number(`1e${high}`) / Number(`1e${low}`) : Number(`1e${high}`) * Number(`1e${low}`);
}

const ofInt = (value: Int): Quantity => new Quantity(toBigInt(value), 0, false);

export const quantity: Overload[] = [
  overload(
    'quantity(string): Quantity',
    (text: string) => parseQuantity(text) ?? fail('the string is not a valid quantity, such as "500Mi"'),
    scanCost,
  ),
  overload('isQuantity(string): bool', (text: string) => parseQuantity(text) !== undefined, scanCost),
  overload('sign(Quantity): int', (q: Quantity) => order(q.digits, 0n)),
  overload('(Quantity).isGreaterThan(Quantity): bool', (a: Quantity, b: Quantity) => compare(a, b) > 0),
  overload('(Quantity).isLessThan(Quantity): bool', (a: Quantity, b: Quantity) => compare(a, b) < 0),
  overload('(Quantity).compareTo(Quantity): int', compare),
  overload('(Quantity).asApproximateFloat(): double', (q: Quantity) =>
    double(Number(q.digits) * pow10(q.exponent)),
  ),
  overload(
    '(Quantity).asInteger(): int',
    (q: Quantity) => asInteger(q) ?? fail('the quantity is not an integer'),
  ),
  overload('(Quantity).isInteger(): bool', (q: Quantity) => asInteger(q) !== undefined),
  overload('(Quantity).add(Quantity): Quantity', (a: Quantity, b: Quantity) => add(a, b, 1n)),
  overload('(Quantity).add(int): Quantity', (a: Quantity, b: Int) => add(a, ofInt(b), 1n)),
  overload('(Quantity).sub(Quantity): Quantity', (a: Quantity, b: Quantity) => add(a, b, -1n)),
  overload('(Quantity).sub(int): Quantity', (a: Quantity, b: Int) => add(a, ofInt(b), -1n)),
];
