import { z } from 'zod';
import {
  meetsAll,
  requirementsOf,
  selectorSchema,
  selectorText,
  type Requirement,
} from '../kube/selector.js';
import type { KubeObject } from '../runtime/object.js';
import { covers, coversAnyVersion, resourceRuleSchema, type ResourceRule } from './matching/resources.js';
import { EVENT_GROUPS, isConvertible, isEvents } from './matching/versions.js';
import { isNamespaceRequest, type AdmissionRequest } from './request.js';

const WEBHOOK_CONFIGURATIONS = /^(?:validating|mutating)webhookconfigurations$/;

export const matchResourcesSchema = z.strictObject({
  resourceRules: z.array(resourceRuleSchema).default([]),
  excludeResourceRules: z.array(resourceRuleSchema).default([]),
  namespaceSelector: selectorSchema.optional(),
  objectSelector: selectorSchema.optional(),
  matchPolicy: z.enum(['Equivalent', 'Exact']).default('Equivalent'),
});

export const matchConstraintsSchema = matchResourcesSchema.extend({
  resourceRules: z
    .array(
      resourceRuleSchema.refine(({ resources }) => !resources.some((it) => WEBHOOK_CONFIGURATIONS.test(it)), {
        path: ['resources'],
        message: 'the API server never sends webhook configurations to a webhook; keep this policy native',
      }),
    )
    .min(1),
});

export type MatchResources = z.infer<typeof matchResourcesSchema>;

/** Something that the request alone must meet. */
export interface Test {
  holds(request: AdmissionRequest): boolean;
  /** For the trace. */
  otherwise: string;
}

/** Which requests a rule is for. */
export interface Match {
  /** What the API server must send. */
  readonly resources: readonly ResourceRule[];
  /** A policy's `matchConstraints`, and then its binding's `matchResources`. */
  readonly constraints: readonly MatchResources[];
  readonly namespaceSelector: readonly Requirement[];
  readonly objectSelector: readonly Requirement[];
  readonly tests: readonly Test[];
}

export function compileMatch(own: MatchResources, binding?: MatchResources, further: Test[] = []): Match {
  const constraints = binding ? [own, binding] : [own];
  return {
    resources: own.resourceRules,
    constraints,
    namespaceSelector: constraints.flatMap((match) => requirementsOf(match.namespaceSelector)),
    objectSelector: constraints.flatMap((match) => requirementsOf(match.objectSelector)),
    tests: [...testsOf(own, 'its'), ...(binding ? testsOf(binding, "its binding's") : []), ...further],
  };
}

/** Why the rule is not for this request, as far as the request alone can tell. */
export function mismatch(match: Match, request: AdmissionRequest): string | undefined {
  if (match.resources.some((entry) => covers(entry, request))) return unmetTest(match, request);
  const { group, version, resource } = request.resource;
  const name = `${resource}${group && `.${group}`}${request.subResource ? `/${request.subResource}` : ''}`;
  return `its resourceRules do not cover ${request.operation} of ${name} in ${version}`;
}

/** The same, for a request that its resources are known to cover. */
export const unmetTest = ({ tests }: Match, request: AdmissionRequest): string | undefined =>
  tests.find((test) => !test.holds(request))?.otherwise;

export function namespaceMismatch(
  { namespaceSelector: required }: Match,
  request: AdmissionRequest,
  namespaceObject: KubeObject | undefined,
): string | undefined {
  if (required.length === 0) return undefined;
  const itself = isNamespaceRequest(request);
  if (!itself && !request.namespace) return undefined;
  const { object, oldObject } = request;
  const subject = itself
    ? ((request.subResource ? oldObject : object) ?? oldObject ?? object)
    : namespaceObject;
  if (meetsAll(required, subject?.metadata?.labels)) return undefined;
  return `the namespace does not match its namespaceSelector ${selectorText(required)}`;
}

function testsOf(match: MatchResources, whose: 'its' | "its binding's"): Test[] {
  const { resourceRules, excludeResourceRules } = match;
  const exact = match.matchPolicy === 'Exact';
  const hits = (rule: ResourceRule, request: AdmissionRequest): boolean => {
    if (rule.resourceNames?.length && !rule.resourceNames.includes(request.name ?? '')) return false;
    if (exact) return covers(rule, request, request.requestResource);
    if (isEvents(request.resource))
      return EVENT_GROUPS.some((group) => covers(rule, request, { ...request.resource, group }));
    return isConvertible(request.resource.group) ? coversAnyVersion(rule, request) : covers(rule, request);
  };

  const tests: Test[] = [];
  if (excludeResourceRules.length > 0) {
    tests.push({
      holds: (request) => !excludeResourceRules.some((rule) => hits(rule, request)),
      otherwise: `${whose} excludeResourceRules cover the request`,
    });
  }
  // The snapshot's index has compared the rule's own resources with the request as it arrived.
  const indexed = whose === 'its' && !exact && !resourceRules.some((rule) => rule.resourceNames?.length);
  if (!indexed && resourceRules.length > 0) {
    tests.push({
      holds: (request) => resourceRules.some((rule) => hits(rule, request)),
      otherwise: `${whose} resourceRules do not cover the request's resource, name or version`,
    });
  }
  const required = requirementsOf(match.objectSelector);
  if (required.length > 0) {
    tests.push({
      holds: ({ object, oldObject }) =>
        [object, oldObject].some(
          (subject) => subject?.metadata && meetsAll(required, subject.metadata.labels),
        ),
      otherwise: `the object does not match ${whose} objectSelector ${selectorText(required)}`,
    });
  }
  return tests;
}
