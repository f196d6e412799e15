import { z } from 'zod';
import type { Kind } from '../../kube/resources.js';
import type { Manifest } from '../../manifests/files.js';
import { digestOf } from '../../runtime/json.js';
import { compileMatch, matchResourcesSchema, type Test } from '../match.js';
import { paramRefSchema, paramsFor } from '../params/params.js';
import type { Document, Rule, Step, Traits } from '../rule.js';
import type { Action } from '../verdict.js';
import type { CommonSpec } from '../expressions.js';

/** A document of any kind, compiled. Its kind supplies the steps; matching, bindings and params are shared. */
export interface Policy extends Document {
  kind: string;
  traits: Traits;
  name: string;
  spec: CommonSpec & {
    paramKind?: Kind | undefined;
    action?: Action;
    reinvocationPolicy?: string | undefined;
  };
  steps: Step[];
  unique?: Rule['unique'];
}

export const bindingSpec = z.strictObject({
  policyName: z.string().min(1),
  paramRef: paramRefSchema.optional(),
  matchResources: matchResourcesSchema.optional(),
});

export interface Binding {
  metadata: { name: string };
  spec: z.infer<typeof bindingSpec> & { validationActions?: Action[] };
}

/** The API server keeps these from native policies, though not all of them from webhooks. */
const NEVER_JUDGED = new Map([
  ['authentication.k8s.io', /^(?:selfsubjectreviews|tokenreviews)$/],
  ['authorization.k8s.io', /reviews$/],
  ['admissionregistration.k8s.io', /admissionpolic/],
]);

const JUDGED_NATIVELY: Test = {
  holds: ({ resource: { group, resource } }) => !NEVER_JUDGED.get(group)?.test(resource),
  otherwise: 'admission policies never see this resource',
};

const IS_WRITTEN: Test = {
  holds: ({ operation }) => operation !== 'DELETE',
  otherwise: 'a rule of this kind never runs on a DELETE',
};

/** The fields that the spelling check must keep quiet about, such as those of a newer Kubernetes. */
export const ignoredFields = ({ source }: Document): string[] =>
  String(source.child(['metadata', 'annotations', 'scopegate.dev/ignore-fields']).value ?? '').split(
    /[\s,]+/,
  );

/** The rule that a policy makes: with each of its bindings, or alone for the scopegate.dev kinds. */
export function bind(
  policy: Policy,
  binding?: Binding,
  manifests: readonly Manifest[] = [],
  liveParams = false,
): Rule {
  const { kind, traits, name, spec, expressions, steps } = policy;
  const { paramRef, matchResources, validationActions } = binding?.spec ?? {};
  const liveReads = liveParams ? expressions.paramReads : undefined;
  const params = spec.paramKind && paramRef && paramsFor(spec.paramKind, paramRef, manifests, liveReads);
  const match = compileMatch(spec.matchConstraints, matchResources, [
    traits.upstream ? JUDGED_NATIVELY : IS_WRITTEN,
  ]);
  return {
    name,
    binding: binding?.metadata.name,
    kind,
    traits,
    document: policy,
    phase: steps[0]?.kind === 'mutation' ? 'mutate' : 'validate',
    digest: digestOf([
      kind,
      name,
      spec,
      binding?.metadata.name,
      binding?.spec,
      params?.inFiles,
      ignoredFields(policy),
    ]),
    match,
    readsNamespace: match.namespaceSelector.length > 0 || expressions.readsNamespace,
    params,
    conditions: expressions.conditions,
    steps,
    actions: validationActions ?? [spec.action ?? 'Deny'],
    failurePolicy: spec.failurePolicy,
    unique: policy.unique,
    once: spec.reinvocationPolicy === 'Never',
  };
}
