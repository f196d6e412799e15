import type { Program } from '../cel/index.js';
import type { Context } from './context.js';
import type { CodeRule } from './kinds/code-rule.js';
import type { Policy } from './kinds/policy.js';
import type { Match } from './match.js';
import type { Params } from './params/params.js';
import type { Verdict } from './result.js';

export type Phase = 'validate' | 'mutate';
export type Action = 'Deny' | 'Warn' | 'Audit';
export type FailurePolicy = 'Fail' | 'Ignore';
export const REINVOCATION_POLICIES = ['IfNeeded', 'Never'] as const;
export const REASONS = ['Unauthorized', 'Forbidden', 'Invalid', 'RequestEntityTooLarge'] as const;
export type Reason = (typeof REASONS)[number];

export type RuleKind =
  | 'ValidatingAdmissionPolicy'
  | 'MutatingAdmissionPolicy'
  | 'MutationRule'
  | 'ReferenceRule'
  | 'LicenseRule'
  | 'code'
  /** Passes every new Pod. It is there so that the API server sends them, for `tenants.holdPods`. */
  | 'hold';

/** A policy with one of its bindings, a scopegate.dev rule, or a rule in code. */
export interface Rule {
  readonly name: string;
  readonly binding?: string | undefined;
  readonly kind: RuleKind;
  /** What the user's program gave, for a rule in code. */
  readonly code?: CodeRule | undefined;
  /** The document, for a rule from the policy files. */
  readonly policy?: Policy | undefined;
  readonly phase: Phase;
  /** Of everything that it was made from. */
  readonly digest: string;
  readonly match: Match;
  /** Whether the Namespace's content must be at hand before it runs. */
  readonly readsNamespace: boolean;
  /** The rule runs once for each param. */
  readonly params?: Params | undefined;
  readonly conditions: readonly Condition[];
  readonly steps: readonly Step[];
  /** What a failed step leads to. */
  readonly actions: readonly Action[];
  readonly failurePolicy: FailurePolicy;
  /** A mutating rule with `reinvocationPolicy: Never`. */
  readonly once?: boolean | undefined;
  /**
   * Set on the form of a rule on Pods that judges workloads. Then `match` says only which workloads, and the
   * conditions, the steps and this rule's match apply to the Pod that the template would make.
   */
  readonly onPods?: Rule | undefined;
}

export interface Condition {
  readonly name: string;
  readonly program: Program;
}

/** One validation, audit annotation or mutation. */
export interface Step {
  readonly kind: 'validation' | 'annotation' | 'mutation';
  /** Where it stands in its rule, such as `validations[1]`. */
  readonly name: string;
  /** The expression, where that alone decides the outcome. */
  readonly program?: Program | undefined;
  /** What a mutation writes, unless it is in code. */
  readonly patches?: readonly Patch[] | undefined;
  /** May be run again from its start, if the context had to wait. Only users' code makes a promise. */
  run(context: Context): readonly Verdict[] | Promise<readonly Verdict[]>;
}

type Patch =
  | { readonly type: 'ApplyConfiguration' | 'JSONPatch'; readonly program: Program }
  /** Of a MutationRule. The program's input `item` is what the last `*` among the keys stands for. */
  | {
      readonly type: 'Path';
      readonly program: Program;
      readonly keys: readonly string[];
      readonly overwrite: boolean;
    };

/** Whether the rule must behave as it would inside the API server. */
export const isUpstream = (kind: RuleKind): boolean => kind.endsWith('AdmissionPolicy');
