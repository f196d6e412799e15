export const MANAGED = { 'scopegate.dev/managed': 'true' };

export const namespace = (name: string, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
});

/** An AdmissionReview for the CREATE of a ConfigMap, unless `request` says otherwise. */
export function review(namespace: string, data: unknown = {}, request = {}) {
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      uid: 'u-1',
      kind: { group: '', version: 'v1', kind: 'ConfigMap' },
      resource: { group: '', version: 'v1', resource: 'configmaps' },
      operation: 'CREATE',
      namespace,
      name: 'settings',
      userInfo: { username: 'developer' },
      object: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings', namespace }, data },
      oldObject: null,
      ...request,
    },
  };
}

/** A bound policy with one validation, on the CREATE of ConfigMaps unless `rule` says otherwise. */
export function boundPolicy(
  name: string,
  validation: object,
  { action = 'Deny', rule = {}, spec = {} } = {},
) {
  const header = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'], ...rule },
  ];
  return [
    {
      ...header,
      kind: 'ValidatingAdmissionPolicy',
      spec: { matchConstraints: { resourceRules }, validations: [validation], ...spec },
    },
    {
      ...header,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: name, validationActions: [action] },
    },
  ];
}
