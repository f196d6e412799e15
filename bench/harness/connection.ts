import { once } from 'node:events';
import { connect, type TLSSocket } from 'node:tls';

export interface Endpoint {
  host: string;
  port: number;
  path: string;
}

export interface Reply {
  status: number;
  body: string;
}

const TIMEOUT_MS = 30_000;

/**
 * HTTP/1.1 on one kept-alive connection. Node's own client costs more than the fastest server here,
 * and would be what the benchmark measured.
 */
export class Connection {
  private socket: TLSSocket | undefined;
  private received = '';
  private waiting: { resolve(reply: Reply): void; reject(error: Error): void } | undefined;

  constructor(private readonly endpoint: Endpoint) {}

  async open(): Promise<TLSSocket> {
    const { host, port } = this.endpoint;
    const socket = (this.socket = connect({ host, port, rejectUnauthorized: false }));
    const fail = (error: Error): void => {
      if (this.socket !== socket) return;
      this.close();
      this.waiting?.reject(error);
    };
    socket.setNoDelay().setEncoding('latin1');
    socket.setTimeout(TIMEOUT_MS, () => socket.destroy(new Error(`${host}:${port} did not answer`)));
    socket.on('error', fail).on('close', () => fail(new Error(`${host}:${port} closed the connection`)));
    socket.on('data', (chunk: string) => this.receive(chunk));
    await once(socket, 'secureConnect');
    return socket;
  }

  async post(body: Buffer): Promise<Reply> {
    const socket = this.socket ?? (await this.open());
    const { host, path } = this.endpoint;
    const reply = await new Promise<Reply>((resolve, reject) => {
      this.waiting = { resolve, reject };
      socket.cork();
      socket.write(
        `POST ${path}?timeout=10s HTTP/1.1\r\nHost: ${host}\r\nAccept: application/json, */*\r\n` +
          `Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n`,
      );
      socket.write(body);
      socket.uncork();
    });
    // A server that sheds a review answers before it has all been sent.
    if (socket.writableLength > 0) await new Promise((resolve) => socket.write('', resolve));
    return reply;
  }

  close(): void {
    this.socket?.destroy();
    this.socket = undefined;
    this.received = '';
  }

  private receive(chunk: string): void {
    this.received += chunk;
    const end = this.received.indexOf('\r\n\r\n');
    if (end < 0) return;
    const head = this.received.slice(0, end).toLowerCase();
    const body = this.received.slice(end + 4);
    const length = /content-length: (\d+)/.exec(head)?.[1];
    if (length === undefined) return this.waiting?.reject(new Error(`an answer has no length: ${head}`));
    if (body.length < Number(length)) return;
    this.received = '';
    if (head.includes('connection: close')) this.close();
    this.waiting?.resolve({ status: Number(head.slice(9, 12)), body });
  }
}
