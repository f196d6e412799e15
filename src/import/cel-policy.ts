import { z } from 'zod';
import { NAME_LABEL } from '../kube/names.js';
import { matchResourcesSchema } from '../rules/match.js';
import { covers, type ResourceRule } from '../rules/matching/resources.js';
import { ACTIONS } from '../rules/verdict.js';
import { WORKLOADS } from '../rules/workloads/kinds.js';
import { POD_CREATION } from '../rules/workloads/template-rule.js';
import type { Conversion, Draft } from './draft.js';
import {
  addConditions,
  annotationsSchema,
  any,
  Expressions,
  namedSchema,
  validationsSchema,
} from './expressions.js';
import { isSet, NO_CONTROLLER, refuse, refuseKeys, type Missing } from './refusal.js';

const toggle = z.strictObject({ enabled: z.boolean().optional() }).optional();
const patch = z.strictObject({ expression: z.string() }).optional();

const common = {
  matchConstraints: matchResourcesSchema,
  matchConditions: namedSchema,
  variables: namedSchema,
  auditAnnotations: annotationsSchema,
  failurePolicy: z.enum(['Fail', 'Ignore']).optional(),
  webhookConfiguration: z.strictObject({ timeoutSeconds: any }).optional(),
  evaluation: z
    .strictObject({
      mode: z.string().optional(),
      admission: toggle,
      background: toggle,
      mutateExisting: toggle,
      useServerSideApply: any,
      skipBackgroundRequests: any,
    })
    .optional(),
  autogen: z
    .strictObject({
      podControllers: z.strictObject({ controllers: z.array(z.string()).optional() }).optional(),
      validatingAdmissionPolicy: toggle,
      mutatingAdmissionPolicy: toggle,
    })
    .optional(),
};

const validating = z.strictObject({
  ...common,
  validations: validationsSchema,
  validationActions: z.array(z.enum(ACTIONS)).default([]),
});

const mutating = z.strictObject({
  ...common,
  mutations: z.array(
    z.strictObject({
      patchType: z.enum(['ApplyConfiguration', 'JSONPatch']),
      applyConfiguration: patch,
      jsonPatch: patch,
    }),
  ),
  reinvocationPolicy: z.string().default('Never'),
  targetMatchConstraints: any,
  targetMatchConditions: any,
});

const MISSING: Missing = {
  'evaluation.mutateExisting.enabled': ['mutateExisting', NO_CONTROLLER],
  targetMatchConstraints: ['mutateExisting', NO_CONTROLLER],
  targetMatchConditions: ['mutateExisting', NO_CONTROLLER],
  'evaluation.useServerSideApply': ['server-side apply', 'replace atomic fields with a JSONPatch'],
};

export const BACKGROUND_ONLY = 'Kyverno ran it only in the background; here it audits writes too';
export const ERRORS_COUNT =
  'its failurePolicy is Fail, since Kyverno counted an error in a validation even under Ignore; for outages, see registration.failurePolicy';

/** A patch's path, an ApplyConfiguration's type or an annotation, of what a stored Pod keeps. */
const FIXED_IN_PODS = /["']\/spec\b|\bObject\.spec\b|container\.apparmor\.security/;
const BLOCKS_UPDATES =
  "it also runs when a Pod is updated, and the API server refuses most changes to a Pod's spec and AppArmor annotations, so even labelling an older Pod may fail; take UPDATE out of its operations";

/** A ValidatingPolicy or a MutatingPolicy, or the namespaced form of either. */
export function convertCelPolicy(conversion: Conversion, mutates: boolean): void {
  const { name, namespace, notes } = conversion;
  const at = conversion.source.child(['spec']);
  refuseKeys(at, MISSING);
  const mode = at.child(['evaluation', 'mode']);
  if (mode.value && mode.value !== 'Kubernetes')
    refuse(mode, `the mode ${String(mode.value)}`, 'Scopegate evaluates only admission requests');
  const spec = mutates ? at.parse(mutating) : at.parse(validating);
  const admits = spec.evaluation?.admission?.enabled !== false;

  const expressions = new Expressions(at.child(['variables']), { namespace, notes });
  const conditions = expressions.conditions(at.child(['matchConditions']));
  const { matchPolicy, resourceRules, ...constraints } = spec.matchConstraints;
  const rules = resourceRules.map((rule): ResourceRule => ({
    ...rule,
    scope: namespace ? 'Namespaced' : rule.scope,
  }));
  const draft: Draft = {
    name,
    source: at,
    spec: {
      matchConstraints: {
        resourceRules: rules,
        ...Object.fromEntries(
          Object.entries(constraints).filter(
            ([, value]) => isSet(value) || JSON.stringify(value).includes('""'),
          ),
        ),
        matchPolicy: matchPolicy === 'Exact' ? matchPolicy : undefined,
      },
      matchConditions: [],
      variables: expressions.variables,
    },
    bindings: [
      {
        matchResources: namespace
          ? { namespaceSelector: { matchLabels: { [NAME_LABEL]: namespace } } }
          : undefined,
      },
    ],
  };
  const workloads = autogenOf(spec);

  if ('mutations' in spec) {
    if (!admits)
      refuse(at.child(['evaluation', 'admission']), 'a mutation that never runs at admission', NO_CONTROLLER);
    if (spec.auditAnnotations.length > 0)
      refuse(
        at.child(['auditAnnotations']),
        'audit annotations on a mutation',
        'move them to a validating policy',
      );
    for (const rule of rules) rule.operations = rule.operations.filter((it) => it !== 'DELETE');
    draft.spec.matchConstraints.resourceRules = rules.filter(({ operations }) => operations.length > 0);
    const { failurePolicy, reinvocationPolicy } = spec;
    Object.assign(draft.spec, {
      failurePolicy,
      reinvocationPolicy,
      mutations: expressions.mutations(at.child(['mutations'])),
    });
    const patches = spec.mutations.map((it) => (it.jsonPatch ?? it.applyConfiguration)?.expression ?? '');
    if (
      rules.some((it) => covers(it, { ...POD_CREATION, operation: 'UPDATE' })) &&
      patches.some((it) => FIXED_IN_PODS.test(it))
    )
      notes.add(BLOCKS_UPDATES);
    if (workloads.length > 0)
      notes.add(
        "it changes each Pod as that is made, and leaves the workloads' templates as they were written",
      );
  } else {
    if (spec.failurePolicy === 'Ignore' && conditions.length > 0)
      refuse(
        at.child(['failurePolicy']),
        'Ignore, which in Kyverno hides errors in match conditions but not in validations',
        'set Fail, import, and then choose one for both',
      );
    if (spec.failurePolicy === 'Ignore') notes.add(ERRORS_COUNT);
    if (!admits) notes.add(BACKGROUND_ONLY);
    const actions = spec.validationActions.filter((it, _, all) => it !== 'Warn' || !all.includes('Deny'));
    for (const binding of draft.bindings)
      binding.validationActions = !admits ? ['Audit'] : actions.length > 0 ? [...new Set(actions)] : ['Deny'];
    draft.spec.validations = expressions.validations(at.child(['validations']));
    draft.spec.auditAnnotations = expressions.annotations(at.child(['auditAnnotations']));
    conversion.workloads = workloads;
  }
  addConditions(draft, conditions);
  conversion.drafts.push(draft);
  conversion.rules.set('', [name]);
}

/** Kyverno makes rules for workloads only from a policy that names all Pods and nothing else. */
function autogenOf({ matchConstraints: match, autogen }: z.infer<z.ZodObject<typeof common>>): string[] {
  const [rule, ...others] = match.resourceRules;
  const names = [rule?.apiGroups, rule?.apiVersions, rule?.resources].join(' ');
  if (
    names !== ' v1 pods' ||
    isSet([others, rule?.resourceNames, match.objectSelector, match.excludeResourceRules])
  )
    return [];
  const chosen = autogen?.podControllers?.controllers;
  return WORKLOADS.filter(
    ({ apiVersion, plural }) => apiVersion !== 'v1' && (chosen?.includes(plural) ?? true),
  ).map(({ kind }) => kind);
}
