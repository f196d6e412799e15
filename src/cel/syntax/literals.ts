import { CelCompileError } from '../errors.js';
import { Bytes, Uint, double, int } from '../values.js';

const ESCAPE = /(\\(?:[xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|[^]))/;
const NAMED: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** The value of a string or bytes literal, given with its prefix and quotes. */
export function readQuoted(token: string, offset: number): string | Bytes {
  const [opening = '', prefix = '', quote = ''] = /^(\w*)('''(?=[^]{3})|"""(?=[^]{3})|.)/.exec(token) ?? [];
  const body = token.slice(opening.length, -quote.length).replace(/\r\n?/g, '\n');
  const isBytes = /b/i.test(prefix);
  const pieces = (/r/i.test(prefix) ? [body] : body.split(ESCAPE)).map((piece, i) => {
    if (i % 2 === 0) return Buffer.from(piece);
    const code = unescape(piece, isBytes);
    if (code === undefined) {
      throw new CelCompileError(`invalid escape ${piece}; double the backslash, or use r'…'`, offset);
    }
    return isBytes ? Buffer.of(code) : Buffer.from(String.fromCodePoint(code));
  });
  const bytes = Buffer.concat(pieces);
  return isBytes ? new Bytes(bytes) : bytes.toString();
}

function unescape(escape: string, isBytes: boolean): number | undefined {
  const letter = escape.charAt(1);
  if (escape.length === 2) return ('\\?"\'`'.includes(letter) ? letter : NAMED[letter])?.charCodeAt(0);
  if (/\d/.test(letter)) return parseInt(escape.slice(1), 8);
  if (isBytes && /u/i.test(letter)) return undefined;
  const code = parseInt(escape.slice(2), 16);
  return code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? undefined : code;
}

/** The value of a number literal. The sign belongs to it, or the smallest int could not be written. */
export function readNumber(token: string, negative: boolean, offset: number): unknown {
  if (!token.startsWith('0x') && /[.e]/i.test(token)) {
    const value = Number(token);
    if (Number.isFinite(value)) return double(negative ? -value : value);
  } else if (/u$/i.test(token)) {
    const value = BigInt(token.slice(0, -1));
    if (value < 2n ** 64n) return new Uint(value);
  } else {
    const value = negative ? -BigInt(token) : BigInt(token);
    if (BigInt.asIntN(64, value) === value) return int(value);
  }
  throw new CelCompileError(`the number ${token} is out of range`, offset);
}
