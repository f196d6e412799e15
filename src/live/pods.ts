import type { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { INSTANCE_LABEL, type Home } from '../kube/names.js';
import { requirementsOf } from '../kube/selector.js';
import { identityOnly } from '../kube/trim.js';
import { PODS } from '../rules/workloads/kinds.js';
import type { KubeObject } from '../runtime/object.js';

function trim(pod: KubeObject): KubeObject {
  const { conditions } = (pod.status ?? {}) as { conditions?: { type: string; status: string }[] };
  return { ...identityOnly(pod), ready: conditions?.find(({ type }) => type === 'Ready')?.status === 'True' };
}

/** The Pods that the chart's Service selects. The replicas watch them, so that `status` needs no permission to. */
export function ownPods(cluster: Cluster, { instance, namespace }: Home): Cache {
  const matchLabels = { 'app.kubernetes.io/name': 'scopegate', [INSTANCE_LABEL]: instance };
  return cluster.caches.get({
    resource: PODS,
    query: { namespace, labels: requirementsOf({ matchLabels }) },
    trim,
  });
}

export const readyIn = (pods: Cache): string[] =>
  [...pods.values()].flatMap(({ ready, metadata }) => (ready ? (metadata.name ?? '') : []));
