import { COSTS, QUOTE } from '../kube/json-stream.js';
import { ORDINARY_GROWTH } from '../runtime/size.js';

/** A key that is an index ends in a digit, a quote, and a colon or a space. Two pairs of bytes share those three. */
const OPENS_KEY = { digitAndQuote: 0x100, digit: 0x200 };
const CLOSES_KEY = { colon: 0x400, quoteAndColon: 0x800 };

const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;
const isColonOrSpace = (byte: number): boolean => byte === 0x3a || byte <= 0x20;
/** Both ends of a string count, since nothing here knows which is which. */
const costOf = (byte: number): number => (COSTS[byte] as number) / (byte === QUOTE ? 2 : 1);

let table: Uint16Array | undefined;

function makeTable(): Uint16Array {
  const pair = new Uint16Array(1);
  const bytes = new Uint8Array(pair.buffer);
  return new Uint16Array(1 << 16).map((_, index) => {
    pair[0] = index;
    const [a, b] = [bytes[0] as number, bytes[1] as number];
    return (
      (costOf(a) + costOf(b)) |
      (isDigit(a) && b === QUOTE ? OPENS_KEY.digitAndQuote : 0) |
      (isDigit(b) ? OPENS_KEY.digit : 0) |
      (isColonOrSpace(a) ? CLOSES_KEY.colon : 0) |
      (a === QUOTE && isColonOrSpace(b) ? CLOSES_KEY.quoteAndColon : 0)
    );
  });
}

/** Whether the digits before `end` may be all of their key, as they are not in `fieldsV1`. An escape may spell one. */
function endsInIndex(json: Buffer, end: number): boolean {
  let at = end - 1;
  if (json[at] === QUOTE) at--;
  while (isDigit(json[at] ?? 0)) at--;
  return json[at] === QUOTE || json[at] === 0x75;
}

/**
 * What it takes to parse, in a third of a JsonScanner's time. It errs high, since punctuation in strings counts too.
 * Undefined if that comes to more than is ordinary, or a key may be an index. The buffer must begin at an even offset.
 */
export function plainSize(json: Buffer): number | undefined {
  const entries = (table ??= makeTable());
  const pairs = new Uint16Array(json.buffer, json.byteOffset, json.length >> 1);
  let size = json.length + (json.length % 2) * costOf(json.at(-1) ?? 0);
  for (let at = 0, last = 0; at < pairs.length; at++) {
    const entry = entries[pairs[at] as number] as number;
    size += entry & 0xff;
    if ((last & (entry >> 2)) >> 8 && endsInIndex(json, 2 * at)) return undefined;
    last = entry;
  }
  return size <= ORDINARY_GROWTH * json.length ? size : undefined;
}
