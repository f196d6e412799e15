import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { test } from 'vitest';
import { serve, type ConfigInput, type ServeOptions } from '../../src/index.js';
import type { ControlPlane } from './control-plane.js';
import { eventually } from './eventually.js';
import { Link } from './link.js';
import { writeFiles } from './replica.js';

export const OWN = 'scopegate-system';

export const configMap = (name: string, data: Record<string, string> = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});

export const configMaps = (namespace: string, name = '') =>
  `/api/v1/namespaces/${namespace}/configmaps${name && `/${name}`}`;

export const matching = (...resources: string[]) => ({
  resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources }],
});

/** Refuses a ConfigMap or Secret that has the key `bad`. */
export const refuseBad = [
  {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: 'no-bad' },
    spec: {
      matchConstraints: matching('configmaps', 'secrets'),
      validations: [
        {
          expression: '!has(object.data) || !has(object.data.bad)',
          messageExpression:
            "request.operation + ' by ' + request.userInfo.username + ' of ' + object.data.bad",
        },
      ],
    },
  },
  {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name: 'no-bad' },
    spec: { policyName: 'no-bad', validationActions: ['Deny'] },
  },
];

export interface Setup extends Pick<ServeOptions, 'subscribers' | 'controllers' | 'port'> {
  config?: ConfigInput;
  templates?: object[];
  policies?: object[];
  onRemoval?: 'keep' | 'delete';
  perSecond?: number;
  token?: string;
}

/** One installation with a name and a label of its own, so that many can share a control plane. */
export class Tenancy {
  private readonly stops: (() => Promise<void>)[] = [];

  constructor(
    readonly plane: ControlPlane,
    readonly instance: string,
  ) {}

  config({ config, templates, policies, onRemoval, perSecond }: Setup): ConfigInput {
    const folder = (objects?: object[]) =>
      objects ? [writeFiles({ 'all.yaml': objects }, this.plane.dir)] : [];
    return {
      instance: this.instance,
      namespace: OWN,
      policies: folder(policies),
      tenants: { templates: folder(templates), onRemoval, perSecond },
      // Long, since a term lost to a busy machine would repeat the calls that tests count.
      server: { drainSeconds: 0, leaseSeconds: 45 },
      ...config,
      scope: { namespaceSelector: { matchLabels: { [this.instance]: 'true' } }, ...config?.scope },
    };
  }

  configFile(setup: Setup): string {
    return `${writeFiles({ 'scopegate.yaml': this.config(setup) }, this.plane.dir)}/scopegate.yaml`;
  }

  /** A replica in this process, behind a link that notes each request as `METHOD path`. */
  async start(setup: Setup = {}) {
    const link = await Link.start(this.plane, setup.token);
    const requests: string[] = [];
    const faults: { refuse?: (request: string) => boolean } = {};
    link.intercept = ({ method, url }, response) => {
      const request = `${method} ${url}`;
      requests.push(request);
      return Boolean(faults.refuse?.(request) && response.writeHead(500).end());
    };
    const { subscribers, controllers, port = 0 } = setup;
    const server = await serve({
      config: this.config(setup),
      kubeconfig: link.kubeconfig,
      port,
      opsPort: 0,
      log: pino({ level: 'silent' }),
      subscribers,
      controllers,
    });
    let stopped: Promise<void> | undefined;
    const stop = () => (stopped ??= server.close().then(() => link.stop()));
    this.stops.push(stop);
    await server.ready;
    const isWrite = (request: string) => !request.startsWith('GET');
    const isLease = (request: string) => request.includes('/leases');
    return {
      link,
      requests,
      faults,
      stop,
      /** All but the Lease's. */
      writes: () => requests.filter((request) => isWrite(request) && !isLease(request)),
      /** Time for something that must not happen. It ends with a Lease renewal, so it slows down with the replica. */
      async idle() {
        await sleep(2000);
        const count = () => requests.filter((request) => isWrite(request) && isLease(request)).length;
        const until = count() + 1;
        await eventually(() => count() >= until, 60_000);
      },
    };
  }

  async stop(): Promise<void> {
    await Promise.all(this.stops.map((stop) => stop()));
  }

  create(namespace: string) {
    return this.plane.createNamespace(namespace, { [this.instance]: 'true' });
  }

  label(namespace: string) {
    return this.plane.label(namespace, { [this.instance]: 'true' });
  }

  unlabel(namespace: string) {
    return this.plane.label(namespace, { [this.instance]: null });
  }

  async condition(
    namespace: string,
  ): Promise<{ reason: string; status: string; message: string } | undefined> {
    const { status } = await this.plane.get(`/api/v1/namespaces/${namespace}`);
    return status.conditions?.find(
      ({ type }: { type: string }) => type === `${this.instance}.scopegate.dev/Ready`,
    );
  }

  reaches(namespace: string, phase: string, message = /./) {
    return eventually(async () => {
      const condition = await this.condition(namespace);
      if (condition?.reason === phase && message.test(condition.message)) return condition;
      throw new Error(`${namespace} is not ${phase} ${message}: ${JSON.stringify(condition)}`);
    }, 60_000);
  }

  /** Each as `type reason Kind/name xCount: message`. */
  async events(namespace: string): Promise<string[]> {
    const { items } = await this.plane.get(
      `/api/v1/namespaces/${namespace}/events?labelSelector=scopegate.dev/instance=${this.instance}`,
    );
    return items
      .map(
        (it: (typeof items)[0]) =>
          `${it.type} ${it.reason} ${it.involvedObject.kind}/${it.involvedObject.name} x${it.count}: ${it.message}`,
      )
      .sort();
  }

  /** Undefined if there is no such object. */
  async uid(path: string): Promise<string | undefined> {
    const { status, body } = await this.plane.request('GET', path);
    if (status !== 200 && status !== 404) throw new Error(`GET ${path}: ${status}`);
    return body.metadata.uid;
  }
}

let instances = 0;

/** Makes a `test` whose body gets an installation of its own. */
export function scenarios(plane: () => ControlPlane, { concurrent = true } = {}) {
  return (name: string, body: (tenancy: Tenancy) => Promise<void>) =>
    test(name, { concurrent, timeout: 180_000 }, async () => {
      const tenancy = new Tenancy(plane(), `t${instances++}`);
      await body(tenancy).finally(() => tenancy.stop());
    });
}
