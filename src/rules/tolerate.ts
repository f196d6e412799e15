import { actionsFor } from './enforce.js';
import { exceptionsFor, withoutExcepted } from './existing/coverage.js';
import type { RuleException } from './existing/exception.js';
import { Tolerance, type Circumstances } from './existing/tolerance.js';
import { violationsIn } from './existing/violation.js';
import type { AdmissionRequest } from './request.js';
import type { Result, Standing } from './result.js';

const LAST_WEEK_MS = 7 * 24 * 3600 * 1000;

/** The results, with each violation marked as excepted, tolerated or refused. */
export async function tolerate(
  results: readonly Result[],
  request: AdmissionRequest,
  circumstances: Circumstances,
): Promise<Result[]> {
  const { evaluator, now } = circumstances;
  const marked = new Map<Result, Result>();
  for (const violation of violationsIn(
    results.filter((result) => actionsFor(result).length > 0),
    request,
  )) {
    const exceptions = await exceptionsFor(violation, circumstances);
    const current = exceptions.filter(({ expires }) => expires > now);
    const denials = new Map<Result, Result>();
    for (const result of violation.results) {
      const left = withoutExcepted(result, current);
      // The exception that it cannot do without, once those that end sooner are gone.
      const exception = left
        ? undefined
        : (current.find((_, at) => !withoutExcepted(result, current.slice(0, at + 1))) as RuleException);
      if (exception)
        marked.set(result, {
          ...result,
          standing: { is: 'excepted', exception, ending: exception.expires - now <= LAST_WEEK_MS },
        });
      else if (left && actionsFor(result).includes('Deny')) denials.set(result, left);
    }
    if (denials.size === 0) continue;
    // Otherwise a container could come in with an excepted image, and then be given any other.
    const byImage = current.filter(({ images }) => images);
    const tolerance = new Tolerance({ ...violation, results: [...denials.values()] }, circumstances, (it) =>
      withoutExcepted(it, byImage),
    );
    const found: Standing = evaluator.snapshot.tolerate ? await tolerance.standing() : { is: 'refused' };
    const standing =
      found.is === 'refused' ? { ...found, lapsed: exceptions.find(({ expires }) => expires <= now) } : found;
    for (const [result, left] of denials) marked.set(result, { ...left, standing });
  }
  return results.map((result) => marked.get(result) ?? result);
}
