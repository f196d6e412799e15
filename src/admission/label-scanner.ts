import { isDeepStrictEqual } from 'node:util';
import type { AdmissionRequest } from '../rules/request.js';
import { setOwn } from '../runtime/json.js';

const [QUOTE, BACKSLASH, COLON, COMMA, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\:,{}[]');
/** The longest label key. No valid key or value has a character that JSON escapes. */
const MAX_LENGTH = 317;

/** Picks some of the labels out of a review that there is no room to hold. The body must be JSON. */
export class LabelScanner {
  /** Each version that the review has, with nothing in it but the wanted labels. */
  readonly found: Pick<AdmissionRequest, 'object' | 'oldObject'> = {};
  /** The key under which each open map or list stands. */
  private readonly path: string[] = [];
  private key = '';
  private isValue = false;
  /** The start of the string that is being read, if one is. */
  private text: string | undefined;
  private escaped = false;

  constructor(private readonly wanted: readonly string[]) {}

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (this.text === undefined) this.punctuate(byte);
      else if (byte === QUOTE && !this.escaped) this.endString(this.text);
      else {
        this.escaped = !this.escaped && byte === BACKSLASH;
        if (this.text.length <= MAX_LENGTH) this.text += String.fromCharCode(byte);
      }
    }
  }

  private get version(): 'object' | 'oldObject' | undefined {
    const [, top, name] = this.path;
    return top === 'request' && (name === 'object' || name === 'oldObject') ? name : undefined;
  }

  private punctuate(byte: number): void {
    if (byte === QUOTE) this.text = '';
    else if (byte === COLON || byte === COMMA) this.isValue = byte === COLON;
    else if (byte === CLOSE_MAP || byte === CLOSE_LIST) this.path.pop();
    else if (byte === OPEN_MAP || byte === OPEN_LIST) {
      this.path.push(this.isValue ? this.key : '');
      this.isValue = false;
      if (this.path.length === 3 && this.version) this.found[this.version] = { metadata: { labels: {} } };
    }
  }

  private endString(text: string): void {
    this.text = undefined;
    if (!this.isValue) this.key = text;
    else if (
      this.wanted.includes(this.key) &&
      isDeepStrictEqual(this.path.slice(3), ['metadata', 'labels'])
    ) {
      const labels = this.version && this.found[this.version]?.metadata?.labels;
      if (labels) setOwn(labels, this.key, text);
    }
  }
}
