import { pino } from 'pino';
import { stringify } from 'yaml';
import { ApiServer } from '../../src/kube/api-server.js';
import type { Cluster } from '../../src/kube/cluster.js';
import { Http } from '../../src/kube/http.js';
import { kubeconfigCredentials } from '../../src/kube/kubeconfig/credentials.js';
import { readKubeconfig } from '../../src/kube/kubeconfig/files.js';
import type { Home } from '../../src/kube/names.js';
import { untilInForce } from '../../src/live/wait.js';

const ADMISSION = 'admissionregistration.k8s.io/v1';

export const yamlOf = (documents: object[]): string => documents.map((it) => stringify(it)).join('---\n');

/** A policy and its binding, which deny the creation of whatever has the label `label`. */
export const denyLabel = (name: string, label = name, resources = ['configmaps']): object[] => [
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name },
    spec: {
      matchConstraints: {
        resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources }],
      },
      validations: [{ expression: `object.metadata.?labels.orValue({}).all(key, key != '${label}')` }],
    },
  },
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  },
];

export const withTypo = (documents: object[]): string => yamlOf(documents).replace('.all(', '.al(');

export interface PolicyConfigMap {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace: string; labels: Record<string, string> };
  data: Record<string, string>;
}

export function policyConfigMap(home: Home, name: string, content: string | object[]): PolicyConfigMap {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name, namespace: home.namespace, labels: { 'scopegate.dev/policies': home.instance } },
    data: { 'rules.yaml': typeof content === 'string' ? content : yamlOf(content) },
  };
}

/** What `status --wait` waits for, without starting a process. */
export async function inForce(cluster: Cluster, home: Home, timeoutMs = 60_000): Promise<void> {
  const { pending = ['there are no live policies'] } = (await untilInForce(cluster, home, timeoutMs)) ?? {};
  if (pending.length > 0) throw new Error(pending.join('; '));
}

export const clientFor = async (kubeconfig: string): Promise<ApiServer> =>
  new ApiServer(
    new Http(await kubeconfigCredentials([readKubeconfig(kubeconfig)])),
    pino({ level: 'silent' }),
  );
