import type { Config } from '../config/schema.js';
import { NAME_LABEL, POLICIES_LABEL } from '../kube/names.js';
import type { Phase } from '../rules/rule.js';
import type { Entry, Registration } from './entries.js';

/** Adds an entry for writes to policy ConfigMaps. */
export function withPolicyCheck(
  entries: Entry[],
  { instance, namespace, live }: Config,
  { url, service, timeoutSeconds }: Registration,
  phase: Phase,
): Entry[] {
  if (!live.policies || phase !== 'validate') return entries;
  const is = (key: string, value: string): Entry['objectSelector'] => ({
    matchExpressions: [{ key, operator: 'In', values: [value] }],
  });
  const configMaps = { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'] };
  const check: Entry = {
    name: `policies.${instance}.scopegate.dev`,
    clientConfig: service
      ? { service: { ...service, namespace, path: '/validate' } }
      : { url: `${url?.replace(/\/+$/, '')}/validate` },
    rules: [{ ...configMaps, operations: ['CREATE', 'UPDATE'], scope: 'Namespaced' }],
    namespaceSelector: is(NAME_LABEL, namespace),
    objectSelector: is(POLICIES_LABEL, instance),
    // With every replica down, it must still be possible to mend the policies.
    failurePolicy: 'Ignore',
    timeoutSeconds,
    matchPolicy: 'Equivalent',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
  return [...entries, check];
}
