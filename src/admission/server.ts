import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { SecureContextOptions } from 'node:tls';
import Fastify, { type FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import type { Decision } from '../rules/decide.js';
import type { Dependencies } from '../rules/dependencies.js';
import { PROBE_PATH } from '../rules/matching/version-paths.js';
import type { Phase } from '../rules/rule.js';
import { sleep } from '../runtime/clock.js';
import { NO_SCHEMAS } from '../runtime/fastify.js';
import { Memory } from '../runtime/memory.js';
import { ScopeUnknownError } from '../scope/scope.js';
import { Body } from './body.js';
import { encodeReview, Refusal } from './review.js';
import { Reviewer, type Call, type Hold, type Interceptor } from './reviewer.js';
import { Scheduler } from './scheduler.js';

const SEND_TIMEOUT_MS = 10_000;
/** The API server keeps an idle connection for 90 s. Closing it first would race with its next call. */
const IDLE_TIMEOUT_MS = 120_000;
/** One connection means that one replica gets all the load, so none is kept for long. */
const CONNECTION_LIFETIME_MS = 15_000;
const FINISH_TIMEOUT_MS = 12_000;

const JSON_TYPE = 'application/json; charset=utf-8';

export interface ServerOptions {
  deps: Dependencies;
  first?: Interceptor;
  hold?: Hold | undefined;
  maxInFlightBytes: number;
  /** PEM. Given, only clients with a certificate from it may connect. */
  clientCA: string | undefined;
  log: Logger;
  /** Told of every review: its decision, or the status that it got instead, which is 429 if it was shed. */
  observe(phase: Phase, result: Decision | number, seconds: number): void;
}

/** The phase, the version path if there is one, and the query. */
const ROUTE = /^\/(validate|mutate)(?:\/([-a-z0-9]{1,100}))?(?:\?(.*))?$/;

/** The API server calls the same few URLs over and over. */
const MAX_ROUTES = 100;

type Route = Pick<Call, 'phase' | 'versionPath' | 'timeMs'>;

/** The HTTPS side: reviews in, verdicts out. */
export class AdmissionServer {
  readonly memory: Memory;
  readonly scheduler = new Scheduler();
  private readonly reviewer: Reviewer;
  private readonly app: FastifyInstance<Server>;
  private readonly retireAt = new WeakMap<Socket, number>();
  private readonly routes = new Map<string, Route>();
  private draining = false;

  constructor(private readonly options: ServerOptions) {
    this.memory = new Memory(options.maxInFlightBytes);
    const { deps, log, first, hold } = options;
    this.reviewer = new Reviewer(deps, this.memory, this.scheduler, log, first, hold);
    const app = (this.app = Fastify({
      ...NO_SCHEMAS,
      https: {
        requestCert: options.clientCA !== undefined,
        handshakeTimeout: SEND_TIMEOUT_MS,
        connectionsCheckingInterval: 1000,
      },
      keepAliveTimeout: IDLE_TIMEOUT_MS,
      requestTimeout: SEND_TIMEOUT_MS,
      return503OnClosing: false,
      forceCloseConnections: 'idle',
    }));
    app.server.headersTimeout = SEND_TIMEOUT_MS;
    for (const event of ['connection', 'secureConnection'])
      app.server.on(event, () => this.scheduler.expectReview());
    // Reviews go past Fastify: its parser neither counts bytes in flight nor takes a `__proto__` key, and its routing costs time.
    app.removeAllContentTypeParsers();
    app.server.removeAllListeners('request').on('request', (request, response) => {
      const route = request.method === 'POST' && this.routeOf(request.url ?? '');
      if (route) void this.handle(route, request, response);
      else app.routing(request, response);
    });
  }

  /** Takes effect for new connections. */
  useCertificate(pair: Pick<SecureContextOptions, 'cert' | 'key'>): void {
    // setSecureContext resets every option that is not passed again.
    this.app.server.setSecureContext({
      cert: pair.cert,
      key: pair.key,
      ca: this.options.clientCA,
      minVersion: 'TLSv1.2',
    });
  }

  async listen(host: string, port: number): Promise<number> {
    await this.app.listen({ host, port });
    return (this.app.server.address() as AddressInfo).port;
  }

  /** Keeps serving for `drainMs` while asking each connection to close, then finishes what is in flight. */
  async close(drainMs: number): Promise<void> {
    this.draining = true;
    await sleep(drainMs);
    const force = setTimeout(() => this.app.server.closeAllConnections(), FINISH_TIMEOUT_MS);
    await this.app.close();
    clearTimeout(force);
  }

  private routeOf(url: string): Route | undefined {
    let route = this.routes.get(url);
    if (route) return route;
    const [, phase, versionPath, query = ''] = ROUTE.exec(url) ?? [];
    if (!phase) return undefined;
    const timeMs = timeForRules(/(?:^|&)timeout=([^&]*)/.exec(query)?.[1]);
    if (this.routes.size >= MAX_ROUTES) this.routes.clear();
    this.routes.set(url, (route = { phase: phase as Phase, versionPath, timeMs }));
    return route;
  }

  private async handle(
    { phase, versionPath, timeMs }: Route,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const { log, observe } = this.options;
    const began = performance.now();
    let result: Decision | number;
    let answer: string;
    let body: Body | undefined;
    try {
      body = new Body(request);
      const call = { phase, versionPath, body, began, timeMs };
      const { uid, decision, shed } = await this.reviewer.review(call);
      result = shed ? 429 : decision;
      answer = encodeReview(uid, decision);
    } catch (error) {
      const expected = error instanceof Refusal || error instanceof ScopeUnknownError;
      result = error instanceof Refusal ? error.statusCode : expected ? 503 : 500;
      if (!expected) log.error({ err: error }, 'review failed');
      else if (error instanceof ScopeUnknownError)
        log.warn({ problem: error.message }, 'review left to the failure policy');
      response.statusCode = result;
      const message = expected ? error.message : 'internal error';
      answer = JSON.stringify({ apiVersion: 'v1', kind: 'Status', status: 'Failure', code: result, message });
    }
    body?.discard();
    const headers = ['content-type', JSON_TYPE, 'content-length', `${Buffer.byteLength(answer)}`];
    // Closing with a body still unread could reset the connection before the client has read the answer.
    if (request.complete && this.shouldClose(request.socket, began)) headers.push('connection', 'close');
    response.writeHead(response.statusCode, headers).end(answer);
    if (versionPath !== PROBE_PATH) observe(phase, result, (performance.now() - began) / 1000);
  }

  private shouldClose(socket: Socket, now: number): boolean {
    const retireAt = this.retireAt.get(socket);
    if (retireAt === undefined) this.retireAt.set(socket, now + CONNECTION_LIFETIME_MS * (1 + Math.random()));
    return this.draining || now > (retireAt ?? Infinity);
  }
}

/** `?timeout=7s` is the API server's time left, rounded up, so over a second of it must be left unused. */
export function timeForRules(timeout: unknown): number {
  const seconds = typeof timeout === 'string' && /^\d{1,2}s$/.test(timeout) ? parseInt(timeout) : 10;
  return Math.max(seconds * 1000 - 1250, 500);
}
