import type { V1ReplicaSet } from '@kubernetes/client-node';
import { controllerOf } from '../existing/precedent.js';
import type { AdmissionRequest } from '../request.js';
import { isController, REPLICA_SETS, REVISIONS, workloadAt, workloadOf } from '../workloads/kinds.js';
import { settle } from './settle.js';

/**
 * `made`, less the changes to what a controller copies from the object's owner. It recognises its ReplicaSets and
 * revisions by that copy, and would answer each one that differs by making another.
 */
export function withoutCopied(request: AdmissionRequest, made: unknown): unknown {
  const { object, oldObject, userInfo, resource, subResource } = request;
  const workload = workloadAt(resource);
  if (subResource || (workload !== REPLICA_SETS && workload !== REVISIONS)) return made;
  const reference = controllerOf(oldObject) ?? controllerOf(object);
  const owner = reference && workloadOf(reference);
  if (!owner) return made;
  // Anybody can write an owner reference, so what others create or change is still mutated.
  const byController = isController(userInfo, owner);
  if (!byController && !oldObject) return made;

  const { matchLabels = {}, matchExpressions = [] } = (object as V1ReplicaSet).spec?.selector ?? {};
  const selected =
    workload === REVISIONS
      ? Object.keys(object?.metadata?.labels ?? {})
      : [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)];
  const paths = [['spec'], ['data'], ...selected.map((key) => ['metadata', 'labels', key])];
  const marks = paths.map((keys) => ({ keys, frozen: true }));
  return settle(object, made, byController ? object : oldObject, marks);
}
