import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import type { KubeObject } from '../../runtime/object.js';
import { objectAt } from './kinds.js';
import { TOKEN_VOLUME } from './pod.js';

/** The labels and annotations that controllers and admission plugins put on a Pod. */
const BOOKKEEPING =
  /^(?:pod-template-(?:hash|generation)|controller-(?:revision-hash|uid)|job-name|(?:batch|statefulset|apps)\.kubernetes\.io\/.*|kubernetes\.io\/limit-ranger)$/;

/** Set by a controller, an admission plugin or the scheduler, where the template leaves them out. */
const FILLED_IN = [
  'enableServiceLinks',
  'hostname',
  'imagePullSecrets',
  'nodeName',
  'overhead',
  'preemptionPolicy',
  'priority',
  'priorityClassName',
  'serviceAccount',
  'serviceAccountName',
  'subdomain',
];
const OVERWRITTEN: Record<string, string[]> = {
  DaemonSet: ['affinity'],
  StatefulSet: ['hostname', 'subdomain'],
};

type Texts = Record<string, string>;

const pick = <T extends object>(map: T | undefined, wanted: (key: string) => boolean): T =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => wanted(key))) as T;

export const bookkeepingOf = (labels: Texts | undefined): Texts =>
  pick(labels, (key) => BOOKKEEPING.test(key));

/**
 * A Pod less what Kubernetes adds to `template`, which is the bare Pod of `owner`. It is only for comparing with
 * another that was given the same treatment. Whatever is not listed here counts as a difference.
 */
export function withoutAdditions(
  pod: Partial<KubeObject>,
  template: KubeObject,
  owner: KubeObject,
): KubeObject {
  const [spec, written] = [pod.spec as V1PodSpec, template.spec as V1PodSpec];
  const claims = (objectAt(owner, ['spec'])?.volumeClaimTemplates ?? []) as KubeObject[];
  const isToken = (name: string): boolean =>
    name.startsWith(TOKEN_VOLUME) && !written.volumes?.some((volume) => volume.name === name);
  const isClaim = (name: string): boolean => claims.some(({ metadata }) => metadata?.name === name);

  const bare = (container: V1Container, others: V1Container[] = []): V1Container => {
    const { resources } = others.find(({ name }) => name === container.name) ?? container;
    const own = (key: 'limits' | 'requests'): Texts =>
      pick(container.resources?.[key], (name) => resources?.[key]?.[name] !== undefined);
    return {
      ...container,
      resources: { ...container.resources, limits: own('limits'), requests: own('requests') },
      env: (container.env ?? []).filter(({ name }) => name !== 'JOB_COMPLETION_INDEX'),
      volumeMounts: (container.volumeMounts ?? []).filter(({ name }) => !isToken(name)),
    };
  };
  const isAdded = (key: string): boolean =>
    (FILLED_IN.includes(key) && !(key in written)) || OVERWRITTEN[owner.kind ?? '']?.includes(key) === true;
  const { labels, annotations, finalizers = [] } = pod.metadata ?? {};
  return {
    ...pod,
    metadata: {
      ...pod.metadata,
      labels: pick(labels, (key) => !BOOKKEEPING.test(key)),
      annotations: pick(annotations, (key) => !BOOKKEEPING.test(key)),
      finalizers: finalizers.filter((name) => !BOOKKEEPING.test(name)),
    },
    spec: {
      ...pick(spec, (key) => !isAdded(key)),
      containers: spec.containers.map((it) => bare(it, written.containers)),
      initContainers: (spec.initContainers ?? []).map((it) => bare(it, written.initContainers)),
      tolerations: (spec.tolerations ?? []).filter(({ key }) => !key?.startsWith('node.kubernetes.io/')),
      volumes: (spec.volumes ?? []).filter(
        ({ name, projected, persistentVolumeClaim }) =>
          !(projected && isToken(name)) && !(persistentVolumeClaim && isClaim(name)),
      ),
    },
  };
}

/** The Pod with only those containers and volumes that `other` has too, or only those that it lacks. */
export function partOf(pod: Partial<KubeObject>, other: KubeObject, part: 'shared' | 'injected'): KubeObject {
  const [spec, known] = [pod.spec as V1PodSpec, other.spec as V1PodSpec];
  const lists = (['containers', 'initContainers', 'volumes'] as const).map((key) => {
    const names = new Set(known[key]?.map(({ name }) => name));
    const items: { name: string }[] = spec[key] ?? [];
    return [key, items.filter(({ name }) => names.has(name) === (part === 'shared'))];
  });
  return { metadata: {}, ...pod, spec: { ...spec, ...Object.fromEntries(lists) } };
}
