import { work, workOnText } from '../cost.js';

// CEL counts code points, and JavaScript UTF-16 units. They differ only in text that has surrogates.
const SURROGATE = /[\ud800-\udfff]/;

export function countCodePoints(text: string): number {
  workOnText(text.length / 8);
  if (!SURROGATE.test(text)) return text.length;
  work(text.length >> 1);
  let count = 0;
  for (let i = 0; i < text.length; i += widthAt(text, i)) count++;
  return count;
}

export function widthAt(text: string, unit: number): number {
  return (text.codePointAt(unit) ?? 0) > 0xffff ? 2 : 1;
}

/** Where code point number `index` starts, or -1. The index just past the last one is valid. */
export function unitOffset(text: string, index: number): number {
  if (index < 0 || index > text.length) return -1;
  workOnText(text.length / 8);
  if (!SURROGATE.test(text)) return index;
  work(index >> 1);
  let unit = 0;
  for (let i = 0; i < index; i++) unit += widthAt(text, unit);
  return unit > text.length ? -1 : unit;
}
