import { within } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import { Context } from './context.js';
import { namespaceMismatch } from './match.js';
import { hasOffences, withOffences } from './offences.js';
import type { AdmissionRequest } from './request.js';
import { Unresolved, type Resolver } from './resolve/resolver.js';
import { skipped, withheld, type Result } from './result.js';
import { errored, PASSED, type Verdict } from './verdict.js';
import type { Rule, Step } from './rule.js';

const OUT_OF_BUDGET = new Error(
  'validation failed due to running out of cost budget, no further validation rules will be run',
);

/** The results of one rule that matches the request. It is a promise unless the rule passes at once, and never rejects. */
export function evaluate(
  rule: Rule,
  request: AdmissionRequest,
  resolver: Resolver,
  deadline: number,
): Result[] | Promise<Result[]> {
  const mismatch = namespaceMismatch(rule.match, request, resolver.namespaceObject);
  if (mismatch) return [skipped(rule, mismatch)];
  if (rule.params) return evaluateForEachParam(rule, request, resolver, deadline);
  const context = new Context(request, resolver, deadline, undefined);
  return passesAtOnce(rule, context)
    ? rule.steps.map((at) => ({ rule, param: undefined, at, outcome: 'pass' }))
    : evaluateWith(rule, context);
}

/** The usual case. In any other, the context remembers what has been evaluated here. */
function passesAtOnce({ traits, conditions, steps }: Rule, context: Context): boolean {
  if (!traits.upstream || conditions.length > 0) return false;
  try {
    for (const { kind, program } of steps)
      if (kind !== 'validation' || !program || context.evaluate(program) !== true) return false;
    return true;
  } catch {
    return false;
  }
}

async function evaluateForEachParam(
  rule: Rule,
  request: AdmissionRequest,
  resolver: Resolver,
  deadline: number,
): Promise<Result[]> {
  let params: readonly KubeObject[];
  try {
    params = await resolved(() => rule.params?.find(request, resolver) ?? [], deadline);
  } catch (error) {
    return [{ rule, at: 'params', ...errored(error) }];
  }
  if (params.length === 0)
    return [{ rule, at: 'params', outcome: 'skip', message: 'its paramRef finds nothing' }];
  const results: Result[] = [];
  for (const param of params) {
    const context = new Context(request, resolver, deadline, param);
    results.push(...(await evaluateWith(rule, context)));
    const { object } = results.findLast((result) => result.object) ?? {};
    if (object) request = { ...request, object };
  }
  return results;
}

async function evaluateWith(rule: Rule, context: Context): Promise<Result[]> {
  const { request, resolver, deadline, param } = context;
  const { upstream } = rule.traits;
  if (rule.conditions.length > 0) {
    const early = upstream ? new Context(request, resolver, deadline, param, 'conditions') : context;
    try {
      const unmet = await resolved(() => early.unmet(rule.conditions), deadline);
      const message = `the match condition "${unmet?.name}" is false`;
      if (unmet) return [{ rule, param, at: 'conditions', outcome: 'skip', message }];
    } catch (error) {
      return [
        {
          rule,
          param,
          at: 'conditions',
          judged: request.object,
          ...errored(upstream && early.exhausted ? OUT_OF_BUDGET : error),
        },
      ];
    }
  }

  const results: Result[] = [];
  let kind = rule.steps[0]?.kind;
  for (const step of rule.steps) {
    // Audit annotations have a budget apart from the validations'.
    if (step.kind !== kind) [context, kind] = [context.about(context.request), step.kind];
    let verdicts: readonly Verdict[];
    try {
      const running = resolved(() => step.run(context), deadline);
      verdicts = running instanceof Promise ? await running : running;
    } catch (error) {
      // Upstream forgets what it had found, and leaves the whole policy to its failure policy.
      if (upstream && kind === 'validation' && context.exhausted)
        return [{ rule, param, at: step, judged: request.object, ...errored(OUT_OF_BUDGET) }];
      verdicts = [errored(error)];
    }
    // A pass must stay cheap, and a spread is not.
    if (verdicts === PASSED) {
      results.push({ rule, param, at: step, outcome: 'pass' });
      continue;
    }
    if (
      verdicts.some((it) => hasOffences(step, it) && (it.outcome === 'fail' || rule.failurePolicy === 'Fail'))
    )
      verdicts = await explained(step, verdicts, context);
    for (const verdict of verdicts) {
      results.push(withheld({ rule, param, at: step, judged: context.request.object, ...verdict }));
      if (verdict.object) context = context.about({ ...context.request, object: verdict.object });
    }
  }
  return results;
}

/** Explaining may need lookups that the verdict did not. Where it fails, the verdicts stand without offences. */
async function explained(
  step: Step,
  verdicts: readonly Verdict[],
  context: Context,
): Promise<readonly Verdict[]> {
  try {
    return await resolved(() => withOffences(step, verdicts, context), context.deadline);
  } catch {
    return verdicts;
  }
}

/** Runs `work` until nothing that it needs is missing. It is a promise only if there was a wait. */
export function resolved<T>(work: () => T | Promise<T>, deadline: number): T | Promise<T> {
  try {
    const value = work();
    return value instanceof Promise ? value.catch((error: unknown) => retry(error, work, deadline)) : value;
  } catch (error) {
    return retry(error, work, deadline);
  }
}

function retry<T>(error: unknown, work: () => T | Promise<T>, deadline: number): Promise<T> {
  if (!(error instanceof Unresolved)) throw error;
  const timeLeftMs = Math.max(deadline - performance.now(), 1);
  return within(timeLeftMs, error.ready, 'the rule').then(() => resolved(work, deadline), error.late);
}
