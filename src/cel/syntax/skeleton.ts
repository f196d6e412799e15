import { CelCompileError } from '../errors.js';

/**
 * The parser departs from the API server's in its literals, its reserved words, the precedence of `==`, and
 * by lacking `[?x]` and `{?k: v}`. So it is given a skeleton, in which such tokens are replaced by harmless
 * ones of the same length, and the real ones are read back by offset.
 */
export interface Skeleton {
  text: string;
  /** The source's token at each offset where one starts. */
  tokens: Map<number, string>;
  /** Where a list item or map entry is marked with `?`. */
  optionals: Set<number>;
}

const RAW = String.raw`[bB]?[rR](?:'''[^]*?'''|"""[^]*?"""|'[^'\r\n]*'|"[^"\r\n]*")`;
const quoted = (q: string): string =>
  String.raw`[bB]?(?:${q}{3}(?:\\[^]|[^\\])*?${q}{3}|${q}(?:\\.|[^\\${q}\r\n])*${q})`;
const TOKEN = new RegExp(
  [
    String.raw`(?<space>[ \t\r\n\f]+|//[^\n]*)`,
    `(?<string>${RAW}|${quoted("'")}|${quoted('"')})`,
    String.raw`(?<number>0x[\da-fA-F]+[uU]?|\d*\.\d+(?:[eE][+-]?\d+)?|\d+(?:[eE][+-]?\d+|[uU])?)`,
    String.raw`(?<word>[A-Za-z_]\w*)`,
    String.raw`[=!<>]=|&&|\|\||[^]`,
  ].join('|'),
  'g',
);
const STAND_INS = new Map([
  ['==', '<='],
  ['!=', '>='],
  ['__proto__', '_________'],
  ['prototype', '_________'],
]);

export function skeletonOf(source: string): Skeleton {
  const skeleton: Skeleton = { text: '', tokens: new Map(), optionals: new Set() };
  /** For each open bracket, whether it opens a list or a map. */
  const inAggregate: boolean[] = [];
  let previous = '';
  let afterOperand = false;

  for (const { 0: token, index: offset, groups = {} } of source.matchAll(TOKEN)) {
    const refuse = (message: string): never => {
      throw new CelCompileError(message, offset);
    };
    if (groups.space) {
      skeleton.text += ' '.repeat(token.length);
      continue;
    }
    let standIn = STAND_INS.get(token) ?? token;
    const atItem = inAggregate.at(-1) === true && ['[', '{', ','].includes(previous);
    if (groups.string) standIn = `'${' '.repeat(token.length - 2)}'`;
    else if (groups.number) standIn = '0'.padEnd(token.length);
    else if (token === '?' && atItem) {
      skeleton.optionals.add(offset);
      standIn = ' ';
    } else if (token === ',' && atItem && previous !== ',' && /^\s*[\]}]/.test(source.slice(offset + 1))) {
      standIn = ' ';
    } else if (token === '.' && !afterOperand && previous !== '.') standIn = ' ';
    else if (token === '{' && afterOperand)
      refuse('message literals, such as Object{…}, are unsupported; use a map');
    else if (token === '`') refuse("back-quoted field names are unsupported; write x['name']");
    else if (token === "'" || token === '"') refuse('this string is not closed on its line');
    else if (token === '=') refuse('unexpected "="; did you mean "=="?');
    else if (token === ')' && previous === ',') refuse('an argument is missing after the comma');

    if (token === '(' || token === '[' || token === '{') inAggregate.push(token !== '(' && !afterOperand);
    const closes = token === ')' || token === ']' || token === '}';
    if (closes) inAggregate.pop();
    afterOperand =
      closes || (token !== 'in' && (groups.word ?? groups.number ?? groups.string) !== undefined);
    previous = token;
    skeleton.tokens.set(offset, token);
    skeleton.text += standIn;
  }
  return skeleton;
}
