import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import type { ConfigInput } from '../../src/config/schema.js';
import type { Webhook } from '../../src/registration/webhooks.js';
import { Balancer } from './balancer.js';
import type { Answer, ControlPlane } from './control-plane.js';
import { eventually } from './eventually.js';
import { Link } from './link.js';
import { Replica, writeFiles } from './replica.js';

const ADMISSION = 'admissionregistration.k8s.io/v1';

/** Denies the creation of these resources with the label `bad`. */
export const denyBad = (name: string, resources = ['configmaps']): object[] => [
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name },
    spec: {
      matchConstraints: {
        resourceRules: [{ apiGroups: ['*'], apiVersions: ['v1'], operations: ['CREATE'], resources }],
      },
      validations: [{ expression: '!has(object.metadata.labels) || !has(object.metadata.labels.bad)' }],
    },
  },
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  },
];

/** `failed` is a call to the webhook that got no verdict. */
export function verdictOf({ status, body }: Answer): 'admitted' | 'denied' | 'failed' {
  if (status === 201) return 'admitted';
  if (/denied the request/.test(body.message)) return 'denied';
  if (/failed calling webhook/.test(body.message)) return 'failed';
  throw new Error(`unexpected answer ${status}: ${body.message}`);
}

/** The certificate that a new connection to the replica gets. */
export async function servedBy({ port }: Replica): Promise<X509Certificate> {
  const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  socket.destroy();
  return certificate;
}

/** One installation: replicas behind a Service, which manage the namespaces labelled `<instance>=true`. */
export class Fleet {
  readonly namespace: string;
  readonly managed: Record<string, string>;
  readonly configurationPath: string;
  readonly secretPath: string;
  private config = '';
  private readonly links = new Map<Replica, Link>();

  private constructor(
    private readonly plane: ControlPlane,
    readonly instance: string,
    readonly balancer: Balancer,
  ) {
    this.namespace = `${instance}-system`;
    this.managed = { [instance]: 'true' };
    this.configurationPath = `/apis/${ADMISSION}/validatingwebhookconfigurations/${instance}`;
    this.secretPath = `/api/v1/namespaces/${this.namespace}/secrets/${instance}-tls`;
  }

  static async create(plane: ControlPlane, instance: string): Promise<Fleet> {
    await plane.createNamespace(`${instance}-system`);
    return new Fleet(
      plane,
      instance,
      await Balancer.start(plane, instance, `${instance}-system`),
    ).configure();
  }

  /** For the replicas started from now on. */
  configure(config: ConfigInput = {}, policies = denyBad('no-bad')): this {
    const whole = {
      instance: this.instance,
      namespace: this.namespace,
      policies: ['./policies.yaml'],
      tenants: { enabled: false },
      registration: this.balancer.registration,
      ...config,
      scope: { namespaceSelector: { matchLabels: this.managed }, ...config.scope },
      server: { leaseSeconds: 4, drainSeconds: 2, ...config.server },
    };
    const dir = writeFiles({ 'scopegate.yaml': whole, 'policies.yaml': policies }, this.plane.dir);
    this.config = join(dir, 'scopegate.yaml');
    return this;
  }

  get replicas(): Replica[] {
    return [...this.balancer.replicas].filter((replica) => replica.process.running());
  }

  /** Starts replicas together, each with a Link of its own, and waits until they are ready. */
  add(count = 1, env?: NodeJS.ProcessEnv): Promise<Replica[]> {
    const one = async (): Promise<Replica> => {
      const link = await Link.start(this.plane);
      const replica = await Replica.spawn({ config: this.config, kubeconfig: link.kubeconfig, env });
      this.links.set(replica, link);
      return this.balancer.add(replica);
    };
    return Promise.all(Array.from({ length: count }, one));
  }

  link(replica: Replica): Link {
    return this.links.get(replica)!;
  }

  leader(): Promise<Replica> {
    return eventually(async () => {
      const { replicas } = this;
      const reports = await Promise.all(replicas.map((replica) => replica.report()));
      const leaders = replicas.filter((_, index) => reports[index]!.leader);
      if (leaders.length !== 1) throw new Error(`${leaders.length} leaders`);
      return leaders[0]!;
    });
  }

  async metric(name: string, labels?: string): Promise<number> {
    const values = await Promise.all(this.replicas.map((replica) => replica.metric(name, labels)));
    return values.reduce((sum, value) => sum + value, 0);
  }

  async entries(): Promise<Webhook[]> {
    return (await this.plane.get(this.configurationPath)).webhooks ?? [];
  }

  /** Tries to create a ConfigMap, and stores nothing. */
  write(namespace: string, labels: Record<string, string> = { bad: 'yes' }): Promise<Answer> {
    const path = `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`;
    return this.plane.request('POST', path, { metadata: { name: 'probe', labels } });
  }

  /** Waits until the API server calls this instance. */
  async enforcing(namespace = this.namespace): Promise<void> {
    await eventually(async () => verdictOf(await this.write(namespace)) === 'denied');
  }

  /** Waits until every replica's watch has delivered all that has happened to namespaces so far. */
  async caughtUp(): Promise<void> {
    const marker = { metadata: { generateName: 'marker-', labels: this.managed } };
    const { name } = (await this.plane.must('POST', '/api/v1/namespaces', marker)).metadata;
    for (const replica of this.replicas)
      await eventually(async () => (await replica.report()).managed.includes(name));
  }

  /** Runs `work` under bursts of writes that must be denied, and returns what else came of them. */
  async underTraffic(namespace: string, work: () => Promise<void>): Promise<string[]> {
    const wrong: string[] = [];
    const one = async (): Promise<void> => {
      const answer = await this.write(namespace);
      if (verdictOf(answer) !== 'denied') wrong.push(answer.body.message ?? 'admitted');
    };
    const done = new AbortController();
    const traffic = (async () => {
      // Requests at once make the API server open several connections.
      while (!done.signal.aborted) await Promise.all([sleep(100), ...Array.from({ length: 6 }, one)]);
    })();
    await Promise.all([work().finally(() => done.abort()), traffic]);
    return wrong;
  }

  async stop(): Promise<void> {
    await this.balancer.stop();
    for (const link of this.links.values()) link.stop();
    await this.plane.request('DELETE', this.configurationPath);
  }
}
