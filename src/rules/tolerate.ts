import { actionsFor } from './enforce.js';
import { Standings, type Circumstances } from './existing/standing.js';
import { violationsIn } from './existing/violation.js';
import type { AdmissionRequest } from './request.js';
import type { Result, Standing } from './result.js';

/** The results, with each violation marked as excepted, tolerated or refused. */
export async function tolerate(
  results: readonly Result[],
  request: AdmissionRequest,
  circumstances: Circumstances,
): Promise<Result[]> {
  const standings = new Standings(circumstances);
  const found = new Map<Result, Standing | undefined>();
  const counting = results.filter((result) => actionsFor(result).length > 0);
  for (const violation of violationsIn(counting, request)) {
    const denials = violation.results.filter((result) => actionsFor(result).includes('Deny'));
    const standing = await standings.of(
      denials.length > 0 ? { ...violation, results: denials } : violation,
      denials.length > 0,
    );
    for (const result of standing?.is === 'excepted' ? violation.results : denials)
      found.set(result, standing);
  }
  return results.map((result) => (found.get(result) ? { ...result, standing: found.get(result) } : result));
}
