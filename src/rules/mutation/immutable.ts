import type { V1Job, V1PersistentVolumeClaim, V1Pod, V1Service } from '@kubernetes/client-node';
import type { KubeObject } from '../../runtime/object.js';
import type { AdmissionRequest } from '../request.js';

/** Paths with dots, between spaces. `*` is any item, and a leading `!` makes an exception within another path. */
type Fields<T> = string | ((stored: T, wanted: T, subresource?: string) => (string | false | undefined)[]);

const keepsAll = (stored: unknown[] = [], wanted: unknown[] = []): boolean => {
  const kept = new Set(wanted.map((item) => JSON.stringify(item)));
  return stored.every((item) => kept.has(JSON.stringify(item)));
};

/** An image and a deadline can change, but that would restart or end a Pod which somebody only labelled. */
const pods: Fields<V1Pod> = ({ spec: stored }, { spec: wanted }, subresource) => [
  'spec',
  subresource === 'resize' && '!spec.containers.*.resources',
  keepsAll(stored?.tolerations, wanted?.tolerations) && '!spec.tolerations',
  keepsAll(wanted?.schedulingGates, stored?.schedulingGates) && '!spec.schedulingGates',
  Boolean(stored?.schedulingGates?.length) &&
    keepsAll(Object.entries(stored?.nodeSelector ?? {}), Object.entries(wanted?.nodeSelector ?? {})) &&
    '!spec.nodeSelector',
];

const jobs: Fields<V1Job> = ({ spec, status }, wanted) => [
  'spec.template spec.selector spec.completionMode spec.managedBy',
  'spec.podFailurePolicy spec.successPolicy spec.backoffLimitPerIndex',
  !(spec?.completionMode === 'Indexed' && wanted.spec?.completions === wanted.spec?.parallelism) &&
    'spec.completions',
  ...(spec?.suspend && !status?.startTime
    ? ['metadata.labels', 'metadata.annotations', 'spec.nodeSelector', 'spec.tolerations']
        .concat('spec.affinity.nodeAffinity', 'spec.schedulingGates')
        .map((path) => `!spec.template.${path}`)
    : []),
];

/** A bound claim can grow, but only where its class allows it. */
const claims: Fields<V1PersistentVolumeClaim> = ({ spec, status }) => [
  'spec',
  spec?.storageClassName === undefined && '!spec.storageClassName',
  !spec?.volumeName && '!spec.volumeName',
  status?.phase === 'Bound' && '!spec.volumeAttributesClassName',
];

const services: Fields<V1Service> = ({ spec: stored }, { spec: wanted }) => [
  Boolean(stored?.clusterIP) && wanted?.type !== 'ExternalName' && 'spec.clusterIP spec.clusterIPs',
  stored?.type === 'LoadBalancer' && wanted?.type === 'LoadBalancer' && 'spec.loadBalancerClass',
];

/** What the API server refuses to change in a stored object. `test/cluster/mutation-rule.test.ts` asks it. */
export const IMMUTABLE: Readonly<Record<string, Fields<never>>> = {
  pods,
  services,
  secrets: ({ immutable }: KubeObject) => ['type', immutable === true && 'immutable data'],
  configmaps: ({ immutable }: KubeObject) => [immutable === true && 'immutable data binaryData'],
  persistentvolumeclaims: claims,
  persistentvolumes: 'spec.volumeMode spec.csi spec.nfs spec.local spec.hostPath',
  resourcequotas: 'spec.scopes',
  'deployments.apps': 'spec.selector',
  'replicasets.apps': 'spec.selector',
  'daemonsets.apps': 'spec.selector',
  'statefulsets.apps': 'spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy',
  'controllerrevisions.apps': 'data',
  'jobs.batch': jobs,
  'rolebindings.rbac.authorization.k8s.io': 'roleRef',
  'clusterrolebindings.rbac.authorization.k8s.io': 'roleRef',
  'endpointslices.discovery.k8s.io': 'addressType',
  'ingressclasses.networking.k8s.io': 'spec.controller',
  'priorityclasses.scheduling.k8s.io': 'value preemptionPolicy',
  'runtimeclasses.node.k8s.io': 'handler',
  'storageclasses.storage.k8s.io': 'provisioner parameters reclaimPolicy volumeBindingMode',
  'resourceclaims.resource.k8s.io': 'spec',
  'resourceclaimtemplates.resource.k8s.io': 'spec',
};

export interface Mark {
  keys: readonly string[];
  frozen: boolean;
}

/** The fields that this update cannot change, on its way to `wanted`. */
export function immutableFields(request: AdmissionRequest, wanted: unknown): Mark[] {
  const { resource, oldObject, subResource } = request;
  const name = resource.group ? `${resource.resource}.${resource.group}` : resource.resource;
  const fields = oldObject && Object.hasOwn(IMMUTABLE, name) ? IMMUTABLE[name] : undefined;
  const lines =
    typeof fields === 'function' ? fields(oldObject as never, wanted as never, subResource) : [fields];
  return lines
    .flatMap((line) => (line ? line.split(' ') : []))
    .map((path) => ({ keys: path.replace('!', '').split('.'), frozen: !path.startsWith('!') }));
}
