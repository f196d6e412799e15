import type { Kind } from '../kube/resources.js';
import type { Requirement } from '../kube/selector.js';
import type { License } from '../license/license.js';
import type { KubeObject } from '../runtime/object.js';
import type { ScopedReader } from '../scope/reader.js';
import type { AdmissionRequest } from './request.js';
import type { ResourceRule } from './resources.js';

export type Phase = 'validate' | 'mutate';
export type Action = 'Deny' | 'Warn' | 'Audit';
export type FailurePolicy = 'Fail' | 'Ignore';
export const REASONS = ['Unauthorized', 'Forbidden', 'Invalid', 'RequestEntityTooLarge'] as const;
export type Reason = (typeof REASONS)[number];

export interface Finding {
  rule: string;
  action: Action;
  message: string;
  reason?: Reason | undefined;
  /** The namespace that a refused reference points into. */
  target?: string;
}

export interface Outcome {
  findings?: Finding[];
  /** For the API server's audit log. */
  annotations?: [key: string, value: string][];
  /** From a mutating rule: the object as it should be. The request's own is never edited. */
  object?: Partial<KubeObject>;
}

export interface RuleInput {
  request: AdmissionRequest;
  /** Present for a rule that `readsNamespace`, unless the object is cluster-scoped. */
  namespaceObject: KubeObject | undefined;
  reader: ScopedReader;
  license: License;
  readonly timeLeftMs: number;
  /** Aborts when the rule's time is up. */
  readonly signal: AbortSignal;
}

/** Every kind of policy, and every rule written in code, comes down to this. */
export interface Rule {
  readonly name: string;
  readonly phase: Phase;
  /** What the API server must send. */
  readonly resources: readonly ResourceRule[];
  /** Settles the request when `evaluate` throws or overruns. */
  readonly failurePolicy: FailurePolicy;
  readonly readsNamespace: boolean;
  /** Narrows the rule to some of the managed namespaces. `evaluate` applies it; this is for showing. */
  readonly namespaceSelector?: readonly Requirement[];
  /** What the old or the new object's labels must meet. `applies` checks it; this is for the index. */
  readonly objectSelector?: readonly Requirement[];
  /** Whether it follows references into other namespaces. */
  readonly followsReferences?: boolean;
  /** The kind that `resources` was derived from, if it was. */
  readonly kind?: Kind;
  /** Whatever the request alone can rule out, so that it costs no read. */
  applies(request: AdmissionRequest): boolean;
  evaluate(input: RuleInput): Outcome | undefined | Promise<Outcome | undefined>;
}
