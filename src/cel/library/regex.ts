import { RE2JS, RE2JSException } from 're2js';
import { traversal, work } from '../cost.js';
import { CelCompileError, fail } from '../errors.js';
import type { Int } from '../values.js';
import { widthAt } from './code-points.js';
import { overload, type Overload } from './overload.js';
import { prepared } from './prepared.js';

type Search = (regex: RE2JS, text: string, limit?: Int) => unknown;

/** Patterns that are computed, most often from parameters. */
const computed = prepared({
  name: 'regex',
  cacheSize: 128,
  make(pattern) {
    try {
      return RE2JS.compile(pattern);
    } catch (error) {
      if (!(error instanceof RE2JSException)) throw error;
      return null;
    }
  },
  // Repetition multiplies a pattern, by how much is known only afterwards.
  atMost: (pattern) => 1000 + pattern.length * (/\{\d\d/.test(pattern) ? 2000 : 200),
  actual: (pattern, regex) => 1000 + pattern.length * 200 + regex.programSize() * 15,
});

/** The cost goes by the pattern's length, which understates one such as `a{1000}`. */
function workOnSearch(regex: RE2JS, length: number): void {
  work(Math.ceil(((length + 1) * regex.programSize()) / 6));
}

function matches(regex: RE2JS, text: string): boolean {
  return regex.test(text);
}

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
    try {
      const regex = RE2JS.compile(pattern);
      return (text: string, _: string, limit?: Int) => run(regex, text, limit);
    } catch (error) {
      if (!(error instanceof RE2JSException)) throw error;
      throw new CelCompileError(`${error.message}; the syntax is RE2's`, operands[1]?.offset ?? 0);
    }
  });
}

export const regex: Overload[] = [
  searching('matches(string, string): bool', matches),
  searching('(string).matches(string): bool', matches),
  searching('(string).find(string): string', find),
  searching('(string).findAll(string): list<string>', findAll),
  searching('(string).findAll(string, int): list<string>', findAll),
];
