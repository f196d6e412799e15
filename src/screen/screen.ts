import { EXPRESSION_BUDGET } from '../cel/cost.js';
import type { VersionPath } from '../rules/matching/version-paths.js';
import type { Phase, Rule } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { isPods, workloadAt } from '../rules/workloads/kinds.js';
import { POD_CREATION } from '../rules/workloads/template-rule.js';
import { digestOf } from '../runtime/json.js';
import { casesOf, labelOf, OTHER, testFor, type Case } from './cases.js';
import { passConditionOf, TOO_COSTLY } from './pass-condition.js';
import { compact } from './compact.js';
import { and, costOf, MAX_LENGTH, or, textOf, tidy, type Formula } from './formula.js';
import { factsOf } from './inputs.js';
import { leftOut } from './matching.js';
import { LIMITS, Shape, type Limits } from './shape.js';
import { cannot, catchingUnsupported } from './unsupported.js';

/*
 * The screen is a set of match conditions, each `!(case && shape && every rule passes)`. The API server calls
 * Scopegate unless one is false. docs/reference/screen.md says why they cannot fail, and never hide what a rule would say.
 */

/** The API server's limit for one webhook. */
const MAX_CONDITIONS = 64;
/** For all version paths of a phase. Each is stored, and compiled, once for every webhook. */
const MAX_TOTAL_LENGTH = 100_000;
/** The last tenth of the budget is left for the test of which case a request is in. */
const MAX_COST = 0.9 * EXPRESSION_BUDGET;
const TOO_LONG = 'would make the screen too long';
const HELD = { rule: 'tenants.holdPods', why: 'may have to hold any new Pod' };

export interface MatchCondition {
  name: string;
  expression: string;
}

/** Why writes that would pass are not screened. Without `rule`, the cause is all the rules together. */
export interface Reason {
  rule?: string;
  why: string;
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
}

export interface PathScreen {
  readonly conditions: Record<'Namespaced' | 'Cluster', MatchCondition[]>;
  readonly coverage: Coverage[];
}

type Compiled = Pick<Coverage, 'limits' | 'reasons'> & { formula: Formula };

const screens = new WeakMap<VersionPath, PathScreen>();

/** One for each of the phase's version paths, in their order. */
export function screenOf(snapshot: Snapshot, phase: Phase): PathScreen[] {
  const compiler = new Compiler(snapshot.covering('mutate', POD_CREATION));
  return snapshot.versionPaths(phase).map((versionPath) => {
    const screen = screens.get(versionPath) ?? compiler.versionPath(versionPath);
    screens.set(versionPath, screen);
    return screen;
  });
}

class Compiler {
  private room = MAX_TOTAL_LENGTH;
  /** Tidying is slow, and many cases have the same formula. */
  private readonly tidied = new Map<string, Formula>();

  constructor(private readonly podMutations: readonly Rule[]) {}

  versionPath({ rules, held }: VersionPath): PathScreen {
    const coverage: Coverage[] = [];
    const alike = new Map<string, Coverage[]>();
    // Where there is no room for all, Pods come first: an outage that stops them stops everything.
    const isPod = (target: Case): number => Number(isPods(target));
    for (const target of casesOf(rules, held).sort((a, b) => isPod(b) - isPod(a))) {
      const { formula, ...rest } = this.case(target);
      const covered = { target, cost: costOf(formula), ...rest };
      coverage.push(covered);
      if (formula !== false) alike.set(textOf(formula), [...(alike.get(textOf(formula)) ?? []), covered]);
    }

    const conditions: PathScreen['conditions'] = { Namespaced: [], Cluster: [] };
    for (const [text, group] of alike) {
      const targets = group.map(({ target }) => target);
      const expression = `!((${textOf(testFor(targets))}) && (${text}))`;
      const fits =
        conditions.Namespaced.length < MAX_CONDITIONS && expression.length <= Math.min(this.room, MAX_LENGTH);
      const name = `${nameOf(targets)}-${digestOf(expression).slice(0, 8)}`;
      for (const each of group)
        Object.assign(each, fits ? { condition: name } : { reasons: [{ why: TOO_LONG }] });
      if (!fits) continue;
      conditions.Namespaced.push({ name, expression });
      if (!targets.every(isNamespaced)) conditions.Cluster.push({ name, expression });
      this.room -= expression.length;
    }
    return { conditions, coverage };
  }

  private case(target: Case): Compiled {
    if (target.held) return { formula: false, reasons: [HELD] };
    let compiled: Compiled = { formula: false, reasons: [] };
    for (const limits of LIMITS) {
      compiled = this.under(limits, target);
      if (!compiled.reasons.some(({ why }) => why === TOO_COSTLY)) break;
    }
    return compiled;
  }

  private under(limits: Limits, target: Case): Compiled {
    const facts = factsOf(target);
    const shape = new Shape(limits);
    const reasons: Reason[] = [];
    const formula = catchingUnsupported((why) => reasons.push({ why }))(() => {
      const formulas: Formula[] = [];
      let length = 0;
      for (const rule of target.rules) {
        const absent = leftOut(rule.match, target);
        if (absent === true) continue;
        const condition = passConditionOf(rule, facts, limits, this.podMutations);
        const why =
          condition.unsupported ?? (condition.formula === false ? 'passes no such write' : undefined);
        if (why) reasons.push({ rule: rule.name, why });
        if (condition.formula !== false) shape.include(condition.shape);
        formulas.push(or(absent, condition.formula));
        if ((length += textOf(condition.formula).length) > 4 * MAX_LENGTH) cannot(TOO_LONG);
      }
      const passes = and(...formulas);
      const key = `${LIMITS.indexOf(limits)} ${textOf(passes)}`;
      const simple = this.tidied.get(key) ?? compact(tidy(passes));
      this.tidied.set(key, simple);
      // The shape comes first, since `&&` stops at the first operand that is false.
      const whole = and(shape.guard, simple);
      return costOf(whole) > MAX_COST ? cannot(TOO_COSTLY) : whole;
    });
    return { formula, limits, reasons };
  }
}

/** Only Pods and workloads are known to be namespaced without asking the cluster. */
const isNamespaced = (target: Case): boolean => isPods(target) || workloadAt(target) !== undefined;

function nameOf([first]: readonly Case[]): string {
  const label = first && first.resource !== OTHER ? labelOf(first) : '';
  return /^[a-z0-9]{1,40}/.exec(label)?.[0] ?? 'others';
}
