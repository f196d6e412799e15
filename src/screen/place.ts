import { isIdentifier } from '../cel/syntax/parse.js';
import { atom, membership, type Formula } from './formula.js';
import { cannot } from './unsupported.js';

/** What a loop's variable takes: the items of a list, or the keys of a map. */
export const ITEMS = Symbol('items');
/** What is under any key of a map. */
export const VALUES = Symbol('values');
export type Path = readonly (string | typeof ITEMS | typeof VALUES)[];

/** A part of the request: its CEL in the condition, and its path, which in a loop stands for every item. */
export interface Place {
  readonly text: string;
  readonly path: Path;
}

/** `request` is wrapped in `dyn`, like the objects, so that the API server's type check never refuses a condition. */
export const root = (input: string): Place => ({
  text: input === 'request' ? 'dyn(request)' : input,
  path: [input],
});

export const field = ({ text, path }: Place, name: string): Place => ({
  text: isIdentifier(name) ? `${text}.${name}` : `${text}[${literal(name)}]`,
  path: [...path, name],
});

/** It cannot fail where the place holds a map. */
export const has = ({ text }: Place, name: string): Formula =>
  isIdentifier(name) ? atom(`has(${text}.${name})`) : membership(literal(name), text);

export function literal(value: unknown): string {
  if (Array.isArray(value)) {
    if (value.some((item) => typeof item !== typeof value[0] || typeof item === 'object'))
      cannot('compares with a list that is not of plain values');
    return `[${value.map(literal).join(', ')}]`;
  }
  // Text that is not valid UTF-8 reaches a webhook with U+FFFD in it, but a condition as it is.
  const isText = typeof value === 'string' && !/[\p{Surrogate}\ufffd]/u.test(value);
  if (isText || value === null || typeof value === 'boolean' || Number.isSafeInteger(value))
    return JSON.stringify(value);
  return cannot('compares with something other than text, a whole number or a bool');
}
