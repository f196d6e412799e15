import { Notifier } from '../runtime/changes.js';
import { digestOf } from '../runtime/json.js';
import { atOnce, mapping, type Steps } from '../runtime/steps.js';
import { NamespaceView } from '../scope/namespace.js';
import type { RuleException } from './existing/exception.js';
import { unmetTest } from './match.js';
import { onPath, pathsOf, splitIntoPaths, type VersionPath } from './matching/version-paths.js';
import { isClusterScoped, type AdmissionRequest } from './request.js';
import type { Phase, Rule } from './rule.js';
import { POD_CREATION, templateRule } from './workloads/template-rule.js';

const MAX_REMEMBERED = 2000;

interface Shortlist {
  rules: Rule[];
  byLabels(request: AdmissionRequest): Rule[];
}

/** What becomes of workloads, and of the violations that exist. */
interface SnapshotOptions {
  workloads?: boolean | undefined;
  /** Implies `workloads`, or a new Deployment could launder its Pods. */
  tolerate?: boolean | undefined;
  /** For how long a mended offence may come back. */
  rollbackHours?: number | undefined;
  exceptions?: readonly RuleException[] | undefined;
  /** Every new Pod must be sent, whatever the rules say, for `tenants.holdPods`. */
  holdsPods?: boolean | undefined;
}

/** An immutable set of rules, indexed so that a request pays only for those that name its resource and its labels. */
export class Snapshot {
  readonly digest: string;
  /** Undefined if no rule needs the Namespace beforehand. */
  readonly namespaceView: NamespaceView | undefined;
  readonly workloads: boolean;
  readonly tolerate: boolean;
  readonly rollbackHours: number;
  /** Those that last longest come first. */
  readonly exceptions: readonly RuleException[];
  readonly holdsPods: boolean;
  /** The forms of the rules on Pods that judge workloads. They are in the version paths, but not in `rules`. */
  private onTemplates: Rule[] | undefined;
  private readonly index = new Map<string, Shortlist>();
  private readonly split: Partial<Record<Phase, VersionPath[]>> = {};

  constructor(
    readonly rules: readonly Rule[],
    {
      workloads = false,
      tolerate = false,
      rollbackHours = 0,
      exceptions = [],
      holdsPods = false,
    }: SnapshotOptions = {},
  ) {
    this.workloads = workloads || tolerate;
    this.tolerate = tolerate;
    this.rollbackHours = rollbackHours;
    this.holdsPods = holdsPods;
    this.exceptions = exceptions.toSorted((a, b) => b.expires - a.expires);
    const excepted = exceptions.map((exception) => [exception.name, exception.digest]);
    this.digest = digestOf([
      rules.map(({ digest }) => digest),
      this.workloads,
      tolerate,
      rollbackHours,
      excepted,
      holdsPods,
    ]);
    this.namespaceView = namespaceViewOf(rules);
  }

  /** Does ahead of time what the first request would have to. */
  *preparing(): Steps<Rule[]> {
    const mutations = this.covering('mutate', POD_CREATION);
    const rules = this.workloads ? this.of('validate') : [];
    this.onTemplates ??= (yield* mapping(rules, (rule) => templateRule(rule, mutations) ?? [])).flat();
    yield* mapping([...this.rules, ...this.onTemplates], pathsOf);
    return this.onTemplates;
  }

  of(phase: Phase): Rule[] {
    return this.rules.filter((rule) => rule.phase === phase);
  }

  versionPaths(phase: Phase): VersionPath[] {
    const holdsPods = phase === 'validate' && this.holdsPods;
    return (this.split[phase] ??= splitIntoPaths(this.judging(phase), holdsPods));
  }

  /** The rules that name the request's resource and operation. */
  covering(phase: Phase, request: AdmissionRequest, versionPath?: string): readonly Rule[] {
    return this.shortlist(phase, request, versionPath).rules;
  }

  /** Those of them that nothing else in the request rules out. */
  matching(phase: Phase, request: AdmissionRequest, versionPath?: string): Rule[] {
    const rules = this.shortlist(phase, request, versionPath).byLabels(request);
    return rules.filter((rule) => unmetTest(rule.match, request) === undefined);
  }

  private judging(phase: Phase): Rule[] {
    if (phase === 'mutate') return this.of(phase);
    return [...this.of(phase), ...(this.onTemplates ?? atOnce(this.preparing()))];
  }

  private shortlist(phase: Phase, request: AdmissionRequest, versionPath: string | undefined): Shortlist {
    const { operation, resource, subResource = '' } = request;
    const scope = isClusterScoped(request);
    const key = `${phase} ${versionPath} ${scope} ${operation} ${resource.group}/${resource.version}/${resource.resource}/${subResource}`;
    const remembered = this.index.get(key);
    if (remembered) return remembered;
    const rules = onPath(this.judging(phase), versionPath, request);
    const shortlist = { rules, byLabels: labelIndex(rules) };
    if (this.index.size >= MAX_REMEMBERED) this.index.clear();
    if (key.length < 500) this.index.set(key, shortlist);
    return shortlist;
  }
}

function namespaceViewOf(rules: readonly Rule[]): NamespaceView | undefined {
  if (!rules.some((rule) => rule.readsNamespace)) return undefined;
  // A request's rules share one Namespace, so a rule in code sees what was fetched for another.
  if (rules.some(({ traits }) => traits.opaque)) return NamespaceView.WHOLE;
  return new NamespaceView(
    rules.flatMap(({ match }) => match.namespaceSelector.map(({ key }) => key)),
    rules.flatMap(({ document }) => document?.expressions.namespaceReads ?? []),
  );
}

/** Leaves out, without visiting them, the rules that need a label which the object does not have. */
function labelIndex(rules: Rule[]): Shortlist['byLabels'] {
  const general: number[] = [];
  const needing = new Map<string, number[]>();
  rules.forEach((rule, position) => {
    const needed = rule.match.objectSelector.find(({ operator }) => operator === 'In');
    if (!needed) general.push(position);
    for (const value of needed?.values ?? []) {
      const label = `${needed?.key}=${value}`;
      needing.set(label, [...(needing.get(label) ?? []), position]);
    }
  });
  if (needing.size === 0) return () => rules;
  return ({ object, oldObject }) => {
    const positions = new Set(general);
    for (const labels of [object?.metadata?.labels, oldObject?.metadata?.labels]) {
      for (const [key, value] of Object.entries(labels ?? {})) {
        if (typeof value === 'string') needing.get(`${key}=${value}`)?.forEach((at) => positions.add(at));
      }
    }
    return [...positions].sort((a, b) => a - b).map((position) => rules[position] as Rule);
  };
}

/** Holds the snapshot in force. A request reads it once; whatever else depends on the rules subscribes. */
export class SnapshotSource extends Notifier {
  constructor(private snapshot: Snapshot) {
    super();
  }

  get current(): Snapshot {
    return this.snapshot;
  }

  publish(snapshot: Snapshot): void {
    if (snapshot.digest === this.snapshot.digest) return;
    this.snapshot = snapshot;
    this.notify();
  }
}
