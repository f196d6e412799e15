import { join } from 'node:path';
import type { ConfigInput } from '../../src/config/schema.js';
import { Balancer } from '../../test/support/balancer.js';
import { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { Link } from '../../test/support/link.js';
import { Replica, writeFiles } from '../../test/support/replica.js';
import { LABEL, write } from './workload.js';

export const OWN = 'scopegate-system';
/** Long enough for any recovery on a busy machine. */
export const PATIENCE_MS = 90_000;

export type Consistency = 'watch' | 'confirm' | 'exact';

export interface Member {
  replica: Replica;
  link: Link;
}

/** A control plane, and replicas behind a balancer that each reach it through a link of their own. */
export class Rig {
  /** Those that are meant to be running, oldest first. */
  readonly members = new Set<Member>();
  /** Of every replica that has run. */
  readonly logs: (() => string)[] = [];
  readonly crashes: string[] = [];
  private pastFallbacks = 0;

  private constructor(
    readonly plane: ControlPlane,
    readonly balancer: Balancer,
    private readonly dir: string,
  ) {}

  /** With no replica yet. `files` must have policies.yaml. */
  static async start(consistency: Consistency, config: ConfigInput, files: object): Promise<Rig> {
    const plane = await ControlPlane.start();
    await plane.createNamespace(OWN);
    const balancer = await Balancer.start(plane);
    const common: ConfigInput = {
      namespace: OWN,
      scope: { namespaceSelector: { matchLabels: { [LABEL]: 'true' } }, consistency },
      policies: ['policies.yaml'],
      registration: { ...balancer.registration, screen: true },
    };
    const all = {
      ...files,
      'scopegate.yaml': { ...common, ...config },
      'collect.cjs': "process.on('SIGUSR2', () => gc());",
    };
    return new Rig(plane, balancer, writeFiles(all, plane.dir));
  }

  /** Resolves when it is ready. SIGUSR2 makes it collect its garbage. */
  async add(): Promise<Member> {
    const link = await Link.start(this.plane);
    const replica = await Replica.spawn({
      config: join(this.dir, 'scopegate.yaml'),
      kubeconfig: link.kubeconfig,
      env: { NODE_OPTIONS: `--expose-gc --require ${JSON.stringify(join(this.dir, 'collect.cjs'))}` },
    });
    const member = { replica, link };
    this.logs.push(replica.process.output);
    await this.balancer.add(replica);
    this.members.add(member);
    void replica.process.exited.then((code) => {
      link.stop();
      if (this.members.delete(member))
        this.crashes.push(`a replica exited by itself (${code}): ${replica.process.output().slice(-1000)}`);
    });
    return member;
  }

  /** Notes its counters, which die with it, and returns the function that ends it. */
  async retire(member: Member): Promise<Replica['stop']> {
    const fallbacks = await fallbacksOf(member);
    this.pastFallbacks += fallbacks;
    this.members.delete(member);
    return (signal) => member.replica.stop(signal);
  }

  async leader(): Promise<Member | undefined> {
    for (const member of this.members) if ((await member.replica.report()).leader) return member;
    return undefined;
  }

  /** Waits until the API server calls the webhook. */
  async enforcing(): Promise<void> {
    await eventually(
      async () => (await write(this.plane, OWN, 'forbidden')).outcome === 'denied',
      PATIENCE_MS,
    );
  }

  /** Checks whose live read failed or ran over its budget, on all replicas so far. */
  async fallbacks(): Promise<number> {
    const counts = await Promise.all([...this.members].map(fallbacksOf));
    return counts.reduce((sum, count) => sum + count, this.pastFallbacks);
  }

  async stop(): Promise<void> {
    this.members.clear();
    await this.balancer.stop();
    await this.plane.stop();
  }
}

const fallbacksOf = ({ replica }: Member): Promise<number> =>
  eventually(() => replica.metric('scopegate_live_read_fallbacks_total'));
