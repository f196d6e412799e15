import { redact } from '../kube/redact.js';
import { keyOf } from '../kube/resources.js';
import { describeStanding, type Finding } from './enforce.js';
import type { AdmissionRequest } from './request.js';
import type { Result } from './result.js';
import type { Phase } from './rule.js';

const OUTCOMES = { pass: 'passed', fail: 'failed', error: 'errored', skip: 'skipped' } as const;

export interface TraceEntry extends Pick<Finding, 'standing' | 'exception' | 'until'> {
  phase: Phase;
  rule: string;
  /** Given where its name is not the rule's. */
  binding?: string | undefined;
  param?: string | undefined;
  step?: string | undefined;
  outcome: (typeof OUTCOMES)[Result['outcome']];
  reason?: string | undefined;
}

/** What each rule made of a request. */
export function traceOf(results: readonly Result[], request: AdmissionRequest): TraceEntry[] {
  return results.map(({ rule, param, at, outcome, message, standing }) => ({
    phase: rule.phase,
    rule: rule.name,
    binding: rule.binding === rule.name ? undefined : rule.binding,
    param: param && keyOf(param.metadata),
    step: typeof at === 'object' ? at.name : undefined,
    outcome: OUTCOMES[outcome],
    reason: message && outcome !== 'skip' ? redact(request.resource, message) : message,
    ...describeStanding(standing),
  }));
}
