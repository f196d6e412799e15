import { redactValue } from '../../kube/redact.js';
import { LICENSE_LABEL } from '../../license/checker.js';
import type { Manifest } from '../../manifests/files.js';
import { admit } from '../../rules/admit.js';
import type { Decision } from '../../rules/decide.js';
import { enforce, type Finding } from '../../rules/enforce.js';
import type { PatchOperation } from '../../rules/mutation/diff.js';
import { isClusterScoped } from '../../rules/request.js';
import { isUndecided, skipped as skip, type Result } from '../../rules/result.js';
import { traceOf, type TraceEntry } from '../../rules/trace.js';
import type { UserInfo } from '../../runtime/access.js';
import { TimeoutError } from '../../runtime/clock.js';
import { nearMisses } from './near-misses.js';
import { prepare, type Offline } from './offline.js';

/** One of the `results` of `check -o json`. */
export interface Verdict {
  file: string;
  line: number;
  kind: string;
  namespace: string | undefined;
  name: string;
  /** Null when it depends on an answer that is `unknown`. */
  allowed: boolean | null;
  skipped: Decision['skipped'];
  findings: Omit<Finding, 'reason' | 'target'>[];
  unknown: { rule: string; message: string }[];
  mutations: PatchOperation[];
  trace: TraceEntry[] | undefined;
}

interface JudgeOptions {
  user: UserInfo;
  oldObject?: Manifest['object'] | undefined;
  trace?: boolean | undefined;
  /** Collects what the reader should know about the run as a whole. */
  notes: Set<string>;
}

export async function judge(
  offline: Offline,
  { object, source }: Manifest,
  { user, oldObject, trace, notes }: JudgeOptions,
): Promise<Verdict> {
  const { deps } = offline;
  const { write, assume } = await prepare(offline, object, oldObject);
  const { request, results, skipped, patch } = await admit(deps, { ...write, user }, { assume, trace });
  const namespace = isClusterScoped(request) ? undefined : request.namespace;
  if (assume) {
    notes.add(
      `namespace "${namespace}" is in neither the input nor the cluster, so it is judged as if managed`,
    );
    if (object.kind === 'Secret' && object.metadata.labels?.[LICENSE_LABEL])
      notes.add(`the licence in "${namespace}" does not count until that Namespace is given, and managed`);
  }
  const { rules } = deps.snapshots.current;
  for (const text of nearMisses(rules, request)) notes.add(text);
  const unreached = rules
    .filter((rule) => trace && !results.some((result) => result.rule === rule))
    .map((rule) => skip(rule, 'the request did not get past the mutations'));

  return {
    file: source.file,
    line: source.line,
    kind: object.kind,
    namespace,
    name: object.metadata.name ?? object.metadata.generateName ?? '',
    skipped,
    ...answerFrom(results),
    mutations: patch.map((step) =>
      'value' in step ? { ...step, value: redactValue(object, step.path.split('/')[1], step.value) } : step,
    ),
    trace: trace ? traceOf([...results, ...unreached], request) : undefined,
  };
}

/** A rule that overruns here would do so in a replica too, so its failure policy applies. */
const isUnknown = (result: Result): boolean => isUndecided(result) && !(result.error instanceof TimeoutError);

/** A failure policy cannot stand in for a read that this command could not make, so that verdict is unknown. */
function answerFrom(results: readonly Result[]): Pick<Verdict, 'allowed' | 'findings' | 'unknown'> {
  // After a mutation whose outcome is unknown, so is the object that later rules would see.
  const last = results.findIndex((result) => result.rule.phase === 'mutate' && isUnknown(result));
  const reached = last < 0 ? results : results.slice(0, last + 1);
  const { allowed, findings } = enforce(reached.filter((result) => !isUnknown(result)));
  const unknown = reached.filter(isUnknown).map(({ rule, message = '' }) => ({ rule: rule.name, message }));
  return {
    allowed: allowed && unknown.length > 0 ? null : allowed,
    findings: findings.map(({ reason: _reason, target: _target, ...shown }) => shown),
    unknown,
  };
}
