import { requirementsOf, type LabelSelector } from '../../kube/selector.js';
import { getOwn } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import type { AdmissionRequest } from '../request.js';
import type { Resolver } from '../resolve.js';
import {
  controllerOf,
  isController,
  isPods,
  objectAt,
  REPLICA_SETS,
  REVISIONS,
  workloadAt,
  type Workload,
} from '../workloads/kinds.js';
import { settle } from './settle.js';

type Made = AdmissionRequest['object'];

/**
 * `made`, less the changes to what a controller copies from the object's owner. It recognises its ReplicaSets and
 * revisions by that copy, and would answer each one that differs by making another.
 */
export function withoutCopied(request: AdmissionRequest, made: Made): Made {
  const { object, resource } = request;
  const workload = workloadAt(resource);
  const owner = (workload === REPLICA_SETS || workload === REVISIONS) && ownerOf(request);
  if (!owner) return made;
  const labels = workload === REVISIONS ? Object.keys(object?.metadata?.labels ?? {}) : selectedBy(object);
  return keeping(request, owner.workload, made, labels, ['spec', 'data']);
}

/** The same for the labels by which a workload finds its Pods. Its selector is read only if a label was overwritten. */
export async function withoutOrphaning(
  request: AdmissionRequest,
  made: Made,
  resolver: Resolver,
  timeoutMs: number,
): Promise<Made> {
  const { object, resource, namespace } = request;
  const owner = made !== object && isPods(resource) && ownerOf(request);
  const isLost = ([key, value]: [string, string]): boolean => getOwn(made?.metadata?.labels, key) !== value;
  if (!owner || !Object.entries(object?.metadata?.labels ?? {}).some(isLost)) return made;
  const { workload, name, uid } = owner;
  const read = async (): Promise<KubeObject | undefined> =>
    resolver.deps.cluster.get(workload, { namespace, name }, { timeoutMs });
  // If the owner cannot be read, the rule holds.
  const live = await read().catch(() => undefined);
  return live && live.metadata.uid === uid ? keeping(request, workload, made, selectedBy(live)) : made;
}

/** Anybody can write an owner reference, so on a new object it counts only if the controller wrote it. */
function ownerOf({
  object,
  oldObject,
  userInfo,
}: AdmissionRequest): { workload: Workload; name: string; uid: string } | undefined {
  const owner = controllerOf(oldObject) ?? controllerOf(object);
  const workload = owner?.workload;
  return workload && (oldObject || isController(userInfo, workload)) ? { ...owner, workload } : undefined;
}

/** A ReplicationController's selector is a plain map. */
function selectedBy(workload: Made): string[] {
  const selector = objectAt(workload, ['spec', 'selector']) ?? {};
  if (Object.values(selector).every((value) => typeof value === 'string')) return Object.keys(selector);
  return requirementsOf(selector as LabelSelector).map(({ key }) => key);
}

/** What anyone but the controller changes is still mutated. */
function keeping(
  { object, oldObject, userInfo }: AdmissionRequest,
  owner: Workload,
  made: Made,
  labels: string[],
  fields: string[] = [],
): Made {
  const paths = [...fields.map((field) => [field]), ...labels.map((key) => ['metadata', 'labels', key])];
  const marks = paths.map((keys) => ({ keys, frozen: true }));
  return settle(object, made, isController(userInfo, owner) ? object : oldObject, marks) as Made;
}
