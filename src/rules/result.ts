import { LicenseUnknownError } from '../license/license.js';
import { AccessUnknownError } from '../runtime/access.js';
import { TimeoutError } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { ScopeUnknownError } from '../scope/scope.js';
import type { RuleException } from './existing/exception.js';
import type { AdmissionRequest } from './request.js';
import type { Action, Reason, Rule, Step } from './rule.js';

export type Annotation = [key: string, value: string];

/** What a step found. */
export interface Verdict {
  outcome: 'pass' | 'fail' | 'error' | 'skip';
  /** Why, unless it passed. */
  message?: string | undefined;
  reason?: Reason | undefined;
  /** From a rule that chooses for itself, in place of its `actions`. */
  action?: Action | undefined;
  /** From a rule in code that reports under another name than its own. */
  alias?: string | undefined;
  /** The namespace that a refused reference points into. */
  target?: string | undefined;
  error?: unknown;
  /** What a rule in code looked at, besides the object. An expression says so beforehand. */
  consulted?: 'writer' | 'licence' | undefined;
  /** For the API server's audit log. */
  annotations?: readonly Annotation[] | undefined;
  /** From a mutation: the object as it should be. The request's own is never edited. */
  object?: Partial<KubeObject> | undefined;
}

/** The record of one rule, param and step. The response, traces, logs, metrics and reports are views of these. */
export interface Result extends Verdict {
  rule: Rule;
  param?: KubeObject | undefined;
  /** How far the rule got. */
  at: Step | 'match' | 'params' | 'conditions';
  /** It is about the Pod that a workload's template would make. */
  pod?: boolean | undefined;
  /** The write that was judged, where the request only stands for it. */
  write?: AdmissionRequest | undefined;
  /** Of a violation, where the snapshot tolerates or has exceptions. */
  standing?: Standing | undefined;
}

export type Standing =
  | { is: 'tolerated' }
  /** It is `ending` in its last week. */
  | { is: 'excepted'; exception: RuleException; ending: boolean }
  /** With `why` it is not tolerated, if it nearly was, and the exception that used to cover it. */
  | { is: 'refused'; why?: string | undefined; lapsed?: RuleException | undefined };

export const isViolation = ({ outcome }: Verdict): boolean => outcome === 'fail' || outcome === 'error';

export const PASSED: readonly Verdict[] = [{ outcome: 'pass' }];

export const errored = (error: unknown): Verdict => ({ outcome: 'error', message: messageOf(error), error });

export const skipped = (rule: Rule, message: string): Result => ({
  rule,
  at: 'match',
  outcome: 'skip',
  message,
});

export const errorsIn = (results: readonly Result[]): Result[] =>
  results.filter(({ outcome }) => outcome === 'error');

/** A kind that cannot be read is never taken for one that has no such object. */
export class ParamsUnknownError extends Error {
  override name = 'ParamsUnknownError';
}

const UNDECIDED = [
  AccessUnknownError,
  LicenseUnknownError,
  ParamsUnknownError,
  ScopeUnknownError,
  TimeoutError,
];

/** An error that says nothing about the object. */
export const isUndecided = ({ error }: Result): boolean => UNDECIDED.some((type) => error instanceof type);
