import type { V1Container, V1LimitRange, V1PodSpec } from '@kubernetes/client-node';
import type { Cluster, ReadOptions } from '../../kube/cluster.js';
import type { Resource } from '../../kube/resources.js';
import type { KubeObject } from '../../runtime/object.js';

const LIMIT_RANGES: Resource = {
  apiVersion: 'v1',
  kind: 'LimitRange',
  plural: 'limitranges',
  namespaced: true,
};
const MAX_LIMIT_RANGES = 10;

export async function limitRangesIn(
  cluster: Pick<Cluster, 'list'>,
  namespace: string | undefined,
  options?: ReadOptions,
): Promise<KubeObject[]> {
  const ranges: KubeObject[] = [];
  try {
    for await (const range of cluster.list(LIMIT_RANGES, { namespace }, options))
      if (ranges.push(range) === MAX_LIMIT_RANGES) break;
  } catch {
    // Without them, a template is judged as it is written.
  }
  return ranges;
}

export const TOKEN_VOLUME = 'kube-api-access-';
const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The Pod with what the API server and its admission plugins give to a Pod, but not to a template. */
export function withDefaults(pod: KubeObject, ranges: readonly KubeObject[]): KubeObject {
  const spec = pod.spec as V1PodSpec;
  const limits = ranges
    .flatMap((range) => (range as V1LimitRange).spec?.limits ?? [])
    .filter(({ type }) => type === 'Container')
    .reverse() as { type: string; default?: object; defaultRequest?: object }[];
  const mounted = spec.automountServiceAccountToken !== false;

  const complete = (container: V1Container): V1Container => {
    const own = container.resources;
    const filled = {
      limits: Object.assign({}, ...limits.map((it) => it.default), own?.limits) as object,
      requests: Object.assign(
        {},
        ...limits.map((it) => it.defaultRequest),
        own?.limits,
        own?.requests,
      ) as object,
    };
    const given = Object.entries(filled).filter(([, amounts]) => Object.keys(amounts).length > 0);
    const mount = { name: TOKEN_VOLUME, mountPath: TOKEN_PATH, readOnly: true };
    return {
      ...container,
      resources: { ...own, ...Object.fromEntries(given) },
      ...(mounted && { volumeMounts: [...(container.volumeMounts ?? []), mount] }),
    };
  };
  const tolerations = ['not-ready', 'unreachable'].map((state) => ({
    key: `node.kubernetes.io/${state}`,
    operator: 'Exists',
    effect: 'NoExecute',
    tolerationSeconds: 300,
  }));
  return {
    ...pod,
    spec: {
      serviceAccountName: 'default',
      serviceAccount: 'default',
      enableServiceLinks: true,
      preemptionPolicy: 'PreemptLowerPriority',
      priority: 0,
      ...spec,
      containers: spec.containers.map(complete),
      ...(spec.initContainers && { initContainers: spec.initContainers.map(complete) }),
      tolerations: [...(spec.tolerations ?? []), ...tolerations],
      ...(mounted && {
        volumes: [...(spec.volumes ?? []), { name: TOKEN_VOLUME, projected: { sources: [] } }],
      }),
    },
  };
}
