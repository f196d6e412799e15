import { compileRegex, mostWorkToCompile } from '../../cel/library/regex.js';
import { atom } from '../formula.js';
import { literal } from '../place.js';
import { QUANTITY } from '../shape.js';
import { cannot } from '../unsupported.js';
import { counted, isEmpty, ordered, scan, within, type Site } from './comparisons.js';
import { WORK_PER_COST } from './cost.js';
import { fold } from './fold.js';
import { all, listFrom } from './lists.js';
import { operand, truthOf, typeOf } from './operands.js';
import { bind, bindAll, bool, computed, constant, exactly, given, negated, when } from './value.js';
import type { Computed, Leaf, Truth, Value } from './value.js';

type Translation = (site: Site, a: Leaf, b: Leaf, name: string) => Value;

/** Translates a function or operator that evaluates all its operands. A method's target comes first. */
export function call(site: Site, name: string, member: boolean, args: Leaf[]): Value {
  const constants = args.flatMap((arg) => (arg.is === 'constant' ? [arg.value] : []));
  const folded = constants.length === args.length && name !== 'quantity' && fold(name, member, constants);
  if (folded) {
    site.charge(folded.cost);
    return constant(folded.value);
  }
  const translation = FUNCTIONS[`${name}/${args.length}`] ?? cannot(`uses ${name}, which the screen lacks`);
  return translation(site, args[0] as Leaf, args[1] as Leaf, name);
}

const test = (text: string, cost: number): Value => bool(exactly(atom(text, undefined, cost)));

const search: Translation = (site, a, b, name) => {
  const [text, part] = [operand(site.shape, a, 'string'), operand(site.shape, b, 'string')];
  const cost = name === 'contains' ? scan(text.max) * scan(part.max) : scan(Math.max(text.max, part.max));
  site.charge(cost);
  return test(`${text.text}.${name}(${part.text})`, cost + text.cost + part.cost);
};

const matches: Translation = (site, a, b) => {
  const pattern = b.is === 'constant' && typeof b.value === 'string' ? b.value : undefined;
  if (pattern === undefined) return cannot('takes a regular expression from the request');
  // Go and Scopegate may know different versions of Unicode.
  if (/\\p/i.test(pattern)) cannot('uses a Unicode class');
  const regex = compileRegex(pattern);
  const size = regex instanceof Error ? cannot('has an invalid regular expression') : regex.programSize();
  const text = operand(site.shape, a, 'string');
  const cost = scan(text.max) * Math.ceil(pattern.length / 4);
  const work = ((2 * text.max + 1) * size) / 6;
  // Scopegate sets aside this much work before it compiles a pattern that is not a literal.
  const deposit = mostWorkToCompile(pattern) + 15 * size;
  site.charge(cost + (work + deposit) / WORK_PER_COST);
  return test(`${text.text}.matches(${literal(pattern)})`, cost + text.cost);
};

const rewrite: Translation = (site, a, _, name) => {
  const { text, max, cost } = operand(site.shape, a, 'string');
  site.charge(scan(max));
  return computed('string', `${text}.${name}()`, max, cost + scan(max));
};

const size: Translation = (site, a) => {
  if (a.is === 'list') return when(isEmpty(a), constant(0), { is: 'positive', of: a });
  if (a.is === 'place') site.shape.need(a.place, 'sized');
  const { text, max, cost } =
    a.is === 'place'
      ? { ...a.place, max: site.shape.maxLength(a.place), cost: 0 }
      : operand(site.shape, a, 'string');
  site.charge(max / 10);
  return computed('int', `size(${text})`, max, cost);
};

const arithmetic: Translation = (site, a, b, op) =>
  bindAll([counted(a), counted(b)], (x, y) => {
    const [left, right] = [operand(site.shape, x, 'int'), operand(site.shape, y, 'int')];
    const divides = op === '/' || op === '%';
    if (divides && (y.is !== 'constant' || right.max === 0)) cannot('may divide by zero');
    const max = divides ? left.max : op === '*' ? left.max * right.max : left.max + right.max;
    if (max > Number.MAX_SAFE_INTEGER) cannot('may overflow');
    return computed('int', `(${left.text} ${op} ${right.text})`, max, left.cost + right.cost + 1);
  });

const plus: Translation = (site, a, b) => {
  if ((typeOf(a) ?? typeOf(b)) !== 'string') return arithmetic(site, a, b, '+');
  const [left, right] = [operand(site.shape, a, 'string'), operand(site.shape, b, 'string')];
  const max = left.max + right.max;
  site.charge(2 * scan(max));
  return computed('string', `(${left.text} + ${right.text})`, max, left.cost + right.cost + scan(max));
};

const toText: Translation = (site, a) => {
  if (typeOf(a) === 'string') return a;
  if (a.is !== 'place') {
    const { text, cost } = operand(site.shape, a, 'int');
    return computed('string', `string(${text})`, 20, cost);
  }
  site.shape.need(a.place, 'scalar');
  return computed('string', `string(${a.place.text})`, site.shape.maxLength(a.place));
};

const quantity = (site: Site, a: Leaf): Computed => {
  if (a.is === 'place') site.shape.need(a.place, 'quantity');
  else if (a.is !== 'constant' || !QUANTITY.test(String(a.value)))
    cannot('parses a quantity that is not plain');
  site.charge(20);
  return computed('quantity', `quantity(${operand(site.shape, a, 'string').text})`, 1, 10);
};

const onQuantities: Translation = (site, a, b, name) => {
  if (a.is !== 'computed' || b.is !== 'computed' || a.type !== 'quantity' || b.type !== 'quantity')
    return cannot(`uses ${name} on what is not a quantity`);
  site.charge(10);
  const [text, cost] = [`${a.text}.${name}(${b.text})`, a.cost + b.cost];
  return name === 'compareTo' ? computed('int', text, 1, cost) : test(text, cost);
};

/** With `inside`, whether every item of `b` is in `a`. Without, whether none is. */
function subset(site: Site, a: Leaf, b: Leaf, inside: boolean): Truth {
  const [whole, part] = [listFrom(site.shape, a, 'list'), listFrom(site.shape, b, 'list')];
  const each: Site = { ...site, charge: (cost) => site.charge(part.maxItems * (cost + 1)) };
  const found = all(part, (item) => {
    const truth = truthOf(bind(item, (leaf) => within(each, leaf, a)));
    return inside ? truth : negated(truth);
  });
  return truthOf(given([whole], bool(found)));
}

/** By name and number of operands. */
const FUNCTIONS: Record<string, Translation> = {
  '</2': (site, a, b) => ordered(site, '<', a, b),
  '<=/2': (site, a, b) => ordered(site, '<=', a, b),
  '>/2': (site, a, b) => ordered(site, '>', a, b),
  '>=/2': (site, a, b) => ordered(site, '>=', a, b),
  'in/2': within,
  'size/1': size,
  '+/2': plus,
  '-/2': arithmetic,
  '*/2': arithmetic,
  '//2': arithmetic,
  '%/2': arithmetic,
  'string/1': toText,
  'startsWith/2': search,
  'endsWith/2': search,
  'contains/2': search,
  'matches/2': matches,
  'lowerAscii/1': rewrite,
  'upperAscii/1': rewrite,
  'quantity/1': quantity,
  'isQuantity/1': (site, a) => given([quantity(site, a)], constant(true)),
  'isLessThan/2': onQuantities,
  'isGreaterThan/2': onQuantities,
  'compareTo/2': onQuantities,
  'sets.contains/2': (site, a, b) => bool(subset(site, a, b, true)),
  'sets.intersects/2': (site, a, b) => bool(negated(subset(site, a, b, false))),
};
