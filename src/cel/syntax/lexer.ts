import { CelCompileError } from '../errors.js';

export interface Token {
  kind: 'string' | 'number' | 'word' | 'symbol' | 'end';
  /** As written, so a string keeps its quotes and never equals a word or a symbol. */
  text: string;
  offset: number;
}

const SPACE = /[ \t\r\n\f]+|\/\/[^\n]*/y;
const RAW = String.raw`[bB]?[rR](?:'''[^]*?'''|"""[^]*?"""|'[^'\r\n]*'|"[^"\r\n]*")`;
const quoted = (q: string): string =>
  String.raw`[bB]?(?:${q}{3}(?:\\[^]|[^\\])*?${q}{3}|${q}(?:\\.|[^\\${q}\r\n])*${q})`;
const PATTERNS: [Token['kind'], RegExp][] = [
  ['string', new RegExp([RAW, quoted("'"), quoted('"')].join('|'), 'y')],
  ['number', /0x[\da-fA-F]+[uU]?|\d*\.\d+(?:[eE][+-]?\d+)?|\d+(?:[eE][+-]?\d+|[uU])?/y],
  ['word', /[A-Za-z_]\w*/y],
  ['symbol', /[=!<>]=|&&|\|\||[-+*/%!<>?:.,()[\]{}]/y],
];

function match(pattern: RegExp, source: string, offset: number): string | undefined {
  pattern.lastIndex = offset;
  return pattern.exec(source)?.[0];
}

/** The first token at or after `from`. */
export function tokenAt(source: string, from: number): Token {
  let offset = from;
  while (match(SPACE, source, offset)) offset = SPACE.lastIndex;
  if (offset >= source.length) return { kind: 'end', text: '', offset };
  for (const [kind, pattern] of PATTERNS) {
    const text = match(pattern, source, offset);
    if (text) return { kind, text, offset };
  }
  throw new CelCompileError(whyNoToken(source, offset), offset);
}

function whyNoToken(source: string, offset: number): string {
  const [character = ''] = source.slice(offset, offset + 2);
  if (character === "'" || character === '"') return 'this string is not closed on its line';
  if ('=&|'.includes(character)) return `unexpected "${character}"; did you mean "${character.repeat(2)}"?`;
  // CEL's grammar has them, but the API server leaves them switched off.
  const field = match(/`[\w./ -]+`/y, source, offset)?.slice(1, -1);
  if (field) return `Kubernetes does not accept back-quoted field names; write x['${field}']`;
  const code = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0');
  return `syntax error: unexpected ${/[!-~]/.test(character) ? `"${character}"` : `character U+${code}`}`;
}
