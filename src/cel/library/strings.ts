import { charge, scanCost, traversal, work, workOnText } from '../cost.js';
import { fail } from '../errors.js';
import { kindOf, type Int } from '../values.js';
import { countCodePoints, unitOffset, widthAt } from './code-points.js';
import { overload, type Overload } from './overload.js';

function place(text: string, index: Int): number {
  const unit = unitOffset(text, Number(index));
  return unit < 0 ? fail('index out of range') : unit;
}

function charAt(text: string, index: Int): string {
  const unit = place(text, index);
  return text.slice(unit, unit + widthAt(text, unit));
}

function search(text: string, part: string, from: Int, backwards: boolean): Int {
  if (part === '') return from;
  if (from < 0) fail('index out of range');
  const start = unitOffset(text, Number(from));
  if (start < 0 || start === text.length) return -1;
  // V8 searches backwards naively.
  if (backwards) workOnText((start * part.length) / 8);
  const unit = backwards ? text.lastIndexOf(part, start) : text.indexOf(part, start);
  return unit < 0 ? -1 : countCodePoints(text.slice(0, unit));
}

function lastIndexOf(text: string, part: string, from?: Int): Int {
  if (from !== undefined) return search(text, part, from, true);
  const length = countCodePoints(text);
  if (part === '') return length;
  return length === 0 ? -1 : search(text, part, length - 1, true);
}

function substring(text: string, start: Int, end?: Int): string {
  if (end !== undefined && start > end) fail('invalid substring range');
  return text.slice(place(text, start), end === undefined ? undefined : place(text, end));
}

/** At most `limit` pieces, of which the last is the rest; any number if `limit` is negative. */
function split(text: string, separator: string, limit: Int = -1): string[] {
  if (limit === 0) return [];
  const pieces = separator === '' ? Array.from(text) : text.split(separator);
  work(pieces.length);
  if (limit > 0 && pieces.length > limit) pieces.push(pieces.splice(Number(limit) - 1).join(separator));
  return pieces;
}

function replace(text: string, old: string, replacement: string, limit: Int = -1): string {
  // The empty string is found before each code point, and at the end.
  const pieces = old === '' ? ['', ...text, ''] : text.split(old);
  if (limit >= 0 && pieces.length - 1 > limit) pieces.push(pieces.splice(Number(limit)).join(old));
  work(pieces.length);
  workOnText((pieces.length - 1) * replacement.length);
  return pieces.join(replacement);
}

function join(list: unknown[], separator = ''): string {
  work(list.length);
  let length = Math.max(0, list.length - 1) * separator.length;
  for (const item of list) {
    length += typeof item === 'string' ? item.length : fail(`join: an item is ${kindOf(item)}, not string`);
  }
  charge(traversal(2 * length));
  return list.join(separator);
}

// Go's spaces. JavaScript's `trim` differs on U+0085 and U+FEFF.
const SPACE = /\p{White_Space}/u;

export function trim(text: string): string {
  let start = 0;
  let end = text.length;
  while (start < end && SPACE.test(text.charAt(start))) start++;
  while (end > start && SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

const ESCAPES = new Map(
  Array.from('\x07\b\f\n\r\t\v\\"', (char, i) => [char, `\\${'abfnrtv\\"'.charAt(i)}`]),
);

function quote(text: string): string {
  return `"${Array.from(text, (char) => ESCAPES.get(char) ?? char).join('')}"`;
}

const NON_ASCII = /[\u0080-\uffff]/;

function lowerAscii(text: string): string {
  return NON_ASCII.test(text) ? text.replace(/[A-Z]+/g, (run) => run.toLowerCase()) : text.toLowerCase();
}

function upperAscii(text: string): string {
  return NON_ASCII.test(text) ? text.replace(/[a-z]+/g, (run) => run.toUpperCase()) : text.toUpperCase();
}

const searchCost = (text: string): number => Math.floor(text.length * 0.1);
const containsCost = (text: string, part: string): number => scanCost(text) * scanCost(part);
const rewriteCost = (text: string): number => traversal(2 * text.length);
/** `join` charges for itself, once it knows the length of its result. */
const chargedWithin = (): number => 0;
const startsWith = (text: string, part: string): boolean => text.startsWith(part);
const endsWith = (text: string, part: string): boolean => text.endsWith(part);
const contains = (text: string, part: string): boolean => text.includes(part);
const indexOf = (text: string, part: string, from: Int = 0): Int => search(text, part, from, false);
const escapeKey = (key: string): string => key.replaceAll('~', '~0').replaceAll('/', '~1');

export const strings: Overload[] = [
  overload('(string).startsWith(string): bool', startsWith, scanCost),
  overload('(string).endsWith(string): bool', endsWith, scanCost),
  overload('(string).contains(string): bool', contains, containsCost),
  overload('(string).charAt(int): string', charAt),
  overload('(string).indexOf(string): int', indexOf, searchCost),
  overload('(string).indexOf(string, int): int', indexOf, searchCost),
  overload('(string).lastIndexOf(string): int', lastIndexOf, searchCost),
  overload('(string).lastIndexOf(string, int): int', lastIndexOf, searchCost),
  overload('(string).lowerAscii(): string', lowerAscii, scanCost),
  overload('(string).upperAscii(): string', upperAscii, scanCost),
  overload('(string).replace(string, string): string', replace, rewriteCost),
  overload('(string).replace(string, string, int): string', replace, rewriteCost),
  overload('(string).split(string): list<string>', split, rewriteCost),
  overload('(string).split(string, int): list<string>', split, rewriteCost),
  overload('(string).substring(int): string', substring, scanCost),
  overload('(string).substring(int, int): string', substring, scanCost),
  overload('(string).trim(): string', trim, scanCost),
  overload('(list<string>).join(): string', join, chargedWithin),
  overload('(list<string>).join(string): string', join, chargedWithin),
  overload('strings.quote(string): string', quote, scanCost),
  overload('jsonpatch.escapeKey(string): string', escapeKey, scanCost),
];
