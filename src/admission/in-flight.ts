import type { IncomingMessage } from 'node:http';
import { Refusal } from './review.js';

/** Escaping makes a legal Pod's review as large as 18.6 MB. */
const MAX_BODY_BYTES = 32 << 20;
/** Ordinary reviews may go this far over the cap, so that a few huge ones cannot crowd them out. */
const HEADROOM_BYTES = 16 << 20;
const ORDINARY_BYTES = 1 << 20;

/** Reads request bodies, holding no more than a fixed number of bytes at once. */
export class InFlightLimiter {
  inFlight = 0;

  constructor(private readonly capacity: number) {}

  /** The bytes count until `handle` settles. A refused body is left for Node to discard. */
  async receive<T>(request: IncomingMessage, handle: (text: string) => Promise<T>): Promise<T> {
    let held = 0;
    const hold = (bytes: number): void => {
      if (bytes <= held) return;
      if (bytes > MAX_BODY_BYTES) throw new Refusal(413, 'the body is larger than the limit of 32 MiB');
      const limit = this.capacity + (bytes <= ORDINARY_BYTES ? HEADROOM_BYTES : 0);
      if (this.inFlight + bytes - held > limit)
        throw new Refusal(503, 'overloaded: too many bytes in flight; try again');
      this.inFlight += bytes - held;
      held = bytes;
    };
    try {
      if (!/^application\/json\s*(?:;|$)/i.test(request.headers['content-type'] ?? '')) {
        throw new Refusal(415, 'the Content-Type must be application/json');
      }
      // A large body is refused before it is sent. Ordinary ones count as they arrive, so bare headers use up nothing.
      const declared = Number(request.headers['content-length'] ?? 0);
      if (declared > ORDINARY_BYTES) hold(declared);
      return await read(request, hold).then(handle);
    } finally {
      this.inFlight -= held;
    }
  }
}

function read(request: IncomingMessage, hold: (bytes: number) => void): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const onData = (chunk: Buffer): void => {
      try {
        hold((size += chunk.length));
        chunks.push(chunk);
      } catch (error) {
        request.off('data', onData);
        chunks.length = 0;
        reject(error);
      }
    };
    request.on('data', onData);
    request.on('end', () => {
      const all = chunks.splice(0);
      resolve((all.length === 1 && all[0] ? all[0] : Buffer.concat(all)).toString());
    });
    request.on('error', () => reject(new Refusal(400, 'the body was cut short')));
  });
}
