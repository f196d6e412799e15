import { isDeepStrictEqual } from 'node:util';
import { guessResource } from '../../kube/resources.js';
import { requestFor, type AdmissionRequest } from '../request.js';
import { isPods, objectAt, workloadAt, WORKLOADS } from '../workloads/kinds.js';
import type { RuleException } from './exception.js';
import { madeFrom, type Owner, type Precedents } from './precedent.js';
import type { Violation } from './violation.js';

/** Whether the exception is for the violation's rule, whatever its objects and its date. */
export const namesRule = ({ rules }: RuleException, { rule, results }: Violation): boolean =>
  rule.traits.exceptable &&
  !results.some(({ consulted }) => consulted === 'licence') &&
  (rules.includes(rule.name) || rules.includes(rule.binding ?? rule.name));

/** Whether it names the object that is written. A custom resource does not pass for a built-in kind of its name. */
export function namesObject({ objects }: RuleException, write: AdmissionRequest): boolean {
  const { resource, subResource, object, oldObject } = write;
  const name = (oldObject ?? object)?.metadata?.name ?? write.name;
  const isKind = (kind: string): boolean => {
    const builtIn = kind === 'Pod' || WORKLOADS.some((it) => it.kind === kind);
    if (builtIn) return kind === (isPods(resource) ? 'Pod' : workloadAt(resource)?.kind);
    return subResource
      ? guessResource({ apiVersion: resource.version, kind }).plural === resource.resource
      : kind === write.kind.kind;
  };
  return !objects || objects.some((it) => it.name === name && isKind(it.kind));
}

const writeOf = ({ workload, object }: Owner): AdmissionRequest => requestFor(workload, { object }, {});

/**
 * The workloads that the object was made from, nearest first. Anyone can write an owner reference, so each link
 * must hold by its values too, unless `trusted`.
 */
export async function ancestors(
  precedents: Precedents,
  violation: Violation,
  trusted: boolean,
): Promise<AdmissionRequest[]> {
  const owner = await precedents.ownerOf(violation.write);
  if (!owner || (!trusted && (await precedents.departure(owner, violation)))) return [];
  const above = await precedents.ownerOf(writeOf(owner));
  if (!above) return [writeOf(owner)];

  const { template } = owner.workload;
  const copied = objectAt(madeFrom(above, owner.workload, owner.object), template);
  // In a rollout, the old ReplicaSet has another template. That is no forgery if nobody else could have written it.
  const holds =
    trusted ||
    isDeepStrictEqual(copied, objectAt(owner.object, template)) ||
    ((await precedents.isBarred(owner, violation)) && !(await precedents.departure(above, violation)));
  return (holds ? [owner, above] : [owner]).map(writeOf);
}
