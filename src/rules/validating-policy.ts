import { z } from 'zod';
import type { Activation, Program } from '../cel/index.js';
import type { Kind } from '../kube/resources.js';
import type { Manifest } from '../manifests/files.js';
import type { Source } from '../manifests/source.js';
import { messageOf } from '../runtime/errors.js';
import { activate, commonSpec, documentSchema, evaluate, expression, Expressions } from './expressions.js';
import { compileMatch, matchResourcesSchema } from './match.js';
import { paramRefSchema, paramsLookup } from './params.js';
import type { AdmissionRequest } from './request.js';
import { REASONS, type Action, type Outcome, type Reason, type Rule, type RuleInput } from './rule.js';

const MAX_MESSAGE_BYTES = 5 << 10;
const MAX_ANNOTATION_LENGTH = 10 << 10;

const policySchema = documentSchema(
  commonSpec
    .extend({
      paramKind: z.strictObject({ apiVersion: z.string().min(1), kind: z.string().min(1) }).optional(),
      validations: z
        .array(
          z.strictObject({
            expression,
            message: z.string().optional(),
            messageExpression: z.string().optional(),
            reason: z.enum(REASONS).optional(),
          }),
        )
        .default([]),
      auditAnnotations: z
        .array(
          z.strictObject({
            key: z.string().regex(/^[\w.-]{1,63}$/, 'must be at most 63 of A-Z a-z 0-9 . _ -'),
            valueExpression: expression,
          }),
        )
        .default([]),
    })
    .refine(
      (spec) => spec.validations.length + spec.auditAnnotations.length > 0,
      'needs validations or auditAnnotations',
    ),
);

const bindingSchema = documentSchema(
  z.strictObject({
    policyName: z.string().min(1),
    paramRef: paramRefSchema.optional(),
    matchResources: matchResourcesSchema.optional(),
    validationActions: z
      .array(z.enum(['Deny', 'Warn', 'Audit']))
      .min(1)
      .refine(
        (actions) => !(actions.includes('Deny') && actions.includes('Warn')),
        'Deny and Warn exclude each other',
      ),
  }),
);

export type Binding = z.infer<typeof bindingSchema>['spec'];

export const parseBinding = (source: Source): Binding => source.parse(bindingSchema).spec;

/** The API server keeps these from native policies, though not all of them from webhooks. */
const NEVER_JUDGED: Record<string, RegExp> = {
  'authentication.k8s.io': /^(?:selfsubjectreviews|tokenreviews)$/,
  'authorization.k8s.io': /reviews$/,
  'admissionregistration.k8s.io': /admissionpolic/,
};

const neverJudged = ({ resource: { group, resource } }: AdmissionRequest): boolean =>
  group !== '' && Object.hasOwn(NEVER_JUDGED, group) && NEVER_JUDGED[group]?.test(resource) === true;

interface Validation {
  test: Program;
  message: string;
  messageProgram: Program | undefined;
  reason: Reason | undefined;
}

/** A ValidatingAdmissionPolicy, with its upstream meaning. Each of its bindings makes one rule. */
export class ValidatingPolicy {
  readonly name: string;
  readonly paramKind: Kind | undefined;
  private readonly spec: z.infer<typeof policySchema>['spec'];
  private readonly expressions: Expressions;
  private readonly validations: Validation[];
  private readonly annotations: { key: string; value: Program }[];

  constructor(readonly source: Source) {
    const { metadata, spec } = source.parse(policySchema);
    this.name = metadata.name;
    this.spec = spec;
    this.paramKind = spec.paramKind;
    const expressions = (this.expressions = new Expressions(source, spec, {
      native: true,
      hasParams: spec.paramKind !== undefined,
    }));
    this.validations = spec.validations.map((validation, index) => ({
      test: expressions.compile(['validations', index, 'expression'], 'bool'),
      message: validation.message?.trim() || `failed expression: ${validation.expression.trim()}`,
      messageProgram: validation.messageExpression
        ? expressions.compile(['validations', index, 'messageExpression'], 'string')
        : undefined,
      reason: validation.reason,
    }));
    this.annotations = spec.auditAnnotations.map(({ key }, index) => ({
      key: `${this.name}.${key}`,
      value: expressions.compile(['auditAnnotations', index, 'valueExpression'], 'string|null'),
    }));
  }

  bind(binding: Binding, manifests: readonly Manifest[]): Rule {
    const { paramKind, spec } = this;
    const { paramRef, validationActions } = binding;
    const match = compileMatch(spec.matchConstraints, binding.matchResources);
    const params = paramKind && paramRef && paramsLookup(paramKind, paramRef, manifests);
    return {
      name: this.name,
      phase: 'validate',
      resources: spec.matchConstraints.resourceRules,
      failurePolicy: spec.failurePolicy,
      namespaceSelector: match.namespaceSelector,
      objectSelector: match.objectSelector,
      readsNamespace: match.namespaceSelector.length > 0 || this.expressions.readsNamespace,
      applies: (request) => match.request(request) && !neverJudged(request),
      evaluate: (input) => {
        if (!match.namespace(input.request, input.namespaceObject)) return undefined;
        const outcome: Outcome = {};
        if (!params) this.judge(input, null, validationActions, outcome);
        else for (const param of params(input.request)) this.judge(input, param, validationActions, outcome);
        return outcome;
      },
    };
  }

  private judge(input: RuleInput, params: unknown, actions: Action[], outcome: Outcome): void {
    const report = (taken: Action[], message: string, reason?: Reason): void => {
      for (const action of taken)
        (outcome.findings ??= []).push({ rule: this.name, action, message, reason });
    };
    const fail = (taken: Action[], error: unknown): void => {
      if (this.spec.failurePolicy === 'Fail') report(taken, messageOf(error));
    };

    try {
      // Upstream evaluates match conditions before it looks the namespace up.
      const { expressions } = this;
      const early = { request: input.request, namespaceObject: undefined };
      if (expressions.hasConditions && !expressions.conditionsHold(activate(early, params))) return;
    } catch (error) {
      return fail(actions, error);
    }

    const activation = activate(input, params);
    const earlier = outcome.findings?.length ?? 0;
    for (const validation of this.validations) {
      try {
        if (evaluate(activation, validation.test) !== true)
          report(actions, messageFor(validation, activation), validation.reason);
      } catch (error) {
        if (!activation.exhausted) {
          fail(actions, error);
          continue;
        }
        // Upstream forgets what it had found, and leaves the whole policy to its failure policy.
        outcome.findings?.splice(earlier);
        return fail(
          actions,
          'validation failed due to running out of cost budget, no further validation rules will be run',
        );
      }
    }
    if (this.annotations.length > 0) this.annotate(activate(input, params), outcome);
  }

  private annotate(activation: Activation, outcome: Outcome): void {
    for (const { key, value } of this.annotations) {
      try {
        const text = evaluate(activation, value);
        if (typeof text !== 'string' || !text.trim()) continue;
        (outcome.annotations ??= []).push([key, text.trim().slice(0, MAX_ANNOTATION_LENGTH)]);
      } catch (error) {
        // Upstream denies here whatever the binding's actions are.
        if (this.spec.failurePolicy === 'Fail')
          (outcome.findings ??= []).push({ rule: this.name, action: 'Deny', message: messageOf(error) });
      }
    }
  }
}

function messageFor({ message, messageProgram }: Validation, activation: Activation): string {
  try {
    const value = messageProgram && activation.evaluate(messageProgram);
    const text = typeof value === 'string' ? value.trim() : '';
    return text && !text.includes('\n') && Buffer.byteLength(text) <= MAX_MESSAGE_BYTES ? text : message;
  } catch {
    return message;
  }
}
