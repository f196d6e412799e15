import type { Written } from '../manifests/files.js';
import { Context } from '../rules/context.js';
import type { Dependencies } from '../rules/dependencies.js';
import { resolved } from '../rules/evaluate.js';
import { containerOf } from '../rules/existing/coverage.js';
import { settingOf } from '../rules/offences.js';
import { isClusterScoped, requestFor, type AdmissionRequest } from '../rules/request.js';
import { wholeNamespace } from '../rules/resolve/questions.js';
import { Resolver } from '../rules/resolve/resolver.js';
import { isUndecided, type Result } from '../rules/result.js';
import { PODS } from '../rules/workloads/kinds.js';
import type { Key } from '../offences/place.js';
import type { KubeObject } from '../runtime/object.js';
import { manifestPath, type Failure } from './failures.js';
import { repairsOf } from './derive/derive.js';
import { stuck, type Proposal, type Repair } from './derive/repair.js';
import { Refusal, startsWith, valueAt } from './edit.js';
import { checkLimits } from './limits.js';

const TIMEOUT_MS = 10_000;

export const NEEDS_VALUE = 'it needs a value that the rule does not give';
export const NOT_WRITTEN =
  'it is not in the manifest, but comes from a default, a mutation or the stored object';

/** The rules' results for one version of an object, and the request that they came from. */
export interface Evaluation {
  deps: Dependencies;
  request: AdmissionRequest;
  results: readonly Result[];
  /** The placeholder for a namespace that does not exist. */
  assume: KubeObject | undefined;
}

/** A repair, in terms of the manifest. */
export interface Task {
  readonly failure: Failure;
  readonly field: readonly Key[];
  readonly options: readonly (readonly Proposal[])[];
  /** What stands in the way, if no option is left. */
  readonly why: string;
}

export async function tasksFor(failure: Failure, object: Written, evaluation: Evaluation): Promise<Task[]> {
  const repairs = await repairsFor(failure.result, evaluation);
  const unexcepted = repairs.filter((it) => !isExcepted(it, failure));
  return (unexcepted.length > 0 ? unexcepted : repairs).map((repair) => {
    const refusals: string[] = [];
    const options = repair.options.flatMap((edits) => {
      try {
        return [edits.map((edit) => inManifest(edit, failure, object))];
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        refusals.push(error.message);
        return [];
      }
    });
    const why =
      repair.why ??
      refusals[0] ??
      (repair.at ? NEEDS_VALUE : 'the rule does not ask for any change to the manifest');
    return { failure, field: manifestPath(failure, repair.at?.path ?? []), options, why };
  });
}

/** An exception for an image takes that container's offences away, though the expression still fails for it. */
function isExcepted({ at }: Repair, { result, offences }: Failure): boolean {
  if (!at || !result.standing) return false;
  const container = containerOf(result, at.path);
  return (
    container !== undefined &&
    !offences.some(({ field }) => startsWith(at.path, field) || containerOf(result, field) === container)
  );
}

function inManifest(edit: Proposal, failure: Failure, object: Written): Proposal {
  const path = manifestPath(failure, edit.path);
  const isWhole = path.length === manifestPath(failure, []).length + edit.path.length;
  if (!isWhole || (edit.op === 'remove' && valueAt(object, path) === undefined))
    throw new Refusal(NOT_WRITTEN);
  checkLimits(object, { ...edit, path });
  return { ...edit, path };
}

async function repairsFor(result: Result, { deps, request, assume }: Evaluation): Promise<Repair[]> {
  const { at: step, rule, judged, param } = result;
  const none = (why: string): Repair[] => [stuck(undefined, why)];
  if (isUndecided(result)) return none('it could not be evaluated');
  if (result.pending) return none('its Pods may still be given this');
  if (typeof step === 'string' || step.kind !== 'validation') return none('the rule ended in an error');
  const { program } = step;
  if (!program || !rule.traits.upstream) return none('only a ValidatingAdmissionPolicy says what it wants');

  const resolver = new Resolver(deps);
  if (rule.readsNamespace && !isClusterScoped(request))
    resolver.namespaceObject = assume ?? (await resolver.ask(wholeNamespace(request.namespace)));
  const seen = result.pod
    ? requestFor(PODS, { object: judged as KubeObject }, request.userInfo)
    : { ...request, object: judged };
  const deadline = performance.now() + TIMEOUT_MS;
  const setting = await settingOf(step, new Context(seen, resolver, deadline, param));
  const repairs = await resolved(() => repairsOf(program, setting), deadline);
  return repairs?.length ? repairs : none('the rule is too much work to take apart');
}
