import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request, type Server } from 'node:https';
import { join } from 'node:path';
import type { ControlPlane } from './control-plane.js';
import { freePort } from './processes.js';

/** A proxy between one replica and the real API server, through which faults are made. */
export class Link {
  port = 0;
  kubeconfig = '';
  /** How late each piece of a watch is delivered. */
  watchDelayMs = 0;
  /** Returns true to take a request over, by answering it or leaving it unanswered. */
  intercept: ((request: IncomingMessage, response: ServerResponse) => boolean) | undefined;
  readonly watches = new Set<ServerResponse>();
  private held: (() => void)[] | undefined;
  private readonly server: Server;
  private readonly agent: Agent;

  private constructor(private readonly plane: ControlPlane) {
    const identity = { cert: plane.certificate, key: readFileSync(join(plane.dir, 'apiserver.key')) };
    this.agent = new Agent({ keepAlive: true, ca: plane.certificate });
    this.server = createServer({ ...identity, keepAliveTimeout: 90_000 }, (incoming, response) => {
      if (!this.intercept?.(incoming, response)) this.forward(incoming, response);
    });
  }

  static async start(plane: ControlPlane, token = plane.tokens.scopegate): Promise<Link> {
    const link = new Link(plane);
    const port = (link.port = await freePort());
    await once(link.server.listen(port, '127.0.0.1'), 'listening');
    link.kubeconfig = plane.kubeconfigFor(token, port);
    return link;
  }

  /** Watches, open and new, deliver nothing and never end, as on a black-holed connection. Other calls pass. */
  stallWatches(): void {
    this.held ??= [];
  }

  resumeWatches(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const deliver of held) deliver();
  }

  cutWatches(): void {
    for (const watch of this.watches) watch.destroy();
  }

  stop(): void {
    this.server.close().closeAllConnections();
    this.agent.destroy();
  }

  forward(incoming: IncomingMessage, response: ServerResponse): void {
    const { method, url: path, headers } = incoming;
    const isWatch = /[?&]watch=/.test(path ?? '');
    const pass = (deliver: () => void): void => void (this.held ? this.held.push(deliver) : deliver());
    const late = (deliver: () => void): void => void setTimeout(() => pass(deliver), this.watchDelayMs);
    const call = request(
      { host: '127.0.0.1', port: this.plane.port, method, path, headers, agent: this.agent },
      (answer) => {
        response.writeHead(answer.statusCode ?? 502, answer.headers);
        answer.on('error', () => response.destroy());
        if (!isWatch) return void answer.pipe(response);
        response.flushHeaders();
        answer
          .on('data', (chunk: Buffer) => late(() => response.write(chunk)))
          .on('end', () => late(() => response.end()));
      },
    );
    if (isWatch) this.watches.add(response);
    response.on('close', () => {
      this.watches.delete(response);
      if (!response.writableFinished) call.destroy();
    });
    incoming.pipe(call.on('error', () => response.destroy()));
  }
}
