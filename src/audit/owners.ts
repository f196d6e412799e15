import type { Cluster } from '../kube/cluster.js';
import { objectAt, workloadOf } from '../rules/workloads/kinds.js';
import type { KubeObject } from '../runtime/object.js';
import type { Reference } from './violations.js';

/** A Pod, its ReplicaSet or Job, and their Deployment or CronJob. */
const MAX_DEPTH = 2;

function controllerOf({ metadata }: KubeObject): Reference | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (!owner || !workloadOf(owner)) return undefined;
  const { apiVersion, kind, name, uid } = owner;
  return { apiVersion, kind, namespace: metadata.namespace ?? '', name, uid };
}

/** What a workload has left behind, and runs nothing: a finished Pod or Job, or a ReplicaSet of an old revision. */
export function isRetired(object: KubeObject): boolean {
  if (!controllerOf(object)) return false;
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

  topOf(object: KubeObject, depth = 1): Promise<Reference | undefined> | undefined {
    const owner = depth > MAX_DEPTH ? undefined : controllerOf(object);
    if (!owner) return undefined;
    const key = `${depth} ${owner.namespace} ${owner.kind} ${owner.name} ${owner.uid}`;
    const top = this.tops.get(key) ?? this.from(owner, depth);
    this.tops.set(key, top);
    return top;
  }

  private async from(owner: Reference, depth: number): Promise<Reference | undefined> {
    const workload = workloadOf(owner);
    // An owner that may not be read is taken at its word.
    const found = workload && (await this.cluster.get(workload, owner).catch(() => null));
    if (found === null) return owner;
    return found && found.metadata.uid === owner.uid
      ? ((await this.topOf(found, depth + 1)) ?? owner)
      : undefined;
  }
}
