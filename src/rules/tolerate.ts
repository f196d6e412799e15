import type { Matcher } from '../scope/matcher.js';
import { actionsFor } from './enforce.js';
import { exceptionFor } from './existing/coverage.js';
import { Precedents, type Answer } from './existing/precedent.js';
import { isTolerable, violationsIn, type Violation } from './existing/violation.js';
import type { AdmissionRequest } from './request.js';
import type { Result, Standing } from './result.js';
import type { Evaluator } from './workloads/evaluator.js';
import { isByController, revives } from './workloads/kinds.js';

const LAST_WEEK_MS = 7 * 24 * 3600 * 1000;

/** The results, with each violation marked as excepted, tolerated or refused. `stored` is for an object that nobody is writing. */
export async function tolerate(
  results: readonly Result[],
  request: AdmissionRequest,
  {
    evaluator,
    matcher,
    now,
    stored = false,
  }: { evaluator: Evaluator; matcher: Matcher; now: number; stored?: boolean | undefined },
): Promise<Result[]> {
  const { snapshot } = evaluator;
  const precedents = new Precedents(evaluator, matcher);
  const found = new Map<Result, Standing>();
  for (const all of violationsIn(
    results.filter((result) => actionsFor(result).length > 0),
    request,
  )) {
    const denials = all.results.filter((result) => actionsFor(result).includes('Deny'));
    const violation = denials.length > 0 ? { ...all, results: denials } : all;
    const exception = await exceptionFor(violation, snapshot, precedents, stored);
    if (exception && exception.expires > now) {
      const ending = exception.expires - now <= LAST_WEEK_MS;
      for (const result of all.results) found.set(result, { is: 'excepted', exception, ending });
    } else if (denials.length > 0) {
      const answer =
        snapshot.tolerate && (await isTolerated(violation, precedents, stored).catch(() => false));
      const standing: Standing =
        answer === true
          ? { is: 'tolerated' }
          : { is: 'refused', why: answer || undefined, lapsed: exception };
      for (const result of denials) found.set(result, standing);
    }
  }
  return results.map((result) => (found.has(result) ? { ...result, standing: found.get(result) } : result));
}

async function isTolerated(violation: Violation, precedents: Precedents, stored: boolean): Promise<Answer> {
  const { write } = violation;
  if (!isTolerable(violation)) return false;
  if (stored) {
    // A Pod is tolerated only if its controller could replace it.
    const made = write.kind.kind === 'Pod' && (await precedents.ownerOf(write).catch(() => undefined));
    return made ? precedents.inOwner(violation) : true;
  }
  if (write.operation === 'CREATE') return isByController(write) && precedents.inOwner(violation);
  const answer = await precedents.inStored(violation);
  if (answer !== true || !revives(write) || (await precedents.inOwner(violation)) === true) return answer;
  return 'this write starts a ReplicaSet that its Deployment has left behind';
}
