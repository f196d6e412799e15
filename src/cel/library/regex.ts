import { RE2JS, RE2JSException } from 're2js';
import { traversal, work } from '../cost.js';
import { CelCompileError, fail } from '../errors.js';
import type { Int } from '../values.js';
import { widthAt } from './code-points.js';
import { overload, type Overload } from './overload.js';
import { prepared } from './prepared.js';

type Search = (regex: RE2JS, text: string, limit?: Int) => unknown;

/** Returns the exception for an invalid pattern, since each caller reports it differently. */
export function compileRegex(pattern: string): RE2JS | RE2JSException {
  try {
    return RE2JS.compile(pattern);
  } catch (error) {
    if (error instanceof RE2JSException) return error;
    throw error;
  }
}

/** A repetition such as `a{1000}` multiplies a pattern, and by how much is known only once it is compiled. */
export const mostWorkToCompile = (pattern: string): number =>
  1000 + pattern.length * (/\{\d\d/.test(pattern) ? 2000 : 200);

/** For patterns that are not literals, which most often come from params. */
const computed = prepared({
  name: 'regex',
  cacheSize: 128,
  make(pattern) {
    const regex = compileRegex(pattern);
    return regex instanceof RE2JS ? regex : null;
  },
  atMost: mostWorkToCompile,
  actual: (pattern, regex) => 1000 + pattern.length * 200 + regex.programSize() * 15,
});

/** The API server's cost goes by the pattern's length, which understates one such as `a{1000}`. */
function workOnSearch(regex: RE2JS, length: number): void {
  work(Math.ceil(((length + 1) * regex.programSize()) / 6));
}

const matches: Search = (regex, text) => regex.test(text);

function find(regex: RE2JS, text: string): string {
  const matcher = regex.matcher(text);
  return matcher.find() ? (matcher.group() ?? '') : '';
}

function findAll(regex: RE2JS, text: string, limit: Int = -1): string[] {
  const matcher = regex.matcher(text);
  const found: string[] = [];
  let previousEnd = -1;
  for (let from = 0; from <= text.length && (limit < 0 || found.length < limit) && matcher.find(from);) {
    const [start, end] = [matcher.start(), matcher.end()];
    // Each search may read to the end of the text.
    work(10);
    workOnSearch(regex, text.length - from);
    // Go ignores an empty match that touches the one before it.
    if (end > start || start !== previousEnd) found.push(text.slice(start, end));
    previousEnd = end;
    from = end > start ? end : end + widthAt(text, end);
  }
  return found;
}

function cost(text: string, pattern: string): number {
  return traversal(text.length + 1) * Math.ceil(pattern.length / 4);
}

function searching(signature: string, search: Search): Overload {
  const run = (regex: RE2JS, text: string, limit?: Int): unknown => {
    workOnSearch(regex, text.length);
    return search(regex, text, limit);
  };
  const general = (text: string, pattern: string, limit?: Int): unknown =>
    run(computed(pattern) ?? fail('invalid regular expression'), text, limit);
  return overload(signature, general, cost, ({ constants: [, pattern], operands }) => {
    if (typeof pattern !== 'string') return undefined;
    const regex = compileRegex(pattern);
    if (regex instanceof RE2JS) return (text: string, _: string, limit?: Int) => run(regex, text, limit);
    throw new CelCompileError(`${regex.message}; the syntax is RE2's`, operands[1]?.offset ?? 0);
  });
}

export const regex: Overload[] = [
  searching('matches(string, string): bool', matches),
  searching('(string).matches(string): bool', matches),
  searching('(string).find(string): string', find),
  searching('(string).findAll(string): list<string>', findAll),
  searching('(string).findAll(string, int): list<string>', findAll),
];
