import { messageOf } from '../../runtime/errors.js';
import { pathText } from '../../runtime/field-errors.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Matcher } from '../../scope/matcher.js';
import { isNamespaceRequest, requestFor, type AdmissionRequest } from '../request.js';
import { isUndecided, type Result } from '../result.js';
import { bookkeepingOf, partOf, withoutAdditions } from '../workloads/additions.js';
import type { Evaluator } from '../workloads/evaluator.js';
import {
  controllerOf,
  isMadeBy,
  isPods,
  objectAt,
  REVISIONS,
  withAt,
  workloadAt,
  type Workload,
} from '../workloads/kinds.js';
import { podOf } from '../workloads/pod.js';
import { difference, isAt, judgesObject, type Violation } from './violation.js';

/** What a controller makes an object from. */
export interface Owner {
  workload: Workload;
  object: KubeObject;
}

/** True if the violation has a precedent. Text says why one that nearly has does not. */
export type Answer = boolean | string;

const nameOf = ({ workload, object }: Owner): string => `${workload.kind} ${object.metadata.name}`;

/** Finds out whether a violation is one that the cluster holds already: in the stored object, or in its owner. */
export class Precedents {
  constructor(
    private readonly evaluator: Evaluator,
    private readonly matcher: Matcher,
  ) {}

  /** The stored object fails the validation too, and the update changes nothing that it reads. */
  async inStored(violation: Violation): Promise<Answer> {
    const { write, pod, results } = violation;
    const { operation, oldObject: stored } = write;
    if (operation !== 'UPDATE' || !stored) return false;
    // The write that brings a namespace in is the first that its rules see.
    if (isNamespaceRequest(write) && !this.matcher.matches(write.name ?? '', stored.metadata?.labels))
      return false;

    // Judged as new, so that a rule which forbids updates as such finds no precedent.
    const asNew = { operation: 'CREATE', subResource: undefined, requestSubResource: undefined } as const;
    const earlier = await this.failures(violation, { ...write, ...asNew, object: stored, oldObject: null });
    if (earlier.length === 0) return false;
    const workload = workloadAt(write.resource);
    const [before, after] = pod && workload ? await this.pods(workload, write) : [];
    const changed = pod
      ? difference(violation, before?.object, after?.object)?.toSpliced(0, 0, ...(workload?.template ?? []))
      : (difference(violation, stored, write.object) ?? (await this.worseTemplate(violation, workload)));
    if (changed) return `this write changes ${pathText(changed)}`;

    return areAmong(results, earlier) || 'the stored object fails it in another way';
  }

  /** The controlling owner fails the validation too, on the same values. The caller says who may ask. */
  async inOwner(violation: Violation): Promise<Answer> {
    let owner: Owner | undefined;
    try {
      owner = await this.ownerOf(violation.write);
      if (!owner) return false;
      const answer = await this.vouches(owner, violation);
      const revision = answer !== true && (await this.revisionOf(owner, violation.write));
      return (revision && (await this.vouches(revision, violation)) === true) || answer;
    } catch (error) {
      return `its owner could not be ${owner ? 'judged' : 'read'}: ${messageOf(error)}`;
    }
  }

  /** Read live, and matched by uid. Of an update, only the stored references count. */
  async ownerOf({
    object,
    oldObject,
    namespace = '',
    resource,
  }: AdmissionRequest): Promise<Owner | undefined> {
    const { workload, name = '', uid } = controllerOf(oldObject ?? object) ?? {};
    if (!workload || !isMadeBy(workload, resource)) return undefined;
    const owner = await this.evaluator.read(workload, namespace, name);
    return owner && owner.metadata.uid === uid ? { workload, object: owner } : undefined;
  }

  /** Whether the owner could not be written as it is now, which shows that nobody did so to launder its Pods. */
  async isBarred({ workload, object }: Owner, violation: Violation): Promise<boolean> {
    for (const oldObject of [undefined, object]) {
      const failures = await this.failures(violation, requestFor(workload, { object, oldObject }, NOBODY));
      if (failures.length < violation.results.length) return false;
    }
    return true;
  }

  /** Where the object differs from what the owner's template would make, in something that the validation reads. */
  async departure(owner: Owner, violation: Violation): Promise<(string | number)[] | undefined> {
    const { write, pod } = violation;
    const child = workloadAt(write.resource);
    if (child && !pod)
      return difference(violation, madeFrom(owner, child, write.object as KubeObject), write.object);

    const template = podOf(owner.workload, owner.object);
    const expected = (await this.evaluator.pod(owner.workload, owner.object))?.object;
    const actual = child ? await this.evaluator.pod(child, write.object ?? {}) : write;
    if (!template || !expected || !actual?.object) return ['spec'];
    const bare = (it: Partial<KubeObject>): KubeObject => withoutAdditions(it, template, owner.object);
    const [a, b] = [bare(expected), bare(actual.object)];
    const path = difference(violation, a, b);
    if (!path || !isPods(write.resource) || difference(violation, a, partOf(b, a, 'shared'))) return path;
    // Another webhook has injected containers or volumes. They may come along if they are sound by themselves.
    const injected = { ...write, object: partOf(actual.object, a, 'injected') };
    return (await this.failures(violation, injected)).length > 0 ? path : undefined;
  }

  private async vouches(owner: Owner, violation: Violation): Promise<Answer> {
    if (!(await this.isBarred(owner, violation))) return `its ${nameOf(owner)} does not fail it`;
    const path = await this.departure(owner, violation);
    return !path || `it differs from its ${nameOf(owner)} in ${pathText(path)}`;
  }

  /** Below a StatefulSet's partition, Pods are made from the revision before its template. */
  private async revisionOf({ object: set }: Owner, write: AdmissionRequest): Promise<Owner | undefined> {
    const name = write.object?.metadata?.labels?.['controller-revision-hash'];
    if (!name || name !== objectAt(set, ['status'])?.currentRevision) return undefined;
    const revision = await this.evaluator.read(REVISIONS, write.namespace ?? '', name);
    if (!revision || controllerOf(revision)?.uid !== set.metadata.uid) return undefined;
    // The set's kind and claims say what its controller adds to a Pod.
    return { workload: REVISIONS, object: { ...revision, kind: set.kind, spec: set.spec } };
  }

  /** A rule that names a workload and its Pods may read other things of each, and the workload vouches for both. */
  private async worseTemplate(
    violation: Violation,
    workload?: Workload,
  ): Promise<(string | number)[] | undefined> {
    if (!workload) return undefined;
    const [before, after] = await this.pods(workload, violation.write);
    const path = after && difference(violation, before?.object, after.object);
    return path && (await this.failures(violation, after)).length > 0
      ? [...workload.template, ...path]
      : undefined;
  }

  private pods(
    workload: Workload,
    { oldObject, object }: AdmissionRequest,
  ): Promise<(AdmissionRequest | undefined)[]> {
    return Promise.all(
      [oldObject, object].map(async (version) => this.evaluator.pod(workload, version ?? {})),
    );
  }

  /** What the same step finds wrong with another write. */
  private async failures(violation: Violation, write: AdmissionRequest): Promise<Result[]> {
    const { rule, at } = violation;
    const results = await this.evaluator.again(rule, write, (step) =>
      typeof at === 'object' ? step === at : judgesObject(rule, step),
    );
    const undecided = results.find(isUndecided);
    if (undecided) throw undecided.error;
    // What would only have drawn a warning, or been ignored, could have been written at any time.
    const counts = ({ outcome, action }: Result): boolean =>
      outcome === 'fail'
        ? violation.results.some((result) => result.action === action)
        : outcome === 'error' && rule.failurePolicy === 'Fail';
    return results.filter((result) => counts(result) && !result.consulted && isAt(result, violation));
  }
}

/** Whether each of `results` has an equal of its own in `earlier`. Only code is held to its words. */
function areAmong(results: readonly Result[], earlier: readonly Result[]): boolean {
  const keyOf = ({ rule, outcome, action, alias, target, message }: Result): string =>
    JSON.stringify([outcome, action, alias, target, rule.traits.opaque && message]);
  const spare = new Map<string, number>();
  for (const key of earlier.map(keyOf)) spare.set(key, (spare.get(key) ?? 0) + 1);
  for (const key of results.map(keyOf)) spare.set(key, (spare.get(key) ?? 0) - 1);
  return [...spare.values()].every((count) => count >= 0);
}

const NOBODY = { username: 'system:anonymous' };

/** A ReplicaSet or a Job as it would be with its owner's template. */
export function madeFrom({ workload, object: owner }: Owner, kind: Workload, child: KubeObject): KubeObject {
  const labelsOf = (object: KubeObject, { template }: Workload): Record<string, string> | undefined =>
    objectAt(object, [...template, 'metadata', 'labels']) as Record<string, string> | undefined;
  const spec = { ...objectAt(child, ['spec']), ...objectAt(owner, ['spec', 'jobTemplate', 'spec']) };
  const made = withAt(
    { ...child, ...(child.spec ? { spec } : {}) },
    kind.template,
    objectAt(owner, workload.template),
  );
  const labels = { ...labelsOf(owner, workload), ...bookkeepingOf(labelsOf(child, kind)) };
  return Object.keys(labels).length > 0
    ? withAt(made, [...kind.template, 'metadata', 'labels'], labels)
    : made;
}
