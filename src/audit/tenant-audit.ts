import type { Cluster, Unread } from '../kube/cluster.js';
import type { Recorder } from '../kube/events.js';
import { resourceName, type Resource } from '../kube/resources.js';
import { identityOnly } from '../kube/trim.js';
import type { Dependencies } from '../rules/dependencies.js';
import { ruleDigest, validationOf } from '../rules/existing/ids.js';
import { namespaceMismatch } from '../rules/match.js';
import { versionOf, type Read } from '../rules/resolve/record.js';
import type { Snapshot } from '../rules/snapshot.js';
import { POD_CREATION } from '../rules/workloads/template-rule.js';
import { eachInTurn, inTurn, type Pause } from '../runtime/budget.js';
import { messageOf } from '../runtime/errors.js';
import { accountOfNamespace, type Memory } from '../runtime/memory.js';
import type { KubeObject } from '../runtime/object.js';
import { Auditor, type Evaluation } from './auditor.js';
import type { Survey } from './entries.js';
import { Announcer } from './events.js';
import type { Informer } from './informer.js';
import { revise, type Revised } from './record.js';
import type { Records } from './records.js';
import type { Reports } from './reports.js';
import { ResultCache } from './result-cache.js';
import type { Sighting } from './sightings.js';
import type { Target } from './targets.js';
import { rollUp, statusOf, type Status } from './violations.js';

export interface OpenViolations {
  rule: string;
  standing: Status;
  count: number;
}

export interface Pass {
  deps: Dependencies;
  cluster: Cluster;
  memory: Memory;
  /** The rules that `targets` were found for. */
  snapshot: Snapshot;
  targets: readonly Target[];
  informerOf(resource: Resource): Pick<Informer, 'cache'>;
  signal: AbortSignal;
}

/** What the audit knows of one tenant, and has told it. */
export class TenantAudit {
  /** By the key of their target. */
  results = new Map<string, ResultCache>();
  readonly announcer: Announcer;
  open: OpenViolations[] = [];
  reportProblem: string | undefined;
  /** How the record of known offences stands. */
  recorded: Omit<Revised, 'data'> | undefined;
  private undecided: Evaluation['undecided'] = [];
  private outdated = false;
  /** The rules and the Namespace that all the evaluations go by. */
  private snapshot: Snapshot | undefined;
  private namespace: KubeObject | undefined;

  constructor(
    private readonly name: string,
    record: Recorder,
    private readonly giveWay: Pause,
  ) {
    this.announcer = new Announcer(record, giveWay);
  }

  /** What it could not read, and tries again. */
  get unread(): Unread[] {
    const failures = [...this.results.values()].flatMap(({ failure }) => failure ?? []);
    return [...failures, ...this.undecided.filter(({ lasting }) => !lasting)];
  }

  /** What no retry would find out, such as who wrote an object. */
  get unknowable(): Unread[] {
    return this.undecided.filter(({ lasting }) => lasting);
  }

  /** Whether a pass has something to do. */
  isDue(now: number): boolean {
    if (this.reportProblem !== undefined || (this.recorded?.due ?? Infinity) * 1000 <= now) return true;
    return [...this.results.values()].some(({ isStale }) => isStale);
  }

  /** Whether `recheck` could find anything. Most verdicts read only their own object, which is watched. */
  needsRecheck(now: number): boolean {
    for (const { evaluations } of this.results.values())
      for (const { reads, expires } of evaluations.values())
        if (reads.length > 0 || expires <= now) return true;
    return false;
  }

  /** The rules or the Namespace have changed. A pass under way has the old ones, so this counts from the next. */
  invalidate(): void {
    this.outdated = true;
  }

  /** Marks what has expired, or has a read that would now give another answer. It reads no audited object. */
  async recheck(pass: Pass): Promise<void> {
    const [auditor, now] = [this.auditor(pass), pass.deps.clock.now()];
    const checked = new Map<string, boolean>();
    const isCurrent = async (read: Read): Promise<boolean> => {
      const { question, version } = read;
      const versions = version && question.watched && pass.informerOf(question.watched.resource).cache;
      const key = `${version} ${question.key}`;
      if (!checked.has(key))
        checked.set(
          key,
          versions
            ? versionOf(question, question.watched?.find(versions)) === version
            : await auditor.isCurrent(read),
        );
      return checked.get(key) === true;
    };
    for (const results of this.results.values()) {
      for (const [name, { reads, expires }] of results.evaluations) {
        let current = await inTurn(this.giveWay, () => expires > now);
        for (const read of reads) current &&= await isCurrent(read);
        if (!current) results.invalidate(name);
      }
    }
  }

  async refresh(pass: Pass): Promise<void> {
    const { deps, cluster, targets, snapshot, signal } = pass;
    this.results = new Map(targets.map(({ key }) => [key, this.results.get(key) ?? new ResultCache()]));
    if (this.outdated || snapshot !== this.snapshot) {
      for (const results of this.results.values()) results.invalidate();
      [this.outdated, this.snapshot, this.namespace] = [false, snapshot, undefined];
    }
    const auditor = this.auditor(pass);
    let namespace;
    if (snapshot.tolerate && !this.namespace) {
      namespace = await deps.scope.content(this.name);
      this.namespace = namespace && (snapshot.namespaceView?.of(namespace) ?? identityOnly(namespace));
    }
    for (const target of targets) {
      const results = this.results.get(target.key) as ResultCache;
      if (pass.informerOf(target.resource).cache?.hasAnyIn(this.name) === false) results.clear();
      if (!results.isStale) continue;
      namespace ??= await deps.scope.content(this.name);
      if (namespace) await results.refresh({ cluster, auditor, signal }, target, namespace);
    }
  }

  /** Brings the record of known offences up to date with the last refresh. */
  async record(records: Records, pass: Pass): Promise<void> {
    const { snapshot, namespace, name } = this;
    const before = records.get(name);
    if (!before || !snapshot || !namespace) return;
    const { data, ...recorded } = await revise(before, this.survey(pass, snapshot, namespace), this.giveWay);
    await records.write(name, before, data);
    this.recorded = recorded;
  }

  async publish(namespace: KubeObject, reports: Reports | undefined, signal: AbortSignal): Promise<void> {
    const evaluations = [...this.results.values()].flatMap((results) => [...results.evaluations.values()]);
    const violations = await rollUp(
      evaluations.flatMap((it) => it.violations),
      this.giveWay,
    );
    this.undecided = [
      ...new Map(evaluations.flatMap((it) => it.undecided).map((it) => [it.what, it])).values(),
    ];
    const open = new Map<string, OpenViolations>();
    await eachInTurn(violations, this.giveWay, (violation) => {
      const [rule, standing] = [violation.rule, statusOf(violation)];
      const count = (open.get(`${rule} ${standing}`)?.count ?? 0) + 1;
      open.set(`${rule} ${standing}`, { rule, standing, count });
    });
    this.open = [...open.values()];
    const passes = evaluations.reduce((sum, it) => sum + it.passes, 0);
    const writing = reports?.write(this.name, violations, passes, signal);
    this.reportProblem = await writing?.then(() => undefined, messageOf);
    await this.announcer.update(namespace, violations, [...this.unread, ...this.unknowable]);
  }

  private survey({ targets, deps }: Pass, snapshot: Snapshot, namespace: KubeObject): Survey {
    const here = { ...POD_CREATION, namespace: this.name };
    const validations = snapshot
      .of('validate')
      .filter(({ traits, match }) => traits.tolerable && !namespaceMismatch(match, here, namespace))
      .flatMap((rule) => [...rule.steps, 'conditions' as const].map((at) => validationOf(rule, at)));
    const resources: string[] = [];
    const sightings: Sighting[] = [];
    const undecided = new Map<string, Set<string>>();
    let incomplete = false;
    for (const target of targets) {
      const { failure, evaluations } = this.results.get(target.key) as ResultCache;
      const resource = resourceName(target.resource);
      if (!failure) resources.push(resource);
      // A missing permission may last for good, and must not hold up the first pass.
      else if (!/forbidden/.test(failure.problem)) incomplete = true;
      for (const evaluation of evaluations.values()) {
        if (evaluation.sighting) sightings.push(evaluation.sighting);
        for (const { rule } of evaluation.undecided.filter(({ lasting }) => !lasting)) {
          const digest = rule && ruleDigest(rule);
          if (digest) undecided.set(digest, (undecided.get(digest) ?? new Set<string>()).add(resource));
          else incomplete = true;
        }
      }
    }
    return {
      uid: namespace.metadata.uid ?? '',
      validations: [...new Set(validations)].sort(),
      resources,
      sightings,
      incomplete,
      undecided,
      now: Math.floor(deps.clock.now() / 1000),
      rollback: snapshot.rollbackHours * 3600,
    };
  }

  private auditor({ deps, memory, snapshot }: Pass): Auditor {
    const share = { pause: this.giveWay, memory, account: accountOfNamespace(this.name) };
    return new Auditor(deps, { snapshot, share, recording: snapshot.tolerate });
  }
}
