import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { every, sleep } from '../../src/runtime/clock.js';
import type { ControlPlane } from './control-plane.js';
import { freePort } from './processes.js';
import type { Replica } from './replica.js';

/** Stands in for kube-proxy: new connections go to the ready replicas in turn, and open ones are left alone. */
export class Balancer {
  readonly replicas = new Set<Replica>();
  /** The `registration` section that points the API server here. */
  registration: { service: { name: string; port: number } } | { url: string } = { url: '' };
  /** How long a change of readiness takes to reach the endpoints. */
  lagMs = 0;
  private ready: Replica[] = [];
  private turn = 0;
  /** A probe that is under way must not bring these back. */
  private readonly cutOff = new Set<Replica>();
  private readonly sockets = new Set<Socket>();
  private readonly stopped = new AbortController();
  private readonly server = createServer({ noDelay: true }, (client) => this.forward(client));

  /** Listens on a new Service's ClusterIP. Only Linux routes that to loopback; elsewhere it registers a URL. */
  static async start(
    plane: ControlPlane,
    name = 'scopegate',
    namespace = 'scopegate-system',
  ): Promise<Balancer> {
    const balancer = new Balancer();
    const port = await freePort();
    let host = '127.0.0.1';
    balancer.registration = { url: `https://${host}:${port}` };
    if (process.platform === 'linux') {
      const service = { metadata: { name }, spec: { ports: [{ port }] } };
      host = (await plane.must('POST', `/api/v1/namespaces/${namespace}/services`, service)).spec.clusterIP;
      balancer.registration = { service: { name, port } };
    }
    return balancer.listen(host, port);
  }

  async listen(host: string, port: number): Promise<this> {
    await once(this.server.listen(port, host), 'listening');
    void every(200, this.stopped.signal, () => this.probe());
    return this;
  }

  /** Waits until the replica is ready and gets connections. */
  async add(replica: Replica): Promise<Replica> {
    this.replicas.add(replica);
    await replica.ready();
    await this.probe();
    return replica;
  }

  async probe(): Promise<void> {
    for (const replica of this.replicas) if (!replica.process.running()) this.replicas.delete(replica);
    const probed = await Promise.all(
      [...this.replicas].map(async (it) => ((await it.isReady()) ? [it] : [])),
    );
    await sleep(this.lagMs);
    this.ready = probed.flat().filter((it) => !this.cutOff.has(it));
  }

  /** No call reaches the replica from now on. Every open connection is closed, since the API server would reuse its. */
  cut(replica: Replica): void {
    this.cutOff.add(replica);
    this.replicas.delete(replica);
    this.ready = this.ready.filter((it) => it !== replica);
    for (const socket of this.sockets) socket.destroy();
  }

  /** Kills the replicas too. */
  async stop(): Promise<void> {
    this.stopped.abort();
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
    await Promise.all([...this.replicas].map((replica) => replica.stop()));
  }

  private forward(client: Socket): void {
    const replica = this.ready[this.turn++ % this.ready.length];
    if (!replica) return void client.on('error', () => {}).resetAndDestroy();
    const upstream = connect({ host: '127.0.0.1', port: replica.port, noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      this.sockets.add(from);
      from.on('error', () => to.destroy()).on('close', () => this.sockets.delete(from));
      from.pipe(to);
    }
  }
}
