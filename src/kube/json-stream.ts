import { parse } from './http.js';

const [QUOTE, BACKSLASH, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\{}[]');

/**
 * Cuts the API server's JSON into objects as it arrives, so that only one is held at a time: the items of a list,
 * or the events of a watch. It works on bytes, since a piece cut from a string keeps the whole string alive.
 */
export class JsonSplitter {
  private depth = 0;
  private inString = false;
  private escaped = false;
  /** The depth at which objects are cut out. In a list, only while inside its one array. */
  private cutAt: number | undefined;
  private object: Buffer[] | undefined;
  private readonly around: Buffer[] = [];

  constructor(private readonly of: 'list' | 'watch') {
    if (of === 'watch') this.cutAt = 0;
  }

  /** The objects that end in this chunk. */
  *push(chunk: Buffer): Iterable<unknown> {
    let from = 0;
    for (let at = 0; at < chunk.length; at++) {
      if (this.inString) {
        at = this.endOfString(chunk, at);
        continue;
      }
      const byte = chunk[at];
      if (byte === QUOTE) this.inString = true;
      else if (byte === OPEN_MAP || byte === OPEN_LIST) {
        if (this.depth === this.cutAt) [this.object, from] = [[], at];
        if (++this.depth === 2 && byte === OPEN_LIST && this.of === 'list') {
          this.around.push(Buffer.from(chunk.subarray(from, at + 1)));
          this.cutAt = 2;
        }
      } else if (byte === CLOSE_MAP || byte === CLOSE_LIST) {
        if (this.depth === this.cutAt) [this.cutAt, from] = [undefined, at];
        if (--this.depth === this.cutAt && this.object) {
          const bytes = Buffer.concat([...this.object, chunk.subarray(from, at + 1)]);
          this.object = undefined;
          yield parse(bytes.toString());
        }
      }
    }
    if (this.object) this.object.push(chunk.subarray(from));
    else if (this.cutAt === undefined) this.around.push(Buffer.from(chunk.subarray(from)));
  }

  /** The list without its items. Throws if it was cut short. */
  end(): unknown {
    return parse(Buffer.concat(this.around).toString());
  }

  /** Where the string closes, or else the chunk's end. */
  private endOfString(chunk: Buffer, start: number): number {
    let escaped = this.escaped;
    let at = start;
    for (; at < chunk.length && (escaped || chunk[at] !== QUOTE); at++)
      escaped = !escaped && chunk[at] === BACKSLASH;
    this.escaped = escaped;
    this.inString = at === chunk.length;
    return at;
  }
}
