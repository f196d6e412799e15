import type { Agent, IncomingMessage, RequestOptions } from 'node:http';
import https from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { afterWaiting, sleep, TimeoutError } from '../runtime/clock.js';
import type { ReadOptions } from './cluster.js';
import type { Credentials } from './credentials.js';
import { JsonScanner, parse } from './json-stream.js';
import { serverClock } from './server-clock.js';

/** Importing it would evaluate its WebSocket getter, which loads all of undici. */
const http = process.getBuiltinModule('node:http');

const DEFAULT_TIMEOUT_MS = 15_000;
/** A call with no more time than this has a review waiting for it. */
const HURRIED_MS = 3000;

export class ApiError extends Error {
  override name = 'ApiError';
  constructor(
    readonly status: number,
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof ApiError && statuses.includes(error.status);

/** For `catch`: turns these answers into undefined, and throws any other error again. */
export function ignoring(...statuses: number[]): (error: unknown) => Promise<undefined> {
  return (error) => (hasStatus(error, ...statuses) ? Promise.resolve(undefined) : Promise.reject(error));
}

export interface Call extends ReadOptions {
  body?: unknown;
  contentType?: string;
  accept?: string | undefined;
  /** The deadline ends when a successful response begins. */
  untimedBody?: boolean;
}

/** Calls to the API server over kept-alive connections, each with a deadline. */
export class Http {
  readonly clock = serverClock();
  private readonly transport: typeof http | typeof https;
  private readonly agent: Agent;
  /** Node copies a request's options four times, so it is given these few and not the whole URL. */
  private readonly destination: RequestOptions;
  private readonly prefix: string;

  constructor(private readonly credentials: Credentials) {
    const { server } = credentials;
    this.transport = server.protocol === 'http:' ? http : https;
    this.agent = new this.transport.Agent({ keepAlive: true, maxFreeSockets: 32, timeout: 60_000 });
    const { protocol, hostname, port, auth } = urlToHttpOptions(server);
    this.destination = { agent: this.agent, protocol, hostname, port, ...(auth && { auth }) };
    this.prefix = server.pathname.replace(/\/$/, '');
  }

  json<T>(method: string, path: string, call: Call = {}): Promise<T> {
    if (call.charge) return this.charged(path, call) as Promise<T>;
    return outwaiting429(
      call,
      async (timeoutMs) => parse(await text(await this.open(method, path, { ...call, timeoutMs }))) as T,
    );
  }

  /** The body of a GET, at the reader's pace. The deadline is for each wait on the server, not for the whole. */
  async *stream(path: string, call: Call): AsyncIterable<Buffer> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = call;
    const response = await outwaiting429(call, (left) =>
      this.open('GET', path, { ...call, timeoutMs: left, untimedBody: true }),
    );
    const wait = (): NodeJS.Timeout =>
      setTimeout(() => response.destroy(this.timedOut(timeoutMs)), timeoutMs);
    let timer = wait();
    try {
      for await (const chunk of response) {
        clearTimeout(timer);
        yield chunk as Buffer;
        timer = wait();
      }
    } finally {
      clearTimeout(timer);
    }
  }

  /** A successful response. The deadline covers its body too. */
  async open(method: string, path: string, call: Call): Promise<IncomingMessage> {
    if (call.turn) await call.turn();
    const sentAt = this.clock.monotonic();
    const response = await this.send(method, path, call);
    this.clock.observe(response.headers.date, sentAt);
    if (call.turn) await call.turn();
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    if (status === 401) this.credentials.rejected?.();
    const body = await text(response);
    const { message } = (body.startsWith('{') ? parse(body) : {}) as { message?: string };
    const retryAfterMs = Math.min(Number(response.headers['retry-after']) || 0, 60) * 1000;
    throw new ApiError(status, message ?? `${method} ${path.split('?')[0]} got HTTP ${status}`, retryAfterMs);
  }

  close(): void {
    this.agent.destroy();
  }

  private async charged(path: string, call: Call): Promise<unknown> {
    const [scanner, chunks] = [new JsonScanner(), [] as Buffer[]];
    for await (const chunk of this.stream(path, call)) {
      chunks.push(chunk);
      await call.charge?.(scanner.scan(chunk));
    }
    return parse(Buffer.concat(chunks));
  }

  private async send(method: string, path: string, call: Call): Promise<IncomingMessage> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS } = call;
    const options = await this.credentials.options();
    signal?.throwIfAborted();
    const body = call.body === undefined ? undefined : JSON.stringify(call.body);
    const headers = {
      ...options.headers,
      'user-agent': 'scopegate',
      accept: call.accept ?? 'application/json',
      ...(body && {
        'content-type': call.contentType ?? 'application/json',
        'content-length': Buffer.byteLength(body),
      }),
    };
    return new Promise((resolve, reject) => {
      const request = this.transport.request({
        ...this.destination,
        ...options,
        method,
        path: this.prefix + path,
        headers,
      });
      let response: IncomingMessage | undefined;
      const fail = (error: Error): void => void (response ?? request).destroy(error);
      const abort = (): void => fail(signal?.reason as Error);
      const cancel = afterWaiting(timeoutMs, () => fail(this.timedOut(timeoutMs)));
      signal?.addEventListener('abort', abort);
      request.on('close', () => {
        cancel();
        signal?.removeEventListener('abort', abort);
      });
      request.on('response', (answer) => {
        if (call.untimedBody && answer.statusCode === 200) cancel();
        resolve((response = answer.on('error', () => {})));
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        // The server may close an idle connection just as it is reused.
        const retry = !response && method === 'GET' && request.reusedSocket && error.code === 'ECONNRESET';
        if (retry) resolve(this.send(method, path, call));
        else reject(error);
      });
      request.end(body);
    });
  }

  /** Whatever swallowed one connection has likely swallowed the idle ones, and each would cost a timeout. */
  private timedOut(ms: number): TimeoutError {
    for (const socket of Object.values(this.agent.freeSockets).flat()) socket?.destroy();
    return new TimeoutError(`${this.credentials.server.host} did not answer within ${Math.round(ms)} ms`);
  }
}

/** Tries again after each 429, for as long as the call's deadline allows. */
async function outwaiting429<T>(call: Call, attempt: (timeoutMs: number) => Promise<T>): Promise<T> {
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = call;
  const deadline = performance.now() + timeoutMs;
  for (let left = timeoutMs, hurried = false; ; left = deadline - performance.now()) {
    try {
      return await attempt(Math.max(left, timeoutMs / 4));
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 429) throw error;
      let wait = error.retryAfterMs || 1000;
      if (performance.now() + wait >= deadline) {
        // Retry-After is at least a second, which is all that a live read has. It gets one early try.
        if (hurried || timeoutMs > HURRIED_MS) throw error;
        [wait, hurried] = [(timeoutMs / 20) * (1 + Math.random()), true];
      }
      await sleep(wait, call.signal);
    }
  }
}

/** `stream/consumers` costs a live read a good part of its processor time. */
function text(response: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    if (response.destroyed) return reject(response.errored ?? new Error('the answer was cut short'));
    let all = '';
    response.setEncoding('utf8').on('data', (chunk: string) => (all += chunk));
    response.on('end', () => resolve(all)).on('error', reject);
  });
}
