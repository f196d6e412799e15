import { HIDDEN, isSecret, redactValue, WITHHELD } from '../../kube/redact.js';
import { LICENSE_LABEL } from '../../license/checker.js';
import type { Manifest, Written } from '../../manifests/files.js';
import { admit, type Admission } from '../../rules/admit.js';
import type { Decision } from '../../rules/decide.js';
import { enforce, type Finding } from '../../rules/enforce.js';
import type { PatchOperation } from '../../rules/mutation/diff.js';
import { isClusterScoped, requestFor, type Operation } from '../../rules/request.js';
import { isUndecided, skipped as skip, unlessFixed, type Result } from '../../rules/result.js';
import { traceOf, type TraceEntry } from '../../rules/trace.js';
import type { UserInfo } from '../../runtime/access.js';
import { TimeoutError } from '../../runtime/clock.js';
import type { KubeObject } from '../../runtime/object.js';
import { nearMisses } from './near-misses.js';
import { prepare, type Offline } from './offline.js';

/** One of the `results` of `check -o json`. */
export interface Verdict {
  file: string;
  line: number;
  kind: string;
  namespace: string | undefined;
  name: string;
  operation: Operation;
  /** `kubectl apply` would send nothing, so nothing is refused. */
  unchanged?: true;
  /** Null when it depends on an answer that is `unknown`. */
  allowed: boolean | null;
  skipped: Decision['skipped'];
  findings: Omit<Finding, 'reason' | 'target'>[];
  unknown: { rule: string; message: string }[];
  mutations: PatchOperation[];
  trace: TraceEntry[] | undefined;
}

const PHASES = ['mutate', 'validate'] as const;

interface JudgeOptions {
  user: UserInfo;
  oldObject?: Written | undefined;
  trace?: boolean | undefined;
  /** Collects what the reader should know about the run as a whole. */
  notes: Set<string>;
  /** Called with the request and the results that the verdict is made from. */
  observe?(seen: Pick<Admission, 'request' | 'results'> & { assume: KubeObject | undefined }): void;
}

/** The options for a whole run. `old` gives what a manifest replaces, if that is not what the cluster holds. */
export type Judging = Omit<JudgeOptions, 'oldObject'> & { old?(manifest: Manifest): Written | undefined };

/** How many stored objects are read at once. */
const READERS = 16;

/** The verdict on each manifest, in their order. */
export async function judgeAll(
  offline: Offline,
  manifests: readonly Manifest[],
  { old, ...options }: Judging,
): Promise<Verdict[]> {
  // The stored objects are read ahead, several at once, since the verdicts must be made one by one.
  const unread = manifests.values();
  const read = async (): Promise<void> => {
    for (const { object } of unread)
      if (await isCovered(offline, object)) await offline.server?.existing(object);
  };
  await Promise.all(Array.from({ length: READERS }, read));
  const verdicts: Verdict[] = [];
  for (const manifest of manifests)
    verdicts.push(await judge(offline, manifest, { ...options, oldObject: old?.(manifest) }));
  return verdicts;
}

/** What no rule is about, such as most Secrets, is not read from the cluster. */
async function isCovered({ cluster, deps }: Offline, object: Written): Promise<boolean> {
  const resource = await cluster.resolve(object);
  return [undefined, object].some((oldObject) => {
    const request = requestFor(resource, { object, oldObject }, {});
    return PHASES.some((phase) => deps.snapshots.current.covering(phase, request).length > 0);
  });
}

export async function judge(
  offline: Offline,
  { object, source }: Manifest,
  { user, oldObject, trace, notes, observe }: JudgeOptions,
): Promise<Verdict> {
  const { deps } = offline;
  const server = (await isCovered(offline, object)) ? offline.server : undefined;
  const { write, assume } = await prepare({ ...offline, server }, object, oldObject);
  const { request, results, skipped, patch } = await admit(deps, { ...write, user }, { assume, trace });
  const namespace = isClusterScoped(request) ? undefined : request.namespace;
  if (assume) {
    notes.add(
      `namespace "${namespace}" is in neither the input nor the cluster, so it is checked as if managed`,
    );
    if (object.kind === 'Secret' && object.metadata.labels?.[LICENSE_LABEL])
      notes.add(`the licence in "${namespace}" does not count until that Namespace is given, and managed`);
  }
  for (const text of offline.notes) notes.add(text);
  const { rules } = deps.snapshots.current;
  for (const text of nearMisses(rules, request)) notes.add(text);
  const unreached = rules
    .filter((rule) => trace && !results.some((result) => result.rule === rule))
    .map((rule) => skip(rule, 'the request did not get past the mutations'));
  // A stored Secret may hold more than its manifest does.
  const readsSecret = isSecret(object) && write.oldObject !== undefined && !oldObject;
  const shown = readsSecret
    ? results.map((it) => (isUndecided(it) ? it : unlessFixed(it, WITHHELD)))
    : results;
  observe?.({ request, results: shown, assume });
  // A later mutation may copy what an earlier one took from a Secret.
  const hides =
    readsSecret || results.some((it) => it.object && it.rule.document?.expressions.passesOnSecrets);

  const verdict: Verdict = {
    file: source.file,
    line: source.line,
    kind: object.kind,
    namespace,
    name: object.metadata.name ?? object.metadata.generateName ?? '',
    operation: request.operation,
    skipped,
    ...answerFrom(shown),
    mutations: patch.map((step) =>
      'value' in step
        ? { ...step, value: hides ? HIDDEN : redactValue(object, step.path.split('/')[1], step.value) }
        : step,
    ),
    trace: trace ? traceOf([...results, ...unreached], request) : undefined,
  };
  return write.unchanged ? unsent(verdict) : verdict;
}

/** kubectl would send nothing, so denials become warnings of what the next edit will meet. */
function unsent(verdict: Verdict): Verdict {
  const findings = verdict.findings.map((it) =>
    it.action === 'Deny'
      ? {
          ...it,
          action: 'Warn' as const,
          message: `${it.message} (kubectl apply sends nothing for it now, but an edit would be denied)`,
        }
      : it,
  );
  return { ...verdict, unchanged: true, allowed: true, findings, unknown: [], mutations: [] };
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
