import type { Logger } from 'pino';
import { isSecret } from '../kube/redact.js';
import type { Decision } from '../rules/decide.js';
import type { AdmissionRequest } from '../rules/request.js';
import { errorsIn } from '../rules/result.js';
import { traceOf } from '../rules/trace.js';
import { TooLarge } from '../runtime/budget.js';

const MAX_MESSAGES = 10;
const MAX_LENGTH = 500;

/** Logs errors, denials and audited violations; with `trace`, what every rule made of the request. */
export function logDecision(
  log: Logger,
  request: AdmissionRequest,
  decision: Decision,
  trace: boolean,
): void {
  const { allowed, findings, results } = decision;
  const errors = errorsIn(results);
  if (!trace && findings.length + errors.length === 0) return;
  const { uid, operation, namespace, name, subResource, dryRun } = request;
  const user = request.userInfo.username;
  const what = { uid, user, operation, kind: request.kind.kind, namespace, name, subResource, dryRun };
  if (trace) log.debug({ ...what, allowed, trace: traceOf(results, request) }, 'reviewed');

  const quotable = !isSecret(request.resource);
  for (const [rule, problem] of new Map(errors.map(({ rule, message }) => [rule.name, message])))
    log.warn({ ...what, rule, problem: quotable ? problem : undefined }, 'rule failed');
  const noted = findings.filter(({ action }) => action === (allowed ? 'Audit' : 'Deny'));
  if (noted.length === 0) return;
  const rules = [...new Set(noted.map(({ rule }) => rule))];
  const messages = noted.slice(0, MAX_MESSAGES).map(({ message }) => message.slice(0, MAX_LENGTH));
  log.info({ ...what, rules, messages: quotable ? messages : undefined }, allowed ? 'audited' : 'denied');
}

export function logUnjudged(
  log: Logger,
  request: AdmissionRequest | undefined,
  account: string,
  error: Error,
): void {
  const { uid, operation, namespace, kind, userInfo } = request ?? {};
  const what = { uid, user: userInfo?.username, operation, kind: kind?.kind, namespace };
  const outcome = error instanceof TooLarge ? 'denied as too large' : 'overloaded: told the client to retry';
  log.warn({ ...what, chargedTo: account, problem: error.message }, outcome);
}
