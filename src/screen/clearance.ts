import { EXPRESSION_BUDGET } from '../cel/cost.js';
import type { Rule, Step } from '../rules/rule.js';
import type { KubeObject } from '../runtime/object.js';
import { truthOf } from './expression/operands.js';
import { Translator } from './expression/translator.js';
import { branch, constant, type Truth } from './expression/value.js';
import { and, or, tidy, type Formula } from './formula.js';
import { inputsOf, type Facts, type Inputs } from './inputs.js';
import { unselected } from './matching.js';
import { cannot, noting, type Try } from './obstacle.js';
import { Shape, type Limits } from './shape.js';
import { showsItsPod, templateInputs } from './templates.js';
import { unchanged } from './unchanged.js';

export const TOO_COSTLY = 'may cost too much';

/** When one rule surely has nothing to say, for requests that have the shape. */
export interface Clearance {
  readonly formula: Formula;
  readonly shape: Shape;
  /** Why some requests on which it has nothing to say are sent even so. */
  readonly obstacle: string | undefined;
}

interface Remembered {
  asked: Partial<Facts>;
  limits: Limits;
  clearance: Clearance;
}

/** A rule that is the same in the next snapshot is not translated again, nor for a case that it cannot tell apart. */
const remembered = new WeakMap<Rule, Remembered[]>();

/** `mutations` are those on Pods. A rule that judges templates is made anew whenever they change. */
export function clearanceOf(rule: Rule, facts: Facts, limits: Limits, mutations: readonly Rule[]): Clearance {
  const earlier = remembered.get(rule) ?? [];
  const fits = ({ asked }: Remembered): boolean =>
    Object.entries(asked).every(([name, value]) => facts[name as keyof Facts] === value);
  const found = earlier.find((it) => it.limits === limits && fits(it));
  if (found) return found.clearance;

  const asked: Record<string, unknown> = {};
  const watched = new Proxy(facts, { get: (_, name: keyof Facts) => (asked[name] = facts[name]) });
  const shape = new Shape(limits);
  let obstacle: string | undefined;
  const orFalse = noting((why) => (obstacle ??= why));
  const formula = orFalse(() => {
    const inputs = rule.onPods ? templateInputs(rule, mutations, watched, shape) : inputsOf(watched, shape);
    const skipped = unselected((rule.onPods ?? rule).match, inputs, shape);
    const quiet = (): Formula =>
      and(
        !rule.onPods || showsItsPod(rule, inputs, shape),
        ...paramsOf(rule).map((param) => quietWith(rule, param, inputs, shape, orFalse)),
      );
    return or(skipped, skipped === true || orFalse(quiet));
  });
  const clearance = { formula, shape, obstacle };
  remembered.set(rule, [...earlier, { asked, limits, clearance }]);
  return clearance;
}

function paramsOf({ params }: Rule): readonly (KubeObject | undefined)[] {
  if (!params) return [undefined];
  return params.fixed ? params.inFiles : cannot('has params that are looked up for each request');
}

/** As `evaluate` has it: a condition is false, or all are true and every step passes. */
function quietWith(
  rule: Rule,
  param: KubeObject | undefined,
  inputs: Inputs,
  shape: Shape,
  orFalse: Try,
): Formula {
  const translator = new Translator(shape, (name) => {
    if (name !== 'params') return inputs(name);
    // The condition can be read by anyone who may read webhook configurations.
    return param?.kind === 'Secret' ? cannot('reads a Secret') : constant(param ?? null);
  });
  let met: Truth = { yes: true, no: false };
  for (const { program } of rule.conditions) {
    const followed = orFalse(() => {
      const { yes, no } = truthOf(translator.value(program));
      met = { yes: and(met.yes, yes), no: or(met.no, no) };
      return true;
    });
    // It may use up the budget, so the conditions after it tell nothing.
    if (!followed) met = { ...met, yes: false };
    if (!followed || met.no === true) break;
  }

  const passes = (step: Step): Formula => {
    if (step.kind === 'annotation') cannot('has audit annotations');
    if (rule.traits.unscreenable) cannot(rule.traits.unscreenable);
    return step.program
      ? translator.passes(step.program, orFalse)
      : unchanged(rule, step, inputs('object'), translator, orFalse);
  };
  const steps = met.yes === false ? false : and(...rule.steps.map((step) => orFalse(() => passes(step))));
  if (translator.bill.total > EXPRESSION_BUDGET) cannot(TOO_COSTLY);
  return branch(met, tidy(steps), true);
}
