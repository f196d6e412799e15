import { DAY_MS } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { actionsFor } from './enforce.js';
import { conditionalOn, exceptionsFor, withoutExcepted } from './existing/coverage.js';
import { ofCreation } from './existing/creation.js';
import { Recheck, type Circumstances } from './existing/recheck.js';
import { ofUpdate } from './existing/update.js';
import { isTolerable, violationsIn, type Violation } from './existing/violation.js';
import type { AdmissionRequest } from './request.js';
import { refused, type Result, type Standing } from './result.js';

const LAST_WEEK_MS = 7 * DAY_MS;

/** The results, with each violation marked as excepted, tolerated or refused. */
export async function tolerate(
  results: readonly Result[],
  request: AdmissionRequest,
  circumstances: Circumstances,
): Promise<Result[]> {
  const { evaluator, now } = circumstances;
  const marked = new Map<Result, Result>();
  const enforced = results.filter((result) => actionsFor(result).length > 0);
  for (const violation of violationsIn(enforced, request)) {
    const exceptions = await exceptionsFor(violation, circumstances);
    const current = exceptions.filter(({ expires }) => expires > now);
    const denials = new Map<Result, Result>();
    for (const result of violation.results) {
      const left = withoutExcepted(result, current);
      if (left) {
        if (actionsFor(result).includes('Deny')) denials.set(result, left);
        continue;
      }
      // The longest-lived come first, so the one that completes the cover is the one whose expiry will end it.
      const exception = current.find((_, at) => !withoutExcepted(result, current.slice(0, at + 1)));
      if (!exception) continue;
      const ending = exception.expires - now <= LAST_WEEK_MS;
      marked.set(result, { ...result, standing: { is: 'excepted', exception, ending } });
    }
    if (denials.size === 0) continue;
    const rest = { ...violation, results: [...denials.values()] };
    const found = evaluator.snapshot.tolerate ? await standingOf(rest, circumstances) : refused();
    const standing =
      found.is === 'refused' ? { ...found, lapsed: exceptions.find(({ expires }) => expires <= now) } : found;
    for (const [result, left] of denials) marked.set(result, { ...left, standing });
  }
  return results.map((result) => marked.get(result) ?? result);
}

/** Whether the cluster holds the violation's offences already. */
async function standingOf(violation: Violation, circumstances: Circumstances): Promise<Standing> {
  const { write } = violation;
  const { stored } = circumstances;
  if (!isTolerable(violation))
    return refused(stored ? 'the rule depends on more than the object, so it needs an exception' : undefined);
  try {
    if (write.operation === 'CREATE') return await ofCreation(new Recheck(violation, circumstances));
    // Otherwise a container could come in with an excepted image, and then be given any other.
    const held = await conditionalOn({ ...write, object: write.oldObject }, violation, circumstances);
    const found = await ofUpdate(new Recheck(violation, circumstances, (it) => withoutExcepted(it, held)));
    return found.is === 'refused' && !found.why && held[0]
      ? refused(`it is there by the exception ${held[0].name}, which does not cover this write`)
      : found;
  } catch (error) {
    return refused(`what is there already could not be evaluated: ${messageOf(error)}`);
  }
}
