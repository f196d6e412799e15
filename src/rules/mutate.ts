import type { KubeObject } from '../runtime/object.js';
import { evaluate } from './evaluate.js';
import { unmetTest } from './match.js';
import { diff, withoutImmutable, type PatchOperation } from './patch.js';
import type { AdmissionRequest } from './request.js';
import type { Resolver } from './resolve.js';
import { errored, skipped, type Result } from './result.js';
import type { Rule } from './rule.js';

/** Kept back for each rule still to run, so that one that hangs starves no other. */
const RESERVE_MS = 250;

export interface Mutation {
  results: Result[];
  object: Partial<KubeObject> | null | undefined;
  patch: PatchOperation[];
}

/** Evaluates rules in turn. Each is matched against, and sees, what those before it made. */
export async function mutate(
  rules: readonly Rule[],
  request: AdmissionRequest,
  resolver: Resolver,
  deadline: number,
): Promise<Mutation> {
  const mutation: Mutation = { results: [], object: request.object, patch: [] };
  if (!request.object?.metadata)
    return { ...mutation, results: rules.map((rule) => skipped(rule, 'there is no object to mutate')) };
  for (const [index, rule] of rules.entries()) {
    const current = { ...request, object: mutation.object };
    const unmet = unmetTest(rule.match, current);
    if (unmet) {
      mutation.results.push(skipped(rule, unmet));
      continue;
    }
    const reserve = Math.min((rules.length - 1 - index) * RESERVE_MS, (deadline - performance.now()) / 2);
    let results = await evaluate(rule, current, resolver, deadline - reserve);
    const last = results.findLast(({ object }) => object);
    try {
      if (last && last.object !== mutation.object) {
        mutation.patch = withoutImmutable(diff(request.object, last.object), request);
        mutation.object = last.object;
      }
    } catch (error) {
      results = [{ rule, at: last?.at ?? 'match', ...errored(error) }];
    }
    mutation.results.push(...results);
  }
  return mutation;
}
