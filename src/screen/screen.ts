import type { VersionPath } from '../rules/matching/version-paths.js';
import type { Phase, Rule } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { isPods, workloadAt } from '../rules/workloads/kinds.js';
import { POD_CREATION } from '../rules/workloads/template-rule.js';
import { digestOf } from '../runtime/json.js';
import { atOnce, type Steps } from '../runtime/steps.js';
import { casesOf, labelOf, OTHER, testFor, type Case } from './cases.js';
import { compact } from './compact.js';
import { demandOf, isUnmeetable, MAX_COST, THRIFTS, type Demand, type Reason } from './demand.js';
import { and, costOf, MAX_LENGTH, or, textOf, tidy, type Formula } from './formula.js';
import { TOO_COSTLY } from './pass-condition.js';
import type { Limits } from './shape.js';
import { readsItsPod, sharedFormula } from './shared.js';
import { catchingUnsupported, stepsOrFalse } from './unsupported.js';

/*
 * The screen is a set of match conditions, each `!(case && shape && every rule passes)`. The API server calls
 * Scopegate unless one is false. docs/reference/screen.md says why they cannot fail, and never hide what a rule would say.
 */

/** The API server's limit for one webhook. */
const MAX_CONDITIONS = 64;
/** For all version paths of a phase. Each is stored, and compiled, once for every webhook. */
const MAX_TOTAL_LENGTH = 160_000;
const TOO_LONG = 'would make the screen too long';
const HELD = { rule: 'tenants.holdPods', why: 'may have to hold any new Pod' };

export interface MatchCondition {
  name: string;
  expression: string;
}

/** What becomes of one case. */
export interface Coverage {
  readonly target: Case;
  /** Left out if every write is sent. */
  condition?: string | undefined;
  limits?: Limits;
  /** The most that the condition costs the API server, not counting the test for its case. */
  readonly cost: number;
  reasons: Reason[];
  readonly compared?: Demand['compared'];
}

export interface PathScreen {
  readonly conditions: Record<'Namespaced' | 'Cluster', MatchCondition[]>;
  readonly coverage: Coverage[];
}

/** Cases that one condition screens, and what holds for the writes that it lets through. */
interface Group {
  readonly text: string;
  readonly coverage: Coverage[];
}

const screens = new WeakMap<readonly VersionPath[], PathScreen[]>();

/** One for each of the phase's version paths, in their order. */
export const screenOf = (snapshot: Snapshot, phase: Phase): PathScreen[] =>
  atOnce(screening(snapshot, phase));

/** The same in steps. The result is remembered, so that `screenOf` then has nothing to do. */
export function* screening(snapshot: Snapshot, phase: Phase): Steps<PathScreen[]> {
  const paths = snapshot.versionPaths(phase);
  const known = screens.get(paths);
  if (known) return known;
  yield;
  // The paths share one size limit, so a compilation that overtakes this one cannot take over a part of it.
  const compiler = new Compiler(snapshot.covering('mutate', POD_CREATION));
  const all = [];
  for (const versionPath of paths) all.push(yield* compiler.versionPath(versionPath));
  screens.set(paths, all);
  return all;
}

class Compiler {
  private room = MAX_TOTAL_LENGTH;
  /** Tidying is slow, and many cases have the same formula. */
  private readonly tidied = new Map<string, Formula>();

  constructor(private readonly podMutations: readonly Rule[]) {}

  *versionPath({ rules, held }: VersionPath): Steps<PathScreen> {
    // Where there is no room for all, Pods come first: an outage that stops them stops everything.
    const isPod = (target: Case): number => Number(isPods(target));
    const cases = casesOf(rules, held).sort((a, b) => isPod(b) - isPod(a));
    yield;
    const shared = (yield* stepsOrFalse(this.shared(cases.filter((target) => !target.held)))) || undefined;
    const coverage: Coverage[] = [];
    const alike = new Map<string, Coverage[]>();
    for (const target of cases) {
      const inShared = shared?.coverage.find((it) => it.target === target);
      const { formula, ...covered } = inShared ? { formula: false, ...inShared } : yield* this.alone(target);
      coverage.push(inShared ?? covered);
      if (formula !== false) alike.set(textOf(formula), [...(alike.get(textOf(formula)) ?? []), covered]);
    }
    const groups = [...alike].map(([text, same]): Group => {
      const test = testFor(same.map(({ target }) => target));
      return { text: `(${textOf(test)}) && (${text})`, coverage: same };
    });

    const conditions: PathScreen['conditions'] = { Namespaced: [], Cluster: [] };
    for (const { text, coverage: group } of shared ? [shared, ...groups] : groups) {
      const targets = group.map(({ target }) => target);
      const expression = `!(${text})`;
      const fits = conditions.Namespaced.length < MAX_CONDITIONS && this.hasRoomFor(text);
      const name = `${nameOf(targets)}-${digestOf(expression).slice(0, 8)}`;
      for (const each of group)
        Object.assign(each, fits ? { condition: name } : { reasons: [...each.reasons, { why: TOO_LONG }] });
      if (!fits) continue;
      conditions.Namespaced.push({ name, expression });
      if (!targets.every(isNamespaced)) conditions.Cluster.push({ name, expression });
      this.room -= expression.length;
    }
    return { conditions, coverage };
  }

  private hasRoomFor(text: string): boolean {
    return text.length + '!()'.length <= Math.min(this.room, MAX_LENGTH);
  }

  /** One condition for Pods and workloads. Undefined if it would be too long or too costly, and then each tries alone. */
  private *shared(cases: readonly Case[]): Steps<Group | undefined> {
    const candidates = cases.filter(isNamespaced);
    for (const thrift of THRIFTS) {
      const demands: Demand[] = [];
      for (const target of candidates) {
        const demand = yield* demandOf(target, thrift, this.podMutations);
        if (readsItsPod(demand) && !demand.clauses.some(isUnmeetable)) demands.push(demand);
      }
      if (demands.length < 2) return undefined;
      const { formula, cost } = yield* sharedFormula(demands, (it) => this.simplest(it));
      if (!this.hasRoomFor(textOf(formula))) return undefined;
      if (cost > MAX_COST) continue;
      const coverage = demands.map(({ target, limits, reasons, compared }) => ({
        target,
        limits,
        reasons,
        compared,
        cost,
      }));
      return { text: textOf(formula), coverage };
    }
    return undefined;
  }

  private *alone(target: Case): Steps<Coverage & { formula: Formula }> {
    const unscreened = { target, formula: false, cost: 0 };
    if (target.held) return { ...unscreened, reasons: [HELD] };
    let reasons: Reason[] = [];
    for (const thrift of THRIFTS) {
      const demand = yield* demandOf(target, thrift, this.podMutations);
      ({ reasons } = demand);
      const formula = catchingUnsupported((why) => reasons.push({ why }))(() => {
        if (demand.clauses.some(isUnmeetable)) return false;
        const passes = and(...demand.clauses.map(({ unless, needs }) => or(unless, needs)));
        // The shape comes first, since `&&` stops at the first operand that is false.
        return and(demand.shape.guard, this.simplest(passes));
      });
      const cost = costOf(formula);
      if (cost <= MAX_COST)
        return { target, formula, cost, limits: demand.limits, reasons, compared: demand.compared };
    }
    return { ...unscreened, reasons: [...reasons, { why: TOO_COSTLY }] };
  }

  private simplest(formula: Formula): Formula {
    const key = `${costOf(formula)} ${textOf(formula)}`;
    const simple = this.tidied.get(key) ?? compact(tidy(formula));
    this.tidied.set(key, simple);
    return simple;
  }
}

/** Only Pods and workloads are known to be namespaced without asking the cluster. */
const isNamespaced = (target: Case): boolean => isPods(target) || workloadAt(target) !== undefined;

function nameOf([first]: readonly Case[]): string {
  const label = first && first.resource !== OTHER ? labelOf(first) : '';
  return /^[a-z0-9]{1,40}/.exec(label)?.[0] ?? 'others';
}
