import { z } from 'zod';
import { isClusterScoped, type AdmissionRequest, type GroupResource } from '../request.js';

const alone = (values: string[]): boolean => values.length === 1 || !values.includes('*');
const ALONE = '"*" must be the only entry';

export const resourceRuleSchema = z.strictObject({
  apiGroups: z.array(z.string()).min(1).refine(alone, ALONE),
  apiVersions: z.array(z.string().min(1)).min(1).refine(alone, ALONE),
  operations: z
    .array(z.enum(['CREATE', 'UPDATE', 'DELETE', 'CONNECT', '*']))
    .min(1)
    .refine(alone, ALONE),
  resources: z
    .array(z.string().regex(/^[^A-Z\s]+$/, 'must be a resource in lower case, such as "pods", not a kind'))
    .min(1),
  resourceNames: z.array(z.string()).optional(),
  scope: z.enum(['*', 'Cluster', 'Namespaced']).optional(),
});

export type ResourceRule = z.infer<typeof resourceRuleSchema>;

export const listed = (values: readonly string[], value: string): boolean =>
  values.includes(value) || values.includes('*');

/** Without their subresources. */
export const mainResources = (rule: ResourceRule): string[] =>
  rule.resources.map((entry) => entry.replace(/\/.*/, ''));

export function namesResource(
  rule: ResourceRule,
  { group, resource }: GroupResource,
  subresource = '',
): boolean {
  if (!listed(rule.apiGroups, group)) return false;
  return rule.resources.some((entry) => {
    const [main, sub = ''] = entry.split('/');
    return (main === '*' || main === resource) && (sub === '*' || sub === subresource);
  });
}

/** Everything but the object's name and the version, which the caller compares as its match policy says. */
export function coversAnyVersion(
  rule: ResourceRule,
  request: AdmissionRequest,
  resource = request.resource,
): boolean {
  const scope = isClusterScoped(request) ? 'Cluster' : 'Namespaced';
  return (
    listed(rule.operations, request.operation) &&
    listed([rule.scope ?? '*'], scope) &&
    namesResource(rule, resource, request.subResource)
  );
}

export function covers(rule: ResourceRule, request: AdmissionRequest, resource = request.resource): boolean {
  return listed(rule.apiVersions, resource.version) && coversAnyVersion(rule, request, resource);
}
