import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Source } from '../manifests/source.js';
import { problemsIn } from '../rules/loading/link.js';
import { paramKindSchema, paramRefSchema } from '../rules/params/params.js';
import type { Operation } from '../rules/request.js';
import { WORKLOADS } from '../rules/workloads/kinds.js';
import { InputError } from '../runtime/errors.js';
import { actionSchema, overridesSchema, variantsOf } from './actions.js';
import { BACKGROUND_ONLY, ERRORS_COUNT } from './cel-policy.js';
import { conditionsTest } from './conditions.js';
import { slug, unique, type Body, type Conversion, type Draft } from './draft.js';
import {
  addConditions,
  annotationsSchema,
  any,
  Expressions,
  namedSchema,
  validationsSchema,
} from './expressions.js';
import { objectOf, type Typed } from './fields.js';
import { isNamespaced } from './filters.js';
import { not, print, type Formula } from './formula.js';
import { Match } from './match.js';
import { patternTest } from './pattern.js';
import { podSecurity } from './pod-security.js';
import {
  IN_CEL,
  isSet,
  itemsOf,
  NO_CONTROLLER,
  NO_SIGNATURES,
  refuse,
  refuseKeys,
  USE_TEMPLATES,
  type Missing,
} from './refusal.js';
import { messageFrom } from './variables.js';

const ignored = (keys: string): Record<string, typeof any> =>
  Object.fromEntries(keys.split(' ').map((key) => [key, any]));
const failurePolicy = z.enum(['Fail', 'Ignore']).optional();

const specSchema = z.strictObject({
  ...ignored(
    'background schemaValidation webhookTimeoutSeconds generateExisting generateExistingOnPolicyUpdate mutateExistingOnPolicyUpdate useServerSideApply',
  ),
  rules: z.array(z.unknown()).min(1),
  applyRules: z.enum(['All', 'One']).optional(),
  failurePolicy,
  validationFailureAction: actionSchema,
  validationFailureActionOverrides: overridesSchema,
  admission: z.boolean().default(true),
  emitWarning: z.boolean().default(false),
  webhookConfiguration: z
    .strictObject({ failurePolicy, timeoutSeconds: any, matchConditions: namedSchema })
    .optional(),
});

const MISSING: Missing = {
  verifyImages: ['image verification', NO_SIGNATURES],
  generate: ['generate', USE_TEMPLATES],
  'mutate.targets': ['mutateExisting', NO_CONTROLLER],
  mutate: ["a ClusterPolicy's mutation", 'write a MutationRule or a MutatingAdmissionPolicy'],
  context: ['JMESPath variables and lookups', 'use variables, params or resource.Get in CEL'],
  'validate.foreach': ['a loop over JMESPath', `${IN_CEL}, with all()`],
  'validate.manifests': ['manifest verification', NO_SIGNATURES],
  'validate.assert': ['an assertion tree, which is JMESPath', IN_CEL],
};

const ruleSchema = z.strictObject({
  ...ignored(
    'match exclude preconditions skipBackgroundRequests reportProperties imageExtractors verifyImages generate mutate context',
  ),
  name: z.string(),
  celPreconditions: namedSchema,
  validate: z.strictObject({
    ...ignored('foreach manifests assert'),
    message: z.string().optional(),
    failureAction: actionSchema,
    failureActionOverrides: overridesSchema,
    allowExistingViolations: z.boolean().default(true),
    pattern: any,
    anyPattern: z.array(z.unknown()).min(1).optional(),
    deny: z.strictObject({ conditions: any }).optional(),
    podSecurity: any,
    cel: z
      .strictObject({
        expressions: validationsSchema,
        variables: namedSchema,
        auditAnnotations: annotationsSchema,
        paramKind: paramKindSchema.optional(),
        paramRef: paramRefSchema.optional(),
        generate: any,
      })
      .optional(),
  }),
});

/** A ClusterPolicy or a Policy. Each rule becomes a policy, since each has a match of its own. */
export function convertClusterPolicy(conversion: Conversion): void {
  const at = conversion.source.child(['spec']);
  const spec = at.parse(specSchema);
  // Some exports hold the rules that autogen made, beside those that it made them from.
  const names = itemsOf(at.child(['rules'])).map((it) => String(it.child(['name']).value));
  const rules = itemsOf(at.child(['rules'])).filter(
    (_, index) =>
      !names.some((name) => names[index] === `autogen-${name}` || names[index] === `autogen-cronjob-${name}`),
  );
  if (spec.applyRules === 'One' && rules.length > 1)
    refuse(at, 'applyRules: One', 'give the rules matches that exclude each other', ['applyRules']);

  const matches: Match[] = [];
  const problems = problemsIn(rules, (rule) => {
    refuseKeys(rule, MISSING);
    const own = `${conversion.name}.${slug(String(rule.child(['name']).value))}`;
    const name = rules.length > 1 ? unique(own, [...conversion.rules.values()].flat()) : conversion.name;
    matches.push(convertRule(conversion, spec, rule, name));
  });
  if (problems.length > 0) throw new InputError(problems.join('\n'));

  const chosen = conversion.source.child([
    'metadata',
    'annotations',
    'pod-policies.kyverno.io/autogen-controllers',
  ]).value;
  const isOnPods = matches.some(({ targets }) =>
    targets.some(({ kind, subresource }) => kind === 'Pod' && !subresource),
  );
  if (isOnPods && matches.every((it) => it.allowsAutogen))
    conversion.workloads = WORKLOADS.map(({ kind }) => kind).filter(
      (kind) => !chosen || chosen === 'all' || String(chosen).split(',').includes(kind),
    );
}

function convertRule(
  conversion: Conversion,
  spec: z.infer<typeof specSchema>,
  at: Source,
  name: string,
): Match {
  const { notes, namespace } = conversion;
  const { name: rule, validate, celPreconditions } = at.parse(ruleSchema);
  const body = at.child(['validate']);
  const match = new Match(at, conversion);
  const schemas = match.targets.map(({ schema }) => schema);
  const expressions = new Expressions(body.child(['cel', 'variables']));
  const policy = spec.webhookConfiguration?.failurePolicy ?? spec.failurePolicy;
  if (celPreconditions.length > 0 && !validate.cel)
    notes.add(
      `the celPreconditions of ${JSON.stringify(rule)} are left out, since Kyverno reads them only beside validate.cel`,
    );
  const conditions = [
    ...expressions.conditions(conversion.source.child(['spec', 'webhookConfiguration', 'matchConditions'])),
    ...(validate.cel ? expressions.conditions(at.child(['celPreconditions'])) : []),
  ];
  const inCel: Body | undefined = validate.cel && {
    paramKind: validate.cel.paramKind,
    matchConditions: [],
    variables: expressions.variables,
    validations: expressions.validations(body.child(['cel', 'expressions']), validate.message),
    auditAnnotations: expressions.annotations(body.child(['cel', 'auditAnnotations'])),
  };

  const knowsDeletes =
    match.namesOperations ||
    !expressions.reads.has('object') ||
    expressions.reads.has('oldObject') ||
    /request\.operation|object *[!=]= *null/.test(JSON.stringify([inCel, conditions]));
  const variants = variantsOf(
    {
      action: !spec.admission ? 'Audit' : (validate.failureAction ?? spec.validationFailureAction),
      overrides: !spec.admission
        ? []
        : [
            ...validate.failureActionOverrides,
            ...(validate.failureAction ? [] : spec.validationFailureActionOverrides),
          ],
      audit: spec.emitWarning ? ['Warn', 'Audit'] : ['Audit'],
    },
    isNamespaced(match),
  );
  const bindings = variants.flatMap((it) => it.bindings);
  if (!spec.admission) notes.add(BACKGROUND_ONLY);
  if (inCel && policy === 'Ignore') notes.add(ERRORS_COUNT);
  if (
    !inCel &&
    validate.allowExistingViolations &&
    bindings.some((it) => it.validationActions?.includes('Deny'))
  )
    conversion.tolerates = true;

  // On a DELETE, Kyverno's request.object is the old one.
  const objectIn = (operations: readonly Operation[]): Typed =>
    objectOf(operations.join() === 'DELETE' ? 'oldObject' : 'object', schemas);
  /** With no test of the operation, if it comes to the same for all of them. */
  const test = (written: Source, operations: Operation[]): Formula => {
    const each = operations.map((it) => conditionsTest(written, objectIn(operations), it));
    return each.every((it) => isDeepStrictEqual(it, each[0]))
      ? (each[0] ?? false)
      : conditionsTest(written, objectIn(operations));
  };
  const [preconditions, denies] = [at.child(['preconditions']), body.child(['deny', 'conditions'])];
  const operations = match.operations.filter(
    (it) => test(preconditions, [it]) !== false && test(denies, [it]) !== false,
  );
  const writes = operations.filter((it) => it !== 'DELETE');
  const deletes = writes.length < operations.length;
  if (deletes && inCel && !knowsDeletes)
    notes.add(
      'a rule in CEL that names no operations is not run on a DELETE, where it has no object to read',
    );
  // A DELETE gets a policy of its own, since one that reads oldObject can neither judge a template nor be tolerated.
  const together = inCel && knowsDeletes && !isSet(preconditions.value);
  const parts = [
    together ? operations : writes,
    deletes && !together && (validate.deny || (inCel && knowsDeletes)) ? (['DELETE'] as Operation[]) : [],
  ].filter((it) => it.length > 0);
  if (parts.length === 0) refuse(at, 'a rule that can match no request', 'remove it');

  const bodiesFor = (own: Operation[], isEverywhere: boolean): Body[] => {
    if (inCel) return [inCel];
    const action = isEverywhere ? bindings[0]?.validationActions?.[0] : undefined;
    if (validate.podSecurity)
      return podSecurity(body.child(['podSecurity']), conversion, {
        rule,
        name,
        match,
        action,
        suffixes: variants.map((it) => it.suffix),
      });
    const patterns = validate.pattern ? [body.child(['pattern'])] : itemsOf(body.child(['anyPattern']));
    if (!validate.deny && patterns.length === 0)
      throw at.error(['validate'], 'needs one of cel, pattern, anyPattern, deny and podSecurity');
    const expression = print(
      validate.deny ? not(test(denies, own)) : patternTest(patterns, objectIn(own), notes),
    );
    const message = messageFrom(
      body.child(['message']),
      `rule ${rule.replace(/\s+/g, ' ')} failed`,
      objectIn(own),
    );
    return [
      {
        failurePolicy: policy === 'Ignore' ? policy : undefined,
        matchConditions: [],
        variables: [],
        validations: [{ expression, ...message }],
      },
    ];
  };

  for (const [index, own] of parts.entries()) {
    const { constraints, rest } = match.compile(own, namespace);
    const required = test(preconditions, own);
    const isNarrowed =
      rest !== true ||
      required !== true ||
      conditions.length > 0 ||
      constraints.namespaceSelector ||
      constraints.objectSelector;
    for (const { suffix, ...checks } of bodiesFor(
      own,
      !isNarrowed && bindings.length === 1 && own.length === 2,
    )) {
      for (const variant of variants) {
        const draft: Draft = {
          name: [name, index > 0 && 'delete', suffix, variant.suffix].filter(Boolean).join('.'),
          rule,
          source: at,
          allowsExisting: validate.allowExistingViolations && (inCel ? undefined : true),
          spec: structuredClone({ ...checks, matchConstraints: constraints }),
          bindings: variant.bindings.map((it) => ({ ...it, paramRef: validate.cel?.paramRef })),
        };
        addConditions(draft, [
          ...conditionsOf({ match: rest, preconditions: required, namespaces: variant.condition }),
          // Like Kubernetes, Kyverno shows no Namespace to the conditions that the user wrote.
          ...conditions.map((it) => ({ name: it.name, expression: it.expression })),
        ]);
        conversion.drafts.push(draft);
        conversion.rules.set(rule, [...(conversion.rules.get(rule) ?? []), draft.name]);
      }
    }
  }
  return match;
}

function conditionsOf(tests: Record<string, Formula>): Parameters<typeof addConditions>[1] {
  return Object.entries(tests).flatMap(([name, test]) => {
    const expression = print(test);
    const reads = new Set(/(?<![\w'])namespaceObject\./.test(expression) ? ['namespaceObject'] : []);
    return test === true ? [] : { name, expression, reads };
  });
}
