import type { Cluster } from '../kube/cluster.js';
import { isPathSegment, splitApiVersion } from '../kube/resources.js';
import { controllerOf, isMadeBy, objectAt, PODS, workloadOf } from '../rules/workloads/kinds.js';
import type { KubeObject } from '../runtime/object.js';
import type { Reference } from './violations.js';

/** The longest name and a uid. The API server takes a reference of any length, and this one is kept. */
const MAX_REFERENCE_LENGTH = 253 + 36;

/** The built-in workload that the object names as its controller, if that could have made it. */
function makerOf(object: KubeObject): Reference | undefined {
  const owner = controllerOf(object);
  const maker = owner?.workload;
  const made = object.apiVersion === PODS.apiVersion && object.kind === PODS.kind ? PODS : workloadOf(object);
  if (!maker || !made || !isMadeBy(maker, { ...splitApiVersion(made.apiVersion), resource: made.plural }))
    return undefined;
  const { apiVersion, kind, name, uid } = owner;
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

/** Finds the built-in workload at the top of an object's controllers, reading each owner once. */
export class Owners {
  private readonly tops = new Map<string, Promise<Reference | undefined>>();

  constructor(private readonly cluster: Pick<Cluster, 'get'>) {}

  topOf(object: KubeObject): Promise<Reference | undefined> | undefined {
    const owner = makerOf(object);
    if (!owner) return undefined;
    const key = `${owner.namespace} ${owner.kind} ${owner.name} ${owner.uid}`;
    const top = this.tops.get(key) ?? this.from(owner);
    this.tops.set(key, top);
    return top;
  }

  private async from(owner: Reference): Promise<Reference | undefined> {
    const workload = workloadOf(owner);
    // An owner that may not be read is taken at its word.
    const found = workload && (await this.cluster.get(workload, owner).catch(() => null));
    if (found === null) return owner;
    return found && found.metadata.uid === owner.uid ? ((await this.topOf(found)) ?? owner) : undefined;
  }
}
