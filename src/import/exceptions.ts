import { z } from 'zod';
import { isDnsLabel } from '../kube/names.js';
import type { Source } from '../manifests/source.js';
import { conditionsTest } from './conditions.js';
import { isOnPods, resourceRulesOf, slug, unique, type Conversion, type Named } from './draft.js';
import { any, Expressions, namedSchema } from './expressions.js';
import { objectOf } from './fields.js';
import { blockAt, blockTest } from './filters.js';
import { and, compare, not, or, print, quote, type Formula } from './formula.js';
import { OPERATIONS } from './match.js';
import { exclusionsAt } from './pod-security.js';
import { isSet, NEEDS_DAYS, refuse, refuseKeys } from './refusal.js';
import { isMatch } from './wildcards.js';

const BY_CONDITION = 'add a match condition to the imported policy';
const IN_POLICY = 'write the values into the imported policy';

const celSchema = z.strictObject({
  policyRefs: z.array(z.strictObject({ name: z.string(), kind: z.string() })).min(1),
  matchConditions: namedSchema,
  expiresAt: z.iso.datetime({ offset: true }).optional(),
  images: any,
  allowedValues: any,
  reportResult: any,
  properties: any,
  evaluationMode: any,
});

const classicSchema = z.strictObject({
  exceptions: z
    .array(z.strictObject({ policyName: z.string(), ruleNames: z.array(z.string()).min(1) }))
    .min(1),
  match: z.looseObject({}),
  exclude: any,
  conditions: any,
  podSecurity: any,
  background: any,
});

/** The policy that was imported under Kyverno's name for it, such as `shop/labels`, if it is of one of these kinds. */
export type Find = (name: string, kinds: readonly string[]) => Conversion | undefined;

/** A PolicyException of either group. Its own namespace does not limit what it covers. */
export function convertException(conversion: Conversion, find: Find): void {
  const isClassic = String(conversion.source.child(['apiVersion']).value).startsWith('kyverno.io/');
  (isClassic ? toClusterPolicies : toCelPolicies)(conversion, find, conversion.source.child(['spec']));
}

function policyAt(
  { kinds, notes }: Conversion,
  find: Find,
  reference: Source,
  wanted: string,
  of: string[],
): Conversion {
  const policy =
    find(wanted, of) ??
    refuse(
      reference,
      `an exception to ${JSON.stringify(wanted)}, which was not imported`,
      'import them together',
    );
  if (policy.drafts.some(({ spec }) => spec.mutations))
    refuse(reference, 'an exception to a mutation', BY_CONDITION);
  const wide = resourceRulesOf(policy.drafts).filter((rule) => kinds.reachesCluster(rule));
  if (wide.some(({ resources }) => !resources.some((it) => it.startsWith('*'))))
    refuse(reference, 'an exception for objects that are in no namespace', BY_CONDITION);
  if (wide.length > 0)
    notes.add(`it covers only objects in a namespace, though ${policy.name} checks others too`);
  return policy;
}

function add({ source, name, exceptions, expires: usual }: Conversion, spec: object, written?: string): void {
  const ttl = String(source.child(['metadata', 'labels', 'cleanup.kyverno.io/ttl']).value).replace(
    /^(\d{4}-\d\d-\d\d)(?:T(\d\d)(\d\d)(\d\d)Z)?$|.*/s,
    (_, day, h = '00', m = '00', s = '00') => (day ? `${day}T${h}:${m}:${s}Z` : ''),
  );
  const expires = written ?? (ttl || usual) ?? refuse(source, 'an exception that has no date', NEEDS_DAYS);
  const reason = `the Kyverno PolicyException ${name}`;
  exceptions.push({ name: unique(name, exceptions), spec: { ...spec, expires, reason } });
}

function toCelPolicies(conversion: Conversion, find: Find, at: Source): void {
  refuseKeys(at, {
    images: ['values for a policy to read', IN_POLICY],
    allowedValues: ['values for a policy to read', IN_POLICY],
  });
  const { policyRefs, expiresAt } = at.parse(celSchema);
  const policies = policyRefs.map(({ name: wanted, kind }, index) =>
    policyAt(conversion, find, at.child(['policyRefs', index]), wanted, [kind]),
  );
  const conditions = new Expressions(at.child(['variables']), {
    namespace: undefined,
    notes: conversion.notes,
  }).conditions(at.child(['matchConditions']));
  if (conditions.some(({ reads }) => reads.has('namespaceObject')))
    refuse(at, 'a condition that reads the Namespace', 'write a RuleException with a namespaceSelector', [
      'matchConditions',
    ]);
  const matchConditions: Named[] = [];
  for (const { name, expression } of conditions)
    matchConditions.push({ name: unique(slug(name), matchConditions), expression });
  const rules = policies.flatMap((it) => [...it.rules.values()].flat());
  add(conversion, { rules, namespaceSelector: {}, matchConditions }, expiresAt);
}

function toClusterPolicies(conversion: Conversion, find: Find, at: Source): void {
  const spec = at.parse(classicSchema);
  const named = spec.exceptions.map(({ policyName, ruleNames }, index) => ({
    policy: policyAt(conversion, find, at.child(['exceptions', index]), policyName, [
      'ClusterPolicy',
      'Policy',
    ]),
    ruleNames,
  }));
  const entries = named
    .flatMap(({ policy, ruleNames }) =>
      [...policy.rules].map(([rule, rules]) => ({ rules, kinds: kindsNamed(policy, rule, ruleNames) })),
    )
    .filter(({ kinds }) => kinds !== false);
  if (entries.length === 0)
    refuse(at, 'an exception that names no rule of its policies', 'mend its ruleNames', ['exceptions']);

  const { filters, needsAll } = blockAt(at.child(['match']));
  const deletes = named.some(({ policy }) =>
    resourceRulesOf(policy.drafts).some(({ operations }) => operations.includes('DELETE')),
  );
  const subject = deletes ? '(object != null ? object : oldObject)' : 'object';
  const seen = { targets: undefined, operations: OPERATIONS, subject };
  const excluded = blockAt(at.child(['exclude']));
  const selectors = filters.flatMap(({ namespaceSelector }) => namespaceSelector ?? []);
  if ((needsAll && selectors.length > 1) || excluded.filters.some((it) => it.namespaceSelector))
    refuse(
      at,
      'several namespace selectors that must hold together',
      'write a RuleException with one namespaceSelector',
    );
  const others = and(
    not(blockTest(excluded, seen)),
    conditionsTest(at.child(['conditions']), objectOf(subject, [{}])),
  );
  const exclusions = isSet(spec.podSecurity) ? exclusionsAt(at.child(['podSecurity'])) : [undefined];

  for (const group of needsAll ? [filters] : filters.map((it) => [it])) {
    const namespaceSelector = group.find((it) => it.namespaceSelector)?.namespaceSelector;
    const [namespace, ...more] = group.length === 1 && !namespaceSelector ? (group[0]?.namespaces ?? []) : [];
    const isOne = namespace !== undefined && more.length === 0 && isDnsLabel(namespace);
    const rest = group.map((it) => ({
      ...it,
      namespaceSelector: undefined,
      namespaces: isOne ? undefined : it.namespaces,
    }));
    for (const { rules: all, kinds } of entries) {
      const test = and(kinds, blockTest({ filters: rest, needsAll }, seen), others);
      for (const exclusion of exclusions) {
        const rules = all.filter(
          (rule) =>
            exclusion?.controls.some((it) =>
              new RegExp(`(?:^pod-security-|\\.)${it}(?:\\.audit|\\.enforce)?$`).test(rule),
            ) ?? true,
        );
        if (rules.length === 0) continue;
        const where = isOne ? { namespace } : { namespaceSelector: namespaceSelector ?? {} };
        add(conversion, {
          rules,
          ...where,
          matchConditions: test === true ? [] : [{ name: 'match', expression: print(test) }],
          images: exclusion?.images,
        });
      }
    }
  }
  if (conversion.exceptions.length === 0) refuse(at, 'an exception that covers nothing', 'remove it');
}

/** Kyverno has a rule for Pods and others for their workloads, and an exception may name only some. */
function kindsNamed({ workloads, drafts }: Conversion, rule: string, ruleNames: readonly string[]): Formula {
  const isNamed = (prefix: string): boolean => ruleNames.some((it) => isMatch(it, prefix + rule));
  const own = resourceRulesOf(drafts.filter((it) => it.rule === rule));
  // A preset has no draft.
  if (workloads.length === 0 || (own.length > 0 && !own.some(isOnPods))) return isNamed('');
  const is = (kind: string): Formula => compare('request.kind.kind', '==', quote(kind));
  const others = isNamed('autogen-');
  const odd = [isNamed('') !== others && is('Pod'), isNamed('autogen-cronjob-') !== others && is('CronJob')];
  return others ? not(or(...odd)) : or(...odd);
}
