import { WORKLOADS } from '../../src/rules/workloads/kinds.js';

/** Test data is written and edited freely. */
export type Loose = ReturnType<typeof JSON.parse>;

export const KINDS = WORKLOADS.map(({ kind }) => kind);

export const container = (name: string, privileged = false, more = {}): Loose => ({
  name,
  image: 'app:1',
  securityContext: { privileged },
  ...more,
});

export const templateIn = ({ spec }: Loose): Loose => (spec.jobTemplate?.spec ?? spec).template;

/** The least that the API server takes of each kind. Its Pods have the label `app=<name>`. */
export function workload(kind: string, name: string, pod: Loose, more = {}): Loose {
  const labels = { app: name };
  const restartPolicy = kind.endsWith('Job') ? 'Never' : 'Always';
  const template = {
    metadata: { labels },
    spec: { restartPolicy, terminationGracePeriodSeconds: 0, ...pod },
  };
  const selector = kind === 'ReplicationController' ? labels : { matchLabels: labels };
  const specs: Loose = {
    Job: { template },
    CronJob: { schedule: '0 0 1 1 *', jobTemplate: { spec: { template } } },
    DaemonSet: { selector, template },
  };
  const spec = { ...(specs[kind] ?? { replicas: 1, selector, template }), ...more };
  const apiVersion = WORKLOADS.find((it) => it.kind === kind)?.apiVersion;
  return structuredClone({ apiVersion, kind, metadata: { name }, spec });
}

export function pathOf(namespace: string, kind: string, name = ''): string {
  const apiVersion =
    WORKLOADS.find((it) => it.kind === kind)?.apiVersion ?? (/Revision/.test(kind) ? 'apps/v1' : 'v1');
  const api = apiVersion === 'v1' ? 'api' : 'apis';
  return `/${api}/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s${name && `/${name}`}`;
}

export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: Loose): Loose[] => [
  { apiVersion, kind, name, uid, controller: true },
];
