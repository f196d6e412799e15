import { pathText, type Path } from '../runtime/field-errors.js';
import type { Result, Standing } from './result.js';
import type { Action, Annotation, Reason } from './verdict.js';

/** Something that the client, or the audit log, is told. */
export interface Finding {
  rule: string;
  action: Action;
  message: string;
  /** Where the offences are in the object as it was sent, such as `spec.containers[1].image`. At most 100. */
  fields?: string[] | undefined;
  reason?: Reason | undefined;
  /** The namespace that a refused reference points into. */
  target?: string | undefined;
  /** Given where violations are tolerated or there are exceptions. A rule that only warns can only be excepted. */
  standing?: Standing['is'] | undefined;
  /** The RuleException that covers it, and when that lapses. */
  exception?: string | undefined;
  until?: string | undefined;
}

export interface Enforcement {
  allowed: boolean;
  findings: Finding[];
  annotations: Annotation[];
}

/** Turns results into a verdict. Nothing else knows what actions, failure policies and standings lead to. */
export function enforce(results: readonly Result[]): Enforcement {
  const enforcement: Enforcement = { allowed: true, findings: [], annotations: [] };
  for (const result of results) {
    if (result.annotations) enforcement.annotations.push(...result.annotations);
    if (result.outcome === 'pass' || result.outcome === 'skip') continue;
    const { rule, alias = rule.name, message = '', reason, target, standing } = result;
    const remarks = remarksOn(result);
    const text = remarks.length > 0 ? `${message} (${remarks.join('; ')})` : message;
    const fields = fieldsOf(result);
    for (const action of softened(actionsFor(result), standing)) {
      if (action === 'Deny') enforcement.allowed = false;
      const last = enforcement.findings.at(-1);
      // Code that says the same of many fields makes one finding.
      if (fields && last?.fields && last.rule === alias && last.action === action && last.message === text) {
        last.fields = [...new Set([...last.fields, ...fields])].slice(0, MAX_FIELDS);
        continue;
      }
      enforcement.findings.push({
        rule: alias,
        action,
        message: text,
        ...(fields && { fields }),
        reason,
        target,
        ...describeStanding(standing),
      });
    }
  }
  return enforcement;
}

const MAX_FIELDS = 100;
const MAX_FIELD_LENGTH = 400;
export const SHOWN_FIELDS = 5;

/** A key of a custom resource can be of any length. */
export const fieldText = (field: Path): string =>
  pathText(field.map((key) => (typeof key === 'string' ? key.slice(0, MAX_FIELD_LENGTH) : key))).slice(
    0,
    MAX_FIELD_LENGTH,
  );

function fieldsOf({ offences = [], locate = (field) => field }: Result): string[] | undefined {
  const named = offences.filter((it) => it.named).slice(0, MAX_FIELDS);
  const fields = new Set(named.map(({ field }) => fieldText(locate(field))).filter(Boolean));
  return fields.size > 0 ? [...fields] : undefined;
}

/** The author's message, and then the first few fields. */
export function messageWithFields({ message, fields = [] }: Pick<Finding, 'message' | 'fields'>): string {
  if (fields.length === 0) return message;
  const more = fields.length > SHOWN_FIELDS ? ' and more' : '';
  return `${message} [at ${fields.slice(0, SHOWN_FIELDS).join(', ')}${more}]`;
}

function softened(actions: readonly Action[], standing: Standing | undefined): readonly Action[] {
  if (standing?.is === 'tolerated') return actions.map((action) => (action === 'Deny' ? 'Warn' : action));
  if (standing?.is === 'excepted') return standing.ending ? ['Warn', 'Audit'] : ['Audit'];
  return actions;
}

const timeOf = (ms: number): string => new Date(ms).toISOString().replace('.000', '');

export function describeStanding(
  standing: Standing | undefined,
): Pick<Finding, 'standing' | 'exception' | 'until'> {
  if (standing?.is !== 'excepted') return standing ? { standing: standing.is } : {};
  return {
    standing: standing.is,
    exception: standing.exception.name,
    until: timeOf(standing.exception.expires),
  };
}

function remarksOn({ pod, pending, standing }: Result): string[] {
  const remarks = pod ? ['in the Pod template'] : [];
  if (pending) remarks.push('its Pods fail unless they are given this');
  if (standing?.is === 'tolerated') remarks.push('tolerated as an existing violation');
  if (standing?.is === 'excepted') {
    const { name, expires } = standing.exception;
    remarks.push(`excepted by "${name}", which expires at ${timeOf(expires)}`);
  }
  if (standing?.is === 'refused') {
    const { why, lapsed } = standing;
    if (why) remarks.push(`not tolerated, since ${why}`);
    if (lapsed) remarks.push(`the exception "${lapsed.name}" expired at ${timeOf(lapsed.expires)}`);
  }
  return remarks;
}

export function actionsFor({ rule, at, outcome, action }: Result): readonly Action[] {
  if (outcome === 'pass' || outcome === 'skip') return [];
  if (outcome === 'fail') return action ? [action] : rule.actions;
  if (rule.failurePolicy === 'Ignore') return [];
  if (!rule.traits.reportsErrors) return rule.actions.filter((it) => it === 'Deny');
  // Upstream denies for these two whatever the binding's actions are.
  return at === 'params' || (typeof at === 'object' && at.kind === 'annotation') ? ['Deny'] : rule.actions;
}
