import { redactField } from '../../kube/redact.js';
import { messageOf } from '../../runtime/errors.js';
import type { Path } from '../../runtime/field-errors.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Matcher } from '../../scope/matcher.js';
import { fieldText } from '../enforce.js';
import { isNamespaceRequest, requestFor, type AdmissionRequest } from '../request.js';
import { knownOf } from '../resolve/questions.js';
import { isUndecided, type Result, type Standing } from '../result.js';
import { inTemplate, type Evaluator } from '../workloads/evaluator.js';
import {
  isPods,
  isRevision,
  objectAt,
  REVISIONS,
  withAt,
  workloadAt,
  type Workload,
} from '../workloads/kinds.js';
import { isControllerOf, makerOf, mayUpdate, ownersOf, type Owner } from '../workloads/owners.js';
import { split } from '../workloads/pending.js';
import { idsOf, validationOf, type Identified } from './ids.js';
import { workloadKey, type Entry } from './known.js';
import { isAt, isTolerable, judgesObject, type Violation } from './violation.js';
import { areAmong, difference, worsening, type Judged } from './worse.js';

const TOLERATED: Standing = { is: 'tolerated' };
const NOBODY = { username: 'system:anonymous' };
const AS_NEW = {
  operation: 'CREATE',
  subResource: undefined,
  requestSubResource: undefined,
  oldObject: null,
} as const;

const refused = (why?: string): Standing => ({ is: 'refused', why });

export interface Circumstances {
  evaluator: Evaluator;
  matcher: Matcher;
  now: number;
  /** The object is in the cluster already, and nobody is writing it. */
  stored?: boolean | undefined;
}

/** Finds out whether the cluster holds one violation's offences already: in the stored object, a template or the record. */
export class Tolerance {
  private readonly evaluator: Evaluator;
  private readonly write: AdmissionRequest;

  constructor(
    private readonly violation: Violation,
    private readonly circumstances: Circumstances,
    /** What is left of a finding in the stored object, less what only an exception let in. */
    private readonly unexcepted: (result: Result) => Result | undefined = (result) => result,
  ) {
    this.evaluator = circumstances.evaluator;
    this.write = violation.write;
  }

  async standing(): Promise<Standing> {
    const { stored } = this.circumstances;
    if (!isTolerable(this.violation))
      return refused(
        stored ? 'the rule depends on more than the object, so it needs an exception' : undefined,
      );
    try {
      return await (this.write.operation === 'CREATE' ? this.ofCreation() : this.ofUpdate());
    } catch (error) {
      return refused(`what is there already could not be judged: ${messageOf(error)}`);
    }
  }

  /** Each offence must be one of the stored object's, or with `rollbackHours`, one that the workload had lately. */
  async ofUpdate(rollsBack = this.evaluator.snapshot.rollbackHours > 0): Promise<Standing> {
    const { write, violation } = this;
    const { pod, results } = violation;
    const { operation, oldObject: stored } = write;
    if (operation !== 'UPDATE' || !stored) return refused();
    // The write that brings a namespace in is the first that its rules see.
    if (
      isNamespaceRequest(write) &&
      !this.circumstances.matcher.matches(write.name ?? '', stored.metadata?.labels)
    )
      return refused();

    // Judged as new, so that a rule which forbids updates as such finds nothing to tolerate.
    const earlier = await this.failures({ ...write, ...AS_NEW, object: stored });
    const recent = rollsBack ? await this.recent() : [];
    if (earlier.length + recent.length === 0) return refused();
    const worse = (before: Judged, after: Judged): Path | undefined => {
      const field = before.results.length > 0 ? worsening(violation, before, after) : after.results[0] && [];
      if (!field || recent.length === 0) return field;
      const had = new Set([...recent, ...idsOf(before.results, 'exact').map(({ id }) => id)]);
      return idsOf(after.results, 'exact').every(({ id }) => had.has(id)) ? undefined : field;
    };

    const workload = workloadAt(write.resource);
    const [was, is] = await Promise.all(
      [stored, write.object].map(async (it) => workload && this.evaluator.pod(workload, it ?? {})),
    );
    const before = pod ? was : { ...write, object: stored };
    // A rule that names a workload for one operation judges it by its template for the other, with other paths.
    const comparable =
      earlier[0]?.pod === pod || earlier.length === 0 ? earlier : await this.findings(before);
    let field = worse(
      { object: before?.object, results: comparable },
      { object: (pod ? is : write)?.object, results },
    );
    field &&= results[0]?.locate?.(field) ?? field;
    if (!field && !pod && workload && was && is) {
      // A rule that names a workload and its Pods may read other things of each, and the template covers both.
      const [a, b] = [await this.failures(was), await this.failures(is)];
      field = worse({ object: was.object, results: a }, { object: is.object, results: b });
      field &&= inTemplate(workload, write.object, is)(field);
    }
    if (field) return refused(earlier.length > 0 ? `this write changes ${this.text(field)}` : undefined);
    return recent.length > 0 || areAmong(results, earlier)
      ? TOLERATED
      : refused('the stored object fails it in another way');
  }

  /** The workload's offences in the record. Only its controller may use those of an owner, or what only Pods had. */
  private async recent(): Promise<string[]> {
    const { write, evaluator } = this;
    const { name = '', uid = '' } = write.oldObject?.metadata ?? {};
    const owners = await ownersOf(write, evaluator);
    if (owners[0] && !(await isControllerOf(write, owners[0], evaluator))) return [];
    const { group, version, kind } = write.kind;
    const known = await this.known(owners.at(-1) ?? { apiVersion: `${group}/${version}`, kind, name, uid });
    return (known?.entries ?? []).flatMap(([id, , holder]) => (owners[0] || !holder ? id : []));
  }

  /** Each offence must be covered by the workload's template, or be in the record. A stored object is judged as its own replacement. */
  private async ofCreation(): Promise<Standing> {
    const { write, evaluator, violation } = this;
    const { stored } = this.circumstances;
    const isTrusted = async (owner: Owner | undefined): Promise<boolean> =>
      stored || (owner !== undefined && isControllerOf(write, owner, evaluator));
    // A tenant's own write must cost no read of what it merely names.
    const maker = makerOf(write.object, write.resource);
    const byHand = maker && !(await isTrusted(maker));
    if (
      byHand &&
      !(
        maker.kind === 'CronJob' &&
        maker.workload &&
        (await mayUpdate(write.userInfo, write.namespace, maker, evaluator))
      )
    )
      return refused();
    const owners = await ownersOf(write, evaluator);
    const top = owners.at(-1);
    if (!top) return stored ? TOLERATED : refused();
    if (!maker && !(await isTrusted(owners[0]))) return refused();
    if (top.error) return refused(`its owner could not be read: ${messageOf(top.error)}`);

    const covered = await this.coveredBy(
      owners.findLast((it) => it.workload),
      byHand,
    );
    const all = idsOf(violation.results, 'masked');
    const uncovered = all.filter((_, at) => !covered[at]);
    if (uncovered.length === 0) return TOLERATED;
    const known = byHand ? undefined : await this.known(top);
    const ids = new Set(known?.entries.map(([id]) => id));
    const fresh = uncovered.find(({ id }) => !ids.has(id));
    if (!fresh) return TOLERATED;
    if (!byHand && !known?.validations.length) {
      const running = await this.coveredBy(await this.runningRevision(owners[0]));
      if (all.every((_, at) => covered[at] || running[at])) return TOLERATED;
    }
    if (known && !known.validations.includes(validationOf(violation.rule, violation.at)))
      return stored ? TOLERATED : { is: 'refused', retry: true };
    const field = this.text(fresh.result.locate?.(fresh.field) ?? fresh.field, '');
    return refused(`its ${top.kind} ${top.name} is not known to have ${field ? `this ${field}` : 'it'}`);
  }

  /**
   * The owner as the earlier version that still runs, in a rollout that has not ended. Only the record can tell when that
   * is mended, so this stands in where there is none yet.
   */
  private async runningRevision(owner: Owner | undefined): Promise<Owner | undefined> {
    const { workload, object } = owner ?? {};
    if (!owner || !workload || !object) return undefined;
    const { replicas, currentRevision } = objectAt(object, ['status']) ?? {};
    // Without its selector, it counts as a ReplicaSet like any other.
    if (isRevision(workload, object))
      return replicas ? { ...owner, object: withAt(object, ['spec', 'selector'], {}) } : undefined;
    if (typeof currentRevision !== 'string') return undefined;
    const revision = await this.evaluator
      .read(REVISIONS, this.write.namespace ?? '', currentRevision)
      .catch(() => undefined);
    const template = objectAt(revision, REVISIONS.template);
    return template && { ...owner, object: withAt(object, workload.template, template) };
  }

  /** For each offence, whether the owner's template has it. That covers only what it would itself be refused for. */
  private async coveredBy(owner: Owner | undefined, byHand = false): Promise<boolean[]> {
    const { workload, object } = owner ?? {};
    const { write, violation } = this;
    const child = workloadAt(write.resource);
    if (!workload || !object || isRevision(workload, object) || !(child || isPods(write.resource))) return [];
    const asNew = await this.failures(requestFor(workload, { object }, NOBODY));
    const asUpdate = await this.failures(requestFor(workload, { object, oldObject: object }, NOBODY));
    if (asNew.length === 0 || asUpdate.length === 0) return [];
    const made = child &&
      !violation.pod && { ...write, object: madeFrom(workload, object, child, write.object as KubeObject) };
    const expected = made
      ? await this.findings(made)
      : ([asNew, asUpdate].find(([first]) => first?.pod) ??
        (await this.findings(await this.evaluator.pod(workload, object))));
    const isWhole = violation.rule.traits.opaque && violation.results.some(({ offences }) => !offences);
    // What a person writes has no generated suffix, and a mask would let them change a value that looks like one.
    const idsIn = (results: Result[]): Identified[] => {
      const exact = byHand ? idsOf(results, 'exact') : [];
      return idsOf(results, 'loose').map((it, at) =>
        isWhole && !it.result.offences ? it : (exact[at] ?? it),
      );
    };
    const ids = new Set(idsIn(expected).map(({ id }) => id));
    const isAlike =
      !isWhole || (await this.isMadeFrom(expected[0]?.judged as KubeObject | undefined, workload, object));
    return idsIn(violation.results).map(
      ({ id, result }) => ids.has(id) && (isAlike || result.offences !== undefined),
    );
  }

  /** Whether the object differs from what its template gives only by what Kubernetes adds, and by sidecars that are sound. */
  private async isMadeFrom(
    expected: KubeObject | undefined,
    workload: Workload,
    owner: KubeObject,
  ): Promise<boolean> {
    const { write, violation } = this;
    const actual = violation.results[0]?.judged as KubeObject;
    const { own = actual, injected } =
      expected && isPods(write.resource) ? split(actual, expected, workload, owner) : {};
    if (!expected || difference(violation, expected, own)) return false;
    return !injected || (await this.findings({ ...write, object: injected })).length === 0;
  }

  /** Whether one owner's template has no offence that the template of its own owner lacks. Anyone can link the two. */
  async follows(child: Owner, parent: Owner): Promise<boolean> {
    const idsIn = async ({ workload, object }: Owner): Promise<string[]> =>
      idsOf(
        await this.findings(workload && object && (await this.evaluator.pod(workload, object))),
        'loose',
      ).map(({ id }) => id);
    const [own, inherited] = [await idsIn(child), new Set(await idsIn(parent))];
    return own.every((id) => inherited.has(id));
  }

  /** The entries that still count. Undefined where no record is kept. */
  private async known(
    workload: Pick<Owner, 'apiVersion' | 'kind' | 'name' | 'uid'>,
  ): Promise<{ validations: string[]; entries: Entry[] } | undefined> {
    const { resolver, deadline, snapshot } = this.evaluator;
    const { namespace } = this.write;
    const known = namespace
      ? await resolver.askBy(knownOf(namespace, workloadKey(workload)), deadline).catch(() => undefined)
      : undefined;
    const oldest = this.circumstances.now / 1000 - snapshot.rollbackHours * 3600;
    return (
      known && { ...known, entries: known.entries.filter(([, , , , , mended]) => !mended || mended > oldest) }
    );
  }

  /** What the same step finds wrong with another write. */
  private async failures(write: AdmissionRequest): Promise<Result[]> {
    const { rule, at } = this.violation;
    return this.counting(
      await this.evaluator.again(rule, write, (step) =>
        typeof at === 'object' ? step === at : judgesObject(rule, step),
      ),
    );
  }

  /** The same, whether or not the rule and its match conditions would take that write in. */
  private async findings(write: AdmissionRequest | undefined): Promise<Result[]> {
    const { rule, at } = this.violation;
    const form = typeof at === 'object' ? { ...rule, conditions: [], steps: [at] } : rule;
    const results = write ? await this.evaluator.run(form, write) : [];
    return this.counting(results.map((result) => ({ ...result, rule })));
  }

  private counting(results: Result[]): Result[] {
    const { violation } = this;
    const undecided = results.find(isUndecided);
    if (undecided) throw undecided.error;
    // What would only have drawn a warning, or been ignored, could have been written at any time.
    const counts = ({ outcome, action }: Result): boolean =>
      outcome === 'fail'
        ? violation.results.some((result) => result.action === action)
        : outcome === 'error' && violation.rule.failurePolicy === 'Fail';
    const found = results.filter((result) => counts(result) && !result.consulted && isAt(result, violation));
    return this.write.operation === 'UPDATE' ? found.flatMap((it) => this.unexcepted(it) ?? []) : found;
  }

  private text(field: Path, otherwise = 'what the rule reads'): string {
    return fieldText(redactField(this.write.resource, field)) || otherwise;
  }
}

/** A ReplicaSet or a Job as it would be with its owner's template. */
function madeFrom(workload: Workload, owner: KubeObject, kind: Workload, child: KubeObject): KubeObject {
  const spec = { ...objectAt(child, ['spec']), ...objectAt(owner, ['spec', 'jobTemplate', 'spec']) };
  return withAt({ ...child, spec }, kind.template, objectAt(owner, workload.template));
}
