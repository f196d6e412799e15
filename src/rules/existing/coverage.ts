import { isDeepStrictEqual } from 'node:util';
import { guessResource } from '../../kube/resources.js';
import { requestFor, type AdmissionRequest } from '../request.js';
import type { Snapshot } from '../snapshot.js';
import {
  controllerOf,
  isByController,
  isHousekeeper,
  isPods,
  objectAt,
  revives,
  workloadAt,
  WORKLOADS,
} from '../workloads/kinds.js';
import type { RuleException } from './exception.js';
import { madeFrom, type Owner, type Precedents } from './precedent.js';
import { isTolerable, type Violation } from './violation.js';

/** The one that lasts longest, even if it has lapsed. */
export async function exceptionFor(
  violation: Violation,
  snapshot: Snapshot,
  precedents: Precedents,
  stored: boolean,
): Promise<RuleException | undefined> {
  const { write } = violation;
  const candidates = snapshot.exceptionsIn(write.namespace).filter((it) => namesRule(it, violation));
  const [longest] = candidates;
  if (!longest || namesObject(longest, write)) return longest;
  const writes = [write, ...(await makersOf(violation, precedents, stored).catch(() => []))];
  return candidates.find((exception) => writes.some((it) => namesObject(exception, it)));
}

/** Only its controller may make an excepted workload's object. Others may update one, but not its violation. */
async function makersOf(
  violation: Violation,
  precedents: Precedents,
  stored: boolean,
): Promise<AdmissionRequest[]> {
  const { write } = violation;
  if (!controllerOf(write.oldObject ?? write.object)) return [];
  if (write.operation === 'CREATE')
    return stored || isByController(write) ? ancestors(precedents, violation, false) : [];
  if (!isTolerable(violation) || (await precedents.inStored(violation)) !== true) return [];
  return ancestors(precedents, violation, isHousekeeper(write.userInfo) && !revives(write));
}

/** Whether the exception is for the violation's rule, whatever its objects and its date. */
const namesRule = ({ rules }: RuleException, { rule, results }: Violation): boolean =>
  rule.traits.exceptable &&
  !results.some(({ consulted }) => consulted === 'licence') &&
  (rules.includes(rule.name) || rules.includes(rule.binding ?? rule.name));

/** Whether it names the object that is written. A custom resource does not pass for a built-in kind of its name. */
function namesObject({ objects }: RuleException, write: AdmissionRequest): boolean {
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
async function ancestors(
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
