import { isPathSegment, splitApiVersion } from '../kube/resources.js';
import { owner } from '../rules/resolve/questions.js';
import type { Resolver } from '../rules/resolve/resolver.js';
import { controllerOf, isMadeBy, objectAt, PODS, workloadOf } from '../rules/workloads/kinds.js';
import type { KubeObject } from '../runtime/object.js';
import type { Reference } from './violations.js';

/** The longest name and a uid. The API server takes a reference of any length, and this one is kept. */
const MAX_REFERENCE_LENGTH = 253 + 36;

/** The built-in workload that the object names as its controller, if that could have made it. */
function makerOf(object: KubeObject): Reference | undefined {
  const reference = controllerOf(object);
  const maker = reference?.workload;
  const made = object.apiVersion === PODS.apiVersion && object.kind === PODS.kind ? PODS : workloadOf(object);
  if (!maker || !made || !isMadeBy(maker, { ...splitApiVersion(made.apiVersion), resource: made.plural }))
    return undefined;
  const { apiVersion, kind, name, uid } = reference;
  if (`${name}${uid}`.length > MAX_REFERENCE_LENGTH || !isPathSegment(name)) return undefined;
  return { apiVersion, kind, namespace: object.metadata.namespace ?? '', name, uid };
}

/** What a workload has left behind, and runs nothing: a finished Pod or Job, or a ReplicaSet of an old revision. */
export function isRetired(object: KubeObject): boolean {
  if (!makerOf(object)) return false;
  const status = objectAt(object, ['status']) ?? {};
  if (object.kind === 'Pod') return status.phase === 'Succeeded' || status.phase === 'Failed';
  if (object.kind === 'ReplicaSet') return objectAt(object, ['spec'])?.replicas === 0 && !status.replicas;
  const conditions = (object.kind === 'Job' ? (status.conditions ?? []) : []) as {
    type: string;
    status: string;
  }[];
  return conditions.some(
    ({ type, status }) => (type === 'Complete' || type === 'Failed') && status === 'True',
  );
}

/** The built-in workload at the top of an object's controllers. */
export async function topOf(object: KubeObject, resolver: Resolver): Promise<Reference | undefined> {
  const maker = makerOf(object);
  const workload = maker && workloadOf(maker);
  if (!workload) return undefined;
  // An owner that may not be read is taken at its word.
  const found = await resolver.ask(owner(workload, maker.namespace, maker.name)).catch(() => null);
  if (found === null) return maker;
  return found && found.metadata.uid === maker.uid ? ((await topOf(found, resolver)) ?? maker) : undefined;
}
