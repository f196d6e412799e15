import { tryCompare } from '../compare.js';
import { scanCost, work, workOnText } from '../cost.js';
import { CelCompileError, fail } from '../errors.js';
import type { Expr } from '../syntax/expr.js';
import {
  Bytes,
  Duration,
  Timestamp,
  TypeValue,
  Uint,
  isInt,
  isMap,
  keysOf,
  kindOf,
  lookUp,
  toBigInt,
  toNumber,
} from '../values.js';
import { decode, formatDouble } from './conversions.js';
import { overload, type CallSite, type Overload } from './overload.js';
import { formatDuration, formatTimestamp } from './time-text.js';

const CLAUSE = /%(?:%|(?:\.(\d+))?([^]?))/g;
const VERBS = /^[sdfeboxX]$/;

const wrongType = (verb: string, value: unknown): never =>
  fail(`format: %${verb} does not take ${kindOf(value)}`);

/** Go's `%q`. */
function quoted(text: string): string {
  work(text.length);
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (char) => {
    const named = 'abfnrtv"\\'['\x07\b\f\n\r\t\v"\\'.indexOf(char)];
    const code = char.codePointAt(0) ?? 0;
    const [letter, width] = code < 0x80 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return `\\${named ?? letter + code.toString(16).padStart(width, '0')}`;
  });
  return `"${escaped}"`;
}

/** Rounds the exact value half to even, as Go does and `toFixed` does not. */
function fixed(value: number, places: number): string {
  work(100 + places * 10);
  let [scaled, doublings] = [Math.abs(value), 0n];
  for (; !Number.isInteger(scaled); doublings++) scaled *= 2;
  const exact = BigInt(scaled) * 10n ** BigInt(places);
  let digits = exact >> doublings;
  const excess = 2n * (exact - (digits << doublings)) - (1n << doublings);
  if (excess > 0n || (excess === 0n && digits % 2n === 1n)) digits++;
  const text = String(digits).padStart(places + 1, '0');
  return (value < 0 ? '-' : '') + (places > 0 ? `${text.slice(0, -places)}.${text.slice(-places)}` : text);
}

/** Inside a list or map, values look like literals. */
function member(value: unknown): string {
  if (typeof value === 'string') return quoted(value);
  if (value instanceof Bytes) return `b${quoted(decode(value))}`;
  if (value instanceof Duration) return `duration("${formatDuration(value)}")`;
  if (value instanceof Timestamp) return `timestamp("${formatTimestamp(value)}")`;
  if (kindOf(value) !== 'double') return plain(value);
  const number = toNumber(value) ?? NaN;
  if (Object.is(number, -0)) return '-0.000000';
  return Number.isFinite(number) ? fixed(number, 6) : `"${formatDouble(number)}"`;
}

function plain(value: unknown): string {
  work(8);
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return String(value);
  if (isInt(value)) return String(toBigInt(value));
  if (value instanceof Uint || value instanceof TypeValue) return String(value.value);
  if (value instanceof Bytes) return decode(value);
  if (value instanceof Duration) return formatDuration(value);
  if (value instanceof Timestamp) return formatTimestamp(value);
  if (Array.isArray(value)) return `[${value.map(member).join(', ')}]`;
  if (!isMap(value)) return formatDouble(toNumber(value) ?? wrongType('s', value));
  const entries = keysOf(value).map((key) => [member(key), member(lookUp(value, key))]);
  entries.sort(([a], [b]) => tryCompare(a, b) ?? 0);
  return `{${entries.map((entry) => entry.join(':')).join(', ')}}`;
}

/** In the en-US locale, as the API server prints it. */
function decimal(verb: string, value: unknown, precision: number): string {
  const special = value === 'NaN' || value === 'Infinity' || value === '-Infinity';
  if (!special && kindOf(value) !== 'double') wrongType(verb, value);
  const number = toNumber(value) ?? Number(value);
  if (!Number.isFinite(number)) return Number.isNaN(number) ? 'NaN' : number > 0 ? '∞' : '-∞';
  if (verb === 'e') fail('format: %e is unsupported');
  return fixed(number, precision).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','));
}

function clause(verb: string, value: unknown, precision: number): string {
  if (verb === 's') return plain(value);
  if (verb === 'f' || verb === 'e') return decimal(verb, value, precision);
  const radix = { d: 10, b: 2, o: 8 }[verb] ?? 16;
  let text: string;
  if (isInt(value)) text = toBigInt(value).toString(radix);
  else if (value instanceof Uint) text = value.value.toString(radix);
  else if (radix === 2 && typeof value === 'boolean') text = value ? '1' : '0';
  else if (radix === 16 && typeof value === 'string') text = Buffer.from(value).toString('hex');
  else text = radix === 16 && value instanceof Bytes ? value.value.toString('hex') : wrongType(verb, value);
  return verb === 'X' ? text.toUpperCase() : text;
}

function format(template: string, args: unknown[]): string {
  let used = 0;
  return template.replace(CLAUSE, (whole, precision: string = '6', verb: string) => {
    if (whole === '%%') return '%';
    if (!VERBS.test(verb)) fail('format: unrecognized clause');
    if (used >= args.length) fail('format: too few arguments');
    const text = clause(verb, args[used++], Number(precision));
    workOnText(text.length);
    return text;
  });
}

const INTEGERS = ['int', 'uint'];
const PRINTABLE = /^(bool|bytes|double|int|uint|string|list|map|type|null_type|google\..*)$/;
const TAKES: Record<string, string[]> = {
  d: INTEGERS,
  o: INTEGERS,
  b: [...INTEGERS, 'bool'],
  x: [...INTEGERS, 'string', 'bytes'],
  f: ['double', 'string'],
};

function partsOf(expr: Expr): Expr[] {
  const members = expr.op === 'list' ? expr.items : expr.op === 'map' ? expr.entries : [];
  return members.flatMap(({ value }) => [value, ...partsOf(value)]);
}

/** Where both the template and the list are literals, the API server checks them at compile time. */
function check({ constants: [template], operands: [target, list], typeOf }: CallSite): undefined {
  if (typeof template !== 'string') return;
  const refuse = (message: string): never => {
    throw new CelCompileError(message, target?.offset ?? 0);
  };
  const verbs = [...template.matchAll(CLAUSE)].flatMap(([whole, , verb = '']) =>
    whole === '%%' ? [] : [verb],
  );
  if (verbs.includes('e')) refuse('the format clause %e is unsupported; use %f or %s');
  if (list?.op !== 'list') return;
  if (verbs.length !== list.items.length) {
    refuse(`the format has ${verbs.length} clauses for ${list.items.length} arguments`);
  }
  list.items.forEach(({ value }, i) => {
    const verb = verbs[i] ?? '';
    if (!VERBS.test(verb)) refuse(`unknown format clause "%${verb}"; write %% for a percent sign`);
    for (const part of [value, ...partsOf(value)]) {
      const { name } = typeOf(part);
      const fits = name === 'dyn' || (TAKES[verb.toLowerCase()]?.includes(name) ?? PRINTABLE.test(name));
      if (!fits) refuse(`the format clause %${verb} does not take ${name}`);
    }
  });
}

export const interpolation: Overload[] = [
  overload('(string).format(list<dyn>): string', format, scanCost, check),
];
