import type { License } from '../license/license.js';
import { within } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { ScopedReader } from '../scope/reader.js';
import type { Membership, Scope } from '../scope/scope.js';
import { keepsScopegateRunning, onlyRemovesFinalizers } from './exemptions.js';
import { diff, withoutImmutable, type PatchOperation } from './patch.js';
import { isNamespaceRequest, type AdmissionRequest } from './request.js';
import type { RuleSet } from './rule-set.js';
import type { Finding, Outcome, Phase, Rule, RuleInput } from './rule.js';

/** Kept back for each mutating rule still to run, so that one that hangs starves no other. */
const RESERVE_MS = 250;

export interface Gate {
  instance: string;
  rules: RuleSet;
  scope: Scope;
  reader: ScopedReader;
  license: License;
}

export interface DecideOptions {
  /** How long the rules have, all told. */
  timeoutMs?: number;
  lane?: number | undefined;
  /** Judges the request as if its namespace were this one, and managed. */
  assume?: KubeObject | undefined;
}

export interface Decision {
  allowed: boolean;
  /** Why no rule ran, if none did. */
  skipped?: 'no-rules' | 'unmanaged' | 'exempt';
  findings: Finding[];
  annotations: [key: string, value: string][];
  patch: PatchOperation[];
  /** The object as the mutating rules left it. */
  object?: Partial<KubeObject> | null | undefined;
  /** Rules that threw or overran, whatever their failure policy made of it. */
  failures: { rule: string; problem: string; error: unknown }[];
}

/** The verdict on one request. It rejects only with ScopeUnknownError. */
export async function decide(
  gate: Gate,
  phase: Phase,
  request: AdmissionRequest,
  options: DecideOptions = {},
): Promise<Decision> {
  const deadline = performance.now() + (options.timeoutMs ?? 10_000);
  const decision: Decision = { allowed: true, findings: [], annotations: [], patch: [], failures: [] };
  const rules = gate.rules.matching(phase, request, options.lane);
  if (rules.length === 0) return { ...decision, skipped: 'no-rules' };
  if (
    keepsScopegateRunning(request, gate.instance, gate.scope.matcher.own) ||
    onlyRemovesFinalizers(request)
  ) {
    return { ...decision, skipped: 'exempt' };
  }
  const { managed, namespace } = options.assume
    ? { managed: true, namespace: options.assume }
    : await membership(gate.scope, request, rules);
  if (!managed) return { ...decision, skipped: 'unmanaged' };

  const input = (subject: AdmissionRequest, until: number): Input =>
    new Input(subject, namespace, gate.reader, gate.license, until);
  if (phase === 'mutate') {
    await mutate(rules, request, input, deadline, decision);
  } else {
    const running = rules.map((rule) => attempt(rule, input(request, deadline)));
    for (const [index, rule] of rules.entries()) {
      const result = running[index];
      record(decision, rule, result instanceof Promise ? await result : result);
    }
  }
  return decision;
}

function membership(
  scope: Scope,
  request: AdmissionRequest,
  rules: Rule[],
): Membership | Promise<Membership> {
  if (isNamespaceRequest(request)) {
    const name = request.name || request.namespace || '';
    const versions = [request.object, request.oldObject];
    return {
      managed: versions.some((version) => version && scope.matcher.matches(name, version.metadata?.labels)),
    };
  }
  if (!request.namespace) return { managed: true };
  return scope.check(request.namespace, rules.some((rule) => rule.readsNamespace) ? 'content' : 'verdict');
}

/** Each rule sees what those before it made. */
async function mutate(
  rules: Rule[],
  request: AdmissionRequest,
  input: (request: AdmissionRequest, deadline: number) => Input,
  deadline: number,
  decision: Decision,
): Promise<void> {
  if (!request.object?.metadata) return;
  decision.object = request.object;
  for (const [index, rule] of rules.entries()) {
    const left = rules.length - 1 - index;
    const reserve = Math.min(left * RESERVE_MS, (deadline - performance.now()) / 2);
    let result = await attempt(rule, input({ ...request, object: decision.object }, deadline - reserve));
    try {
      if (result && 'object' in result && result.object !== decision.object) {
        decision.patch = withoutImmutable(diff(request.object, result.object), request);
        decision.object = result.object;
      }
    } catch (error) {
      result = { error };
    }
    record(decision, rule, result);
  }
}

type Result = Outcome | { error: unknown } | undefined;

/** Never throws, and is a promise only if the rule made one. */
function attempt(rule: Rule, input: Input): Result | Promise<Result> {
  try {
    const outcome = rule.evaluate(input);
    if (!(outcome instanceof Promise)) return outcome;
    return within(input.timeLeftMs, outcome, 'the rule').catch((error: unknown) => {
      input.abort(error);
      return { error };
    });
  } catch (error) {
    return { error };
  }
}

function record(decision: Decision, rule: Rule, result: Result): void {
  if (!result) return;
  if ('error' in result) {
    const problem = messageOf(result.error);
    decision.failures.push({ rule: rule.name, problem, error: result.error });
    if (rule.failurePolicy !== 'Ignore')
      record(decision, rule, { findings: [{ rule: rule.name, action: 'Deny', message: problem }] });
    return;
  }
  if (result.annotations) decision.annotations.push(...result.annotations);
  for (const finding of result.findings ?? []) {
    if (finding.action === 'Deny') decision.allowed = false;
    decision.findings.push(finding);
  }
}

/** An AbortSignal is dear to make and few rules want one, so it is made on first use. */
class Input implements RuleInput {
  private controller: AbortController | undefined;

  constructor(
    readonly request: AdmissionRequest,
    readonly namespaceObject: KubeObject | undefined,
    readonly reader: ScopedReader,
    readonly license: License,
    private readonly deadline: number,
  ) {}

  get timeLeftMs(): number {
    return Math.max(this.deadline - performance.now(), 1);
  }

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  abort(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }
}
