import { redactField } from '../../kube/redact.js';
import { messageOf } from '../../runtime/errors.js';
import type { Path } from '../../runtime/field-errors.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Matcher } from '../../scope/matcher.js';
import { fieldText } from '../enforce.js';
import { isNamespaceRequest, requestFor, type AdmissionRequest } from '../request.js';
import { isUndecided, type Result } from '../result.js';
import { bookkeepingOf, partOf, withoutAdditions } from '../workloads/additions.js';
import { inTemplate, type Evaluator } from '../workloads/evaluator.js';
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
import { isAt, judgesObject, type Violation } from './violation.js';
import { areAmong, difference, worsening, type Judged } from './worse.js';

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

  /** The stored object fails the validation too, and the update brings no new offence. */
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
    const [before, after = write] =
      pod && workload ? await this.pods(workload, write) : [{ ...write, object: stored }];
    // A rule that names a workload for one operation judges it by its template for the other, with other paths.
    const field =
      earlier[0]?.pod === pod
        ? worsening(
            violation,
            { object: before?.object, results: earlier },
            { object: after.object, results },
          )
        : await this.worse(violation, after, before?.object, after.object);
    const changed = field
      ? (results[0]?.locate?.(field) ?? field)
      : !pod && (await this.worseTemplate(violation, workload));
    if (changed) return `this write changes ${describe(changed, write)}`;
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

  /** Where the object has an offence that the owner's template would not give it. */
  async departure(owner: Owner, violation: Violation): Promise<Path | undefined> {
    const { write, pod } = violation;
    const child = workloadAt(write.resource);
    if (child && !pod)
      return this.worse(violation, write, madeFrom(owner, child, write.object as KubeObject), write.object);

    const template = podOf(owner.workload, owner.object);
    const expected = (await this.evaluator.pod(owner.workload, owner.object))?.object;
    const actual = child ? await this.evaluator.pod(child, write.object ?? {}) : write;
    if (!template || !expected || !actual?.object) return ['spec'];
    const bare = (it: Partial<KubeObject>): KubeObject => withoutAdditions(it, template, owner.object);
    const [a, b] = [bare(expected), bare(actual.object)];
    const path = await this.worse(violation, actual, a, b);
    if (!path || !isPods(write.resource) || (await this.worse(violation, actual, a, partOf(b, a, 'shared'))))
      return path;
    // Another webhook has injected containers or volumes. They may come along if they are sound by themselves.
    const injected = { ...write, object: partOf(actual.object, a, 'injected') };
    return (await this.failures(violation, injected)).length > 0 ? path : undefined;
  }

  private async vouches(owner: Owner, violation: Violation): Promise<Answer> {
    if (!(await this.isBarred(owner, violation))) return `its ${nameOf(owner)} does not fail it`;
    const path = await this.departure(owner, violation);
    return !path || `it differs from its ${nameOf(owner)} in ${describe(path, violation.write)}`;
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
  private async worseTemplate(violation: Violation, workload?: Workload): Promise<Path | undefined> {
    if (!workload) return undefined;
    const pods = await this.pods(workload, violation.write);
    const [before, after] = await Promise.all(
      pods.map(async (pod) => ({
        object: pod?.object,
        results: pod ? await this.failures(violation, pod) : [],
      })),
    );
    const field = before && after && worsening(violation, before, after);
    return field && inTemplate(workload, violation.write.object, pods[1])(field);
  }

  /** The field in which `b` is worse than `a`, as the object of `request`. Match conditions have no say. */
  private async worse(
    violation: Violation,
    request: AdmissionRequest,
    a: Judged['object'],
    b: Judged['object'],
  ): Promise<Path | undefined> {
    const { rule, at, results } = violation;
    if (typeof at !== 'object' || results.every(({ offences }) => !offences))
      return difference(violation, a, b);
    const judged = async (object: Judged['object']): Promise<Judged> => {
      const all = await this.evaluator.run({ ...rule, conditions: [], steps: [at] }, { ...request, object });
      return { object, results: this.counting(violation, all) };
    };
    return worsening(violation, await judged(a), await judged(b));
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
    return this.counting(violation, results);
  }

  private counting(violation: Violation, results: Result[]): Result[] {
    const { rule } = violation;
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

function describe(field: Path, { resource }: AdmissionRequest): string {
  return fieldText(redactField(resource, field)) || 'what the rule reads';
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
