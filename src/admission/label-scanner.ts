import { isDeepStrictEqual } from 'node:util';
import { closes, COLON, COMMA, JsonScanner, opens, QUOTE } from '../kube/json-stream.js';
import type { AdmissionRequest } from '../rules/request.js';
import { setOwn } from '../runtime/json.js';

/** Longer than any label key. No valid key or value has a character that JSON escapes. */
const MAX_LENGTH = 318;

/** Picks some of the labels out of a review that there is no room to hold. The body must be JSON. */
export class LabelScanner {
  /** Each version that the review has, with nothing in it but the wanted labels. */
  readonly found: Pick<AdmissionRequest, 'object' | 'oldObject'> = {};
  private readonly scanner = new JsonScanner();
  /** The key under which each open map or list stands. */
  private readonly path: string[] = [];
  private key = '';
  private isValue = false;
  /** The start of the string that is being read, if one is. */
  private text: string | undefined;

  constructor(private readonly wanted: readonly string[]) {}

  push(chunk: Buffer): void {
    let from = 0;
    const upTo = (at: number): string =>
      `${this.text}${chunk.toString('latin1', from, Math.min(at, from + MAX_LENGTH))}`.slice(0, MAX_LENGTH);
    this.scanner.scan(chunk, (byte, at) => {
      if (byte !== QUOTE) this.punctuate(byte);
      else if (this.text === undefined) [this.text, from] = ['', at + 1];
      else this.endString(upTo(at));
    });
    if (this.text !== undefined) this.text = upTo(chunk.length);
  }

  private get version(): 'object' | 'oldObject' | undefined {
    const [, top, name] = this.path;
    return top === 'request' && (name === 'object' || name === 'oldObject') ? name : undefined;
  }

  private punctuate(byte: number): void {
    if (byte === COLON || byte === COMMA) this.isValue = byte === COLON;
    else if (closes(byte)) this.path.pop();
    else if (opens(byte)) {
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
