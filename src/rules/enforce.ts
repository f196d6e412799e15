import type { Annotation, Result } from './result.js';
import type { Action, Reason } from './rule.js';

/** Something that the client, or the audit log, is told. */
export interface Finding {
  rule: string;
  action: Action;
  message: string;
  reason?: Reason | undefined;
  /** The namespace that a refused reference points into. */
  target?: string | undefined;
}

export interface Enforcement {
  allowed: boolean;
  findings: Finding[];
  annotations: Annotation[];
}

/** Turns results into a verdict. Nothing else knows what actions and failure policies mean. */
export function enforce(results: readonly Result[]): Enforcement {
  const enforcement: Enforcement = { allowed: true, findings: [], annotations: [] };
  for (const result of results) {
    if (result.annotations) enforcement.annotations.push(...result.annotations);
    if (result.outcome === 'pass' || result.outcome === 'skip') continue;
    const { rule, alias = rule.name, message = '', reason, target } = result;
    for (const action of actionsFor(result)) {
      if (action === 'Deny') enforcement.allowed = false;
      enforcement.findings.push({ rule: alias, action, message, reason, target });
    }
  }
  return enforcement;
}

function actionsFor({ rule, at, outcome, action }: Result): readonly Action[] {
  if (outcome === 'fail') return action ? [action] : rule.actions;
  if (rule.failurePolicy === 'Ignore') return [];
  // A reference rule that would only have warned must not refuse by failing.
  if (rule.kind === 'ReferenceRule') return rule.actions.filter((it) => it === 'Deny');
  // Upstream denies for these two whatever the binding's actions are.
  return at === 'params' || (typeof at === 'object' && at.kind === 'annotation') ? ['Deny'] : rule.actions;
}
