import { z } from 'zod';
import { meetsAll, requirementsOf, selectorSchema, type Requirement } from '../kube/selector.js';
import type { KubeObject } from '../runtime/object.js';
import { isNamespaceRequest, type AdmissionRequest } from './request.js';
import { covers, coversAnyVersion, resourceRuleSchema, type ResourceRule } from './resources.js';
import { EVENT_GROUPS, isConvertible, isEvents } from './versions.js';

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

export interface Match {
  namespaceSelector: Requirement[];
  objectSelector: Requirement[];
  request(request: AdmissionRequest): boolean;
  namespace(request: AdmissionRequest, namespaceObject: KubeObject | undefined): boolean;
}

/** A policy's `matchConstraints`, narrowed by its binding's `matchResources`. */
export function compileMatch(constraints: MatchResources, binding?: MatchResources): Match {
  const tests = [...requestTests(constraints, true), ...(binding ? requestTests(binding, false) : [])];
  const required = [constraints, binding].flatMap((match) => requirementsOf(match?.namespaceSelector));
  return {
    namespaceSelector: required,
    objectSelector: [constraints, binding].flatMap((match) => requirementsOf(match?.objectSelector)),
    request: (request) => tests.every((test) => test(request)),
    namespace(request, namespaceObject) {
      if (required.length === 0) return true;
      if (!isNamespaceRequest(request))
        return !request.namespace || meetsAll(required, namespaceObject?.metadata.labels);
      const subject = request.subResource ? request.oldObject : request.object;
      return meetsAll(required, (subject ?? request.oldObject ?? request.object)?.metadata?.labels);
    },
  };
}

/** `indexed` says that the index has already compared `resourceRules` with the request as it arrived. */
function requestTests(match: MatchResources, indexed: boolean): ((request: AdmissionRequest) => boolean)[] {
  const { resourceRules, excludeResourceRules } = match;
  const exact = match.matchPolicy === 'Exact';
  const hits = (rule: ResourceRule, request: AdmissionRequest): boolean => {
    if (rule.resourceNames?.length && !rule.resourceNames.includes(request.name ?? '')) return false;
    if (exact) return covers(rule, request, request.requestResource);
    if (isEvents(request.resource))
      return EVENT_GROUPS.some((group) => covers(rule, request, { ...request.resource, group }));
    return isConvertible(request.resource.group) ? coversAnyVersion(rule, request) : covers(rule, request);
  };

  const tests: ((request: AdmissionRequest) => boolean)[] = [];
  if (excludeResourceRules.length > 0)
    tests.push((request) => !excludeResourceRules.some((rule) => hits(rule, request)));
  if (
    indexed ? exact || resourceRules.some((rule) => rule.resourceNames?.length) : resourceRules.length > 0
  ) {
    tests.push((request) => resourceRules.some((rule) => hits(rule, request)));
  }
  const required = requirementsOf(match.objectSelector);
  if (required.length > 0) {
    tests.push(({ object, oldObject }) =>
      [object, oldObject].some((subject) => subject?.metadata && meetsAll(required, subject.metadata.labels)),
    );
  }
  return tests;
}
