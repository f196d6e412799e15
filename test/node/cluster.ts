import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Answer } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { run, start, type Result } from '../support/processes.js';
import { tool, type Tool } from '../support/tools.js';

export const HOME = 'scopegate-system';
const NEVER = new Promise<never>(() => {});

export interface Target {
  kubeconfig: string;
  image: string;
  releasedImage?: string;
  /** Where the API server also listens on [::1], with that address in its certificate. */
  ipv6Port?: number;
  /** The fraction of the full hoard to store. */
  scale: number;
}

/** Pods are slow to start on a busy machine. */
export const until = <T>(check: () => T | Promise<T>): Promise<T> => eventually(check, 300_000);

export function outputOf({ code, stdout, stderr }: Result): string {
  if (code !== 0) throw new Error(`exit code ${code}:\n${stdout}${stderr}`);
  return stdout;
}

/** The cluster that one kubeconfig names, and no other. */
export class Cluster {
  readonly dir = mkdtempSync(join(tmpdir(), 'scopegate-node-'));
  /** Those that the checks made, which are all that they may delete. */
  private readonly namespaces = new Set<string>();
  private ending = false;
  private readonly socket = join(this.dir, 'api.sock');

  private constructor(readonly target: Target) {
    process.once('exit', () => rmSync(this.dir, { recursive: true, force: true }));
  }

  static async connect(target: Target): Promise<Cluster> {
    // Each of these would send kubectl or Helm to another cluster, or as another user.
    for (const name of Object.keys(process.env))
      if (/^(?:KUBECONFIG$|KUBERNETES_|HELM_)/.test(name)) delete process.env[name];
    const cluster = new Cluster(target);
    // Given a file that names no server, kubectl tries localhost.
    const view = await cluster.kubectl(
      'config',
      'view',
      '--minify',
      '-o=jsonpath={.clusters[0].cluster.server}',
    );
    if (!view.stdout)
      throw new Error(`${target.kubeconfig}: its current context names no server. ${view.stderr}`);
    outputOf(await cluster.kubectl('get', '--raw=/version'));
    // kubectl knows every kind of credentials, and its proxy repeats no write.
    start(tool('kubectl'), [`--kubeconfig=${target.kubeconfig}`, 'proxy', `--unix-socket=${cluster.socket}`]);
    await eventually(() => existsSync(cluster.socket));
    return cluster;
  }

  kubectl(...args: string[]): Promise<Result> {
    return this.ending ? NEVER : this.run('kubectl', args);
  }

  helm(...args: string[]): Promise<Result> {
    return this.ending ? NEVER : this.run('helm', args);
  }

  private run(program: Tool, args: string[]): Promise<Result> {
    const env = {
      HELM_CACHE_HOME: this.dir,
      HELM_CONFIG_HOME: this.dir,
      HELM_DATA_HOME: this.dir,
      KUBECACHEDIR: this.dir,
    };
    return run(tool(program), [`--kubeconfig=${this.target.kubeconfig}`, ...args], { env });
  }

  /** Stops any check that still runs, and deletes the release and the namespaces that the checks made. */
  async cleanUp(): Promise<void> {
    this.ending = true;
    if (!this.namespaces.has(HOME)) return;
    outputOf(await this.run('helm', ['uninstall', 'scopegate', '-n', HOME, '--ignore-not-found']));
    outputOf(await this.run('kubectl', ['delete', 'namespace', '--wait=false', ...this.namespaces]));
  }

  /** One call, with whatever status it gets. PATCH is a merge patch. */
  request(method: string, path: string, body?: unknown): Promise<Answer> {
    if (this.ending) return NEVER;
    const headers = {
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
    };
    return new Promise((resolve, reject) => {
      const call = request({ socketPath: this.socket, method, path, headers }, (response) => {
        const json = response.headers['content-type']?.includes('json');
        const warnings = response.headersDistinct.warning ?? [];
        text(response)
          .then((raw) => ({ status: response.statusCode ?? 0, body: json ? JSON.parse(raw) : raw, warnings }))
          .then(resolve, reject);
      });
      call.on('error', reject).end(JSON.stringify(body));
    });
  }

  /** The body of a call that must succeed. */
  async must(method: string, path: string, body?: unknown): Promise<Answer['body']> {
    const answer = await this.request(method, path, body);
    if (answer.status >= 300)
      throw new Error(`${method} ${path}: ${answer.status} ${answer.body.message ?? answer.body}`);
    if (method === 'POST' && path === '/api/v1/namespaces') this.namespaces.add(answer.body.metadata.name);
    return answer.body;
  }

  get(path: string): Promise<Answer['body']> {
    return this.must('GET', path);
  }

  /** Resolves once it can take Pods. */
  async createNamespace(name: string, labels: Record<string, string> = {}): Promise<void> {
    await this.must('POST', '/api/v1/namespaces', { metadata: { name, labels } });
    await until(() => this.get(`/api/v1/namespaces/${name}/serviceaccounts/default`));
  }

  /** Waits until every Pod of a Deployment is new and ready, and returns the Pods, which are alone in their namespace. */
  settled(namespace: string, name: string): Promise<Answer['body'][]> {
    return until(async () => {
      const { metadata, spec, status } = await this.get(
        `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`,
      );
      const { items } = await this.get(`/api/v1/namespaces/${namespace}/pods`);
      const ready = items.filter(
        (pod: Answer['body']) => !pod.metadata.deletionTimestamp && pod.status.containerStatuses?.[0].ready,
      );
      const counts = [items.length, ready.length, status.updatedReplicas ?? 0, status.readyReplicas ?? 0];
      if (
        status.observedGeneration !== metadata.generation ||
        counts.some((count) => count !== spec.replicas)
      )
        throw new Error(`Deployment ${namespace}/${name} has not settled: ${JSON.stringify(status)}`);
      return items;
    });
  }

  /** A Pod that sleeps. It uses Scopegate's image, the only one that the cluster is known to have. */
  podSpec(privileged: boolean): object {
    const container = {
      name: 'app',
      image: this.target.image,
      imagePullPolicy: 'IfNotPresent',
      command: ['sleep', '3600'],
    };
    return {
      terminationGracePeriodSeconds: 1,
      containers: [{ ...container, securityContext: { privileged } }],
    };
  }

  createPod(namespace: string, privileged: boolean): Promise<Answer> {
    const pod = { metadata: { generateName: 'app-' }, spec: this.podSpec(privileged) };
    return this.request('POST', `/api/v1/namespaces/${namespace}/pods`, pod);
  }

  /** The `spec` of a Deployment or ReplicaSet. */
  workloadSpec(replicas: number, privileged: boolean): object {
    const labels = { app: 'app' };
    return {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: this.podSpec(privileged) },
    };
  }
}
