import { inTurn } from '../runtime/budget.js';
import type { KubeObject } from '../runtime/object.js';
import { claim, findDuplicates, type Claimed } from './claim.js';
import { enforce, type Enforcement } from './enforce.js';
import type { Dependencies } from './dependencies.js';
import { mismatch } from './match.js';
import { exemption } from './matching/exemptions.js';
import { mutate } from './mutate.js';
import type { PatchOperation } from './mutation/diff.js';
import type { AdmissionRequest } from './request.js';
import { membership } from './resolve/membership.js';
import { Resolver } from './resolve/resolver.js';
import { skipped, type Result } from './result.js';
import { isViolation } from './verdict.js';
import type { Phase } from './rule.js';
import type { Snapshot } from './snapshot.js';
import { tolerate } from './tolerate.js';
import { Evaluator } from './workloads/evaluator.js';

const OTHER_PATH = 'it is evaluated in another version path';

export interface DecideOptions {
  /** Default: the current one. */
  snapshot?: Snapshot | undefined;
  /** How long the rules have, all told. */
  timeoutMs?: number | undefined;
  versionPath?: string | undefined;
  /** Judges the request as if its namespace were this one, and managed. */
  assume?: KubeObject | undefined;
  /** Judges the object as it is in the cluster: with no mutation first, and as a violation that exists. */
  asStored?: boolean | undefined;
  /** Nothing reads the results but the response and the log. */
  forClient?: boolean | undefined;
  /** Records a result for the rules that did not run, too. */
  trace?: boolean | undefined;
  /** Default: one that charges and records nothing. */
  resolver?: Resolver | undefined;
}

export interface Decision extends Enforcement {
  /** Why no rule ran, if none did. */
  skipped?: 'no-rules' | 'unmanaged' | 'exempt' | undefined;
  results: Result[];
  patch: PatchOperation[];
  /** The object as the mutating rules left it. */
  object?: Partial<KubeObject> | null | undefined;
  /** On a denial that is no verdict: the client is told this, with code 429, and tries again by itself. */
  retry?: { message: string; afterSeconds: number } | undefined;
  /** Given if keys may have been claimed. Whoever refuses the write after all must call it. */
  giveBack?: (() => Promise<void>) | undefined;
}

export function retryLater(message: string, afterSeconds = 1): Decision {
  const retry = { message, afterSeconds };
  return { allowed: false, findings: [], annotations: [], patch: [], results: [], retry };
}

/**
 * The verdict on one request: match, evaluate, tolerate, claim, enforce. Where there can be none, it rejects with
 * ScopeUnknownError, Overloaded or TooLarge.
 */
export async function decide(
  deps: Dependencies,
  phase: Phase,
  request: AdmissionRequest,
  options: DecideOptions = {},
): Promise<Decision> {
  const { snapshot = deps.snapshots.current, versionPath, assume, trace } = options;
  const deadline = performance.now() + (options.timeoutMs ?? 10_000);

  /** With a trace, each rule that has no result gets one, and all stand in the order they were loaded. */
  const traced = (results: Result[], otherwise: string): Result[] =>
    !trace
      ? results
      : snapshot.of(phase).flatMap((rule) => {
          const own = results.filter((result) => result.rule === rule);
          return own.length > 0 ? own : skipped(rule, mismatch(rule.match, request) ?? otherwise);
        });
  const pass = (why: Decision['skipped'], reason: string): Decision => {
    const results = traced([], reason);
    return { allowed: true, findings: [], annotations: [], patch: [], skipped: why, results };
  };

  const rules = snapshot.matching(phase, request, versionPath);
  if (rules.length === 0) return pass('no-rules', OTHER_PATH);
  const exempt = exemption(request, deps.instance, deps.scope.matcher.own);
  if (exempt) return pass('exempt', exempt);

  // A mutation may add the label that brings a later one in.
  const possible = phase === 'mutate' ? snapshot.covering(phase, request, versionPath) : rules;
  const content = possible.some((rule) => rule.readsNamespace);
  const view = content ? snapshot.namespaceView : undefined;
  const known = assume ? { managed: true, namespace: assume } : membership(deps.scope, request, view);
  const { managed, namespace } = known instanceof Promise ? await known : known;
  if (!managed) return pass('unmanaged', 'the namespace is not managed');
  const { resolver = new Resolver(deps) } = options;
  const turn = inTurn(resolver.pause, () => {});
  if (turn) await turn;
  if (content || assume) resolver.namespaceObject = namespace;

  if (phase === 'mutate') {
    const { results, object, patch } = await mutate(possible, request, resolver, deadline);
    if (resolver.failure) throw resolver.failure;
    return { ...enforce(results), results: traced(results, OTHER_PATH), object, patch };
  }
  resolver.watchesCode = snapshot.workloads || snapshot.exceptions.length > 0;
  resolver.fieldsOnly = options.forClient === true && !resolver.watchesCode;
  const evaluator = new Evaluator(snapshot, resolver, deadline);
  let results: Result[] = [];
  // Never spread into a call: an object's author can make a rule in code find more than the stack holds.
  for (const running of rules.map((rule) => evaluator.run(rule, request)))
    for (const result of running instanceof Promise ? await running : running) results.push(result);
  const marked = (found: Result[]): Result[] | Promise<Result[]> => {
    if (!(snapshot.tolerate || snapshot.exceptions.length > 0) || !found.some(isViolation)) return found;
    const { asStored: stored } = options;
    return tolerate(found, request, {
      evaluator,
      matcher: deps.scope.matcher,
      now: deps.clock.now(),
      stored,
    });
  };
  const marking = marked(results);
  results = marking instanceof Promise ? await marking : marking;
  if (resolver.failure) throw resolver.failure;
  let claimed: Claimed | undefined;
  if (results.some(({ wish }) => wish)) {
    const claiming = { keys: deps.keys, request, resolver, deadline, except: marked };
    claimed = options.asStored ? undefined : await claim(results, claiming);
    results = claimed?.results ?? (await findDuplicates(results, claiming, snapshot.tolerate));
    if (claimed?.retry) return { ...retryLater(claimed.retry), results: traced(results, OTHER_PATH) };
  }
  const { allowed, findings, annotations } = enforce(results);
  const refusals = allowed
    ? []
    : results.flatMap(({ standing }) => (standing?.is === 'refused' ? standing : []));
  if (refusals.length > 0 && refusals.every(({ retry }) => retry))
    return retryLater(
      `Scopegate is still recording what already runs in namespace "${request.namespace}"; try again`,
    );
  return {
    allowed,
    findings,
    annotations,
    patch: [],
    results: traced(results, OTHER_PATH),
    giveBack: claimed?.giveBack,
  };
}
