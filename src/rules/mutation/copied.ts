import { requirementsOf, type LabelSelector } from '../../kube/selector.js';
import { getOwn } from '../../runtime/json.js';
import type { AdmissionRequest } from '../request.js';
import { owner as ownerNamed } from '../resolve/questions.js';
import type { Resolver } from '../resolve/resolver.js';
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
import { keepFrozen } from './frozen.js';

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
  deadline: number,
): Promise<Made> {
  const { object, resource, namespace = '' } = request;
  const owner = made !== object && isPods(resource) && ownerOf(request);
  const isLost = ([key, value]: [string, string]): boolean => getOwn(made?.metadata?.labels, key) !== value;
  if (!owner || !Object.entries(object?.metadata?.labels ?? {}).some(isLost)) return made;
  const { workload, name, uid } = owner;
  // If the owner may not be read, the rule holds.
  const live = await resolver.askBy(ownerNamed(workload, namespace, name), deadline).catch(() => undefined);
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
  return keepFrozen(object, made, isController(userInfo, owner) ? object : oldObject, marks) as Made;
}
