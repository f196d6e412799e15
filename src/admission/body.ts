import type { IncomingMessage } from 'node:http';
import { JsonScanner } from '../kube/json-stream.js';
import { plainSize } from './plain-size.js';
import { Refusal } from './review.js';

/** Escaping makes a legal Pod's review as large as 18.6 MB. */
const MAX_BODY_BYTES = 32 << 20;

/** A body of up to this length is read whole before it is sized. */
export const PLAIN_BYTES = 1 << 20;

const tooLarge = (): Refusal => new Refusal(413, 'the body is larger than the limit of 32 MiB');

/** A request's body, read in stages. What has not been asked for stays with the sender. */
export class Body {
  complete = false;
  private scanner: JsonScanner | undefined;
  /** How many of the chunks have been scanned, and what those take to parse. */
  private readonly scanned = { chunks: 0, size: 0 };
  private readonly declared: number;
  private chunks: Buffer[] = [];
  private size = 0;
  private wanted = 0;
  private failure: Refusal | undefined;
  private look: ((chunk: Buffer) => void) | undefined;
  private wake: (() => void) | undefined;

  constructor(private readonly request: IncomingMessage) {
    if (!/^application\/json\s*(?:;|$)/i.test(request.headers['content-type'] ?? ''))
      throw new Refusal(415, 'the Content-Type must be application/json');
    this.declared = Number(request.headers['content-length'] ?? MAX_BODY_BYTES);
    if (this.declared > MAX_BODY_BYTES) throw tooLarge();
    request.on('data', (chunk: Buffer) => this.receive(chunk));
    request.on('end', () => {
      this.complete = true;
      this.wake?.();
    });
    request.on('error', () => this.fail(new Refusal(400, 'the body was cut short')));
  }

  /** The most that the whole can come to. */
  get bytes(): number {
    return this.complete ? this.size : this.declared;
  }

  /** What it takes to parse all that has been read. It is worked out only when asked for. */
  get parsedSize(): number {
    const { scanned } = this;
    if (this.complete && scanned.chunks === 0 && this.size <= PLAIN_BYTES) {
      const whole = Buffer.concat(this.chunks);
      const size = plainSize(whole);
      this.chunks = [whole];
      if (size !== undefined) Object.assign(scanned, { chunks: 1, size });
    }
    const { chunks } = this;
    for (; scanned.chunks < chunks.length; scanned.chunks++)
      scanned.size += (this.scanner ??= new JsonScanner()).scan(chunks[scanned.chunks] as Buffer);
    return scanned.size;
  }

  /** Resolves once it is complete, or more than `bytes` of it are here. */
  read(bytes = Infinity): Promise<void> {
    this.wanted = bytes;
    return new Promise((resolve, reject) => {
      this.wake = () => (this.failure ? reject(this.failure) : resolve());
      if (this.complete || this.failure) this.wake();
      else if (this.request.isPaused()) this.request.resume();
    });
  }

  /** What has been read so far. */
  opening(): string {
    return Buffer.concat(this.chunks).toString();
  }

  /** The whole. Once it has been sized, it is given only once, so that it is not held twice. */
  text(): string {
    const chunks = this.scanned.chunks > 0 ? this.chunks.splice(0) : this.chunks;
    return (chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks)).toString();
  }

  /** Shows the whole to `look` as it goes by, and holds none of it. */
  scan(look: (chunk: Buffer) => void): Promise<void> {
    for (const chunk of this.chunks.splice(0)) look(chunk);
    this.look = look;
    return this.read();
  }

  /** Lets the rest go by, which frees the connection for its next request. */
  discard(): void {
    this.chunks = [];
    if (!this.complete) this.request.removeAllListeners('data').resume();
  }

  private receive(chunk: Buffer): void {
    if (this.look) this.look(chunk);
    else this.chunks.push(chunk);
    this.size += chunk.length;
    if (this.size > MAX_BODY_BYTES) this.fail(tooLarge());
    else if (this.size > this.wanted && this.size < this.declared) {
      this.request.pause();
      this.wake?.();
    }
  }

  private fail(failure: Refusal): void {
    this.failure = failure;
    this.discard();
    this.wake?.();
  }
}
