import { makeRoom } from '../runtime/garbage.js';
import { COST, MAX_GROWTH, MAX_SLOTS, ORDINARY_GROWTH } from '../runtime/size.js';

export const QUOTE = 0x22;
export const COLON = 0x3a;
export const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_MAP = 0x7b;
const OPEN_LIST = 0x5b;

export const opens = (byte: number): boolean => byte === OPEN_MAP || byte === OPEN_LIST;
export const closes = (byte: number): boolean => byte === OPEN_MAP + 2 || byte === OPEN_LIST + 2;

/** What each byte outside a string adds to the parsed size. A key has paid for its text already. */
export const COSTS = new Uint8Array(256);
COSTS[OPEN_MAP] = COST.map + COST.member;
COSTS[OPEN_LIST] = COST.list + COST.member;
COSTS[COMMA] = COST.member;
COSTS[QUOTE] = COST.text;
COSTS[COLON] = COST.key - COST.text;

/** The index that a string spells with one more byte, or -1. An escape may stand for any digit. */
function indexWith(index: number, byte: number): number {
  if (byte === BACKSLASH || index === MAX_SLOTS) return MAX_SLOTS;
  const digit = byte - 0x30;
  return digit >= 0 && digit <= 9 && index * 10 + digit < MAX_SLOTS ? index * 10 + digit : -1;
}

/** Reads JSON in chunks, without parsing or holding any of it. */
export class JsonScanner {
  inString = false;
  private escaped = false;
  private index = -1;
  /** By depth, the slots that each open map has paid for. Depths wrap around, which can only count some twice. */
  private readonly slots = new Uint16Array(32);
  private depth = 0;

  /**
   * Returns what the chunk takes to parse: its length, and the `sizeOf` what it becomes. `visit` is shown each byte
   * outside a string, and the quotes at both ends of one.
   */
  scan(chunk: Buffer, visit?: (byte: number, at: number) => void): number {
    let { inString, escaped, index, depth } = this;
    const { slots } = this;
    let size = chunk.length;
    for (let at = 0; at < chunk.length; at++) {
      let byte = chunk[at] as number;
      if (inString) {
        // Most bytes are in strings that spell no index, and this loop is all that they cost.
        if (index < 0 && !escaped)
          while (byte !== QUOTE && byte !== BACKSLASH && at + 1 < chunk.length) byte = chunk[++at] as number;
        if (escaped || byte !== QUOTE) {
          escaped = !escaped && byte === BACKSLASH;
          if (index >= 0) index = indexWith(index, byte);
          continue;
        }
        inString = false;
      } else {
        size += COSTS[byte] as number;
        if (byte === QUOTE) {
          inString = true;
          index = 0;
        } else if (byte === OPEN_MAP) slots[++depth & 31] = 0;
        else if (byte === OPEN_MAP + 2) slots[depth-- & 31] = 0;
        else if (byte === COLON && index > (slots[depth & 31] as number)) {
          size += COST.slot * (index - (slots[depth & 31] as number));
          slots[depth & 31] = index;
        }
      }
      visit?.(byte, at);
    }
    this.inString = inString;
    this.escaped = escaped;
    this.index = index;
    this.depth = depth;
    return size;
  }
}

/**
 * Cuts the API server's JSON into objects as it arrives, so that only one is held at a time: the items of a list,
 * or the events of a watch. It works on bytes, since a piece cut from a string keeps the whole string alive.
 */
export class JsonSplitter {
  private readonly scanner = new JsonScanner();
  private depth = 0;
  /** The depth at which objects are cut out. In a list, only while inside its one array. */
  private cutAt: number | undefined;
  private object: Buffer[] | undefined;
  private readonly around: Buffer[] = [];
  private excess = 0;

  constructor(private readonly of: 'list' | 'watch') {
    if (of === 'watch') this.cutAt = 0;
  }

  /** The text of each object that ends in this chunk, and what the chunk takes to parse. */
  push(chunk: Buffer): { texts: Buffer[]; size: number } {
    const texts: Buffer[] = [];
    let from = 0;
    const size = this.scanner.scan(chunk, (byte, at) => {
      if (opens(byte)) {
        if (this.depth === this.cutAt) [this.object, from] = [[], at];
        if (++this.depth === 2 && byte === OPEN_LIST && this.of === 'list') {
          this.around.push(Buffer.from(chunk.subarray(from, at + 1)));
          this.cutAt = 2;
        }
      } else if (closes(byte)) {
        if (this.depth === this.cutAt) [this.cutAt, from] = [undefined, at];
        if (--this.depth === this.cutAt && this.object) {
          texts.push(Buffer.concat([...this.object, chunk.subarray(from, at + 1)]));
          this.object = undefined;
        }
      }
    });
    // Most of a dense one is trimmed away at once.
    this.excess += Math.max(Math.min(size, MAX_GROWTH * chunk.length) - ORDINARY_GROWTH * chunk.length, 0);
    if (this.object) this.object.push(chunk.subarray(from));
    else if (this.cutAt === undefined) this.around.push(Buffer.from(chunk.subarray(from)));
    return { texts, size };
  }

  /** Parses one of the texts that `push` gave. */
  parse(text: Buffer): unknown {
    makeRoom(this.excess);
    this.excess = 0;
    return parse(text);
  }

  /** The list without its items. Throws if it was cut short. */
  end(): unknown {
    return parse(Buffer.concat(this.around));
  }
}

/** JSON.parse quotes its input in errors, and the input may be a Secret. */
export function parse(json: string | Buffer): unknown {
  try {
    return JSON.parse(json.toString());
  } catch {
    throw new Error('the API server sent something other than JSON');
  }
}
