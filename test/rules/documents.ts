import { stringify } from 'yaml';
import { parseManifests, type Manifest } from '../../src/manifests/files.js';
import { compileSource, linkAll } from '../../src/rules/loading/policy-files.js';

const ADMISSION = 'admissionregistration.k8s.io/v1';

/** A resource rule: `on('apps/v1', 'deployments', 'CREATE UPDATE')`. */
export function on(apiVersion: string, resources: string, operations = 'CREATE', more = {}) {
  const [version, group = ''] = apiVersion.split('/').reverse();
  const lists = { resources: resources.split(' '), operations: operations.split(' ') };
  return { apiGroups: [group], apiVersions: [version], ...lists, ...more };
}

export const policy = (name: string, spec: object) => ({
  apiVersion: ADMISSION,
  kind: 'ValidatingAdmissionPolicy',
  metadata: { name },
  spec,
});

export const binding = (policyName: string, spec = {}, name = policyName) => ({
  apiVersion: ADMISSION,
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata: { name },
  spec: { policyName, validationActions: ['Deny'], ...spec },
});

export const own = (kind: string, name: string, rule: object, spec: object) => ({
  apiVersion: 'scopegate.dev/v1',
  kind,
  metadata: { name },
  spec: { matchConstraints: { resourceRules: [rule] }, ...spec },
});

export function crd(kind: string, scope: string, versions = ['v1'], properties?: object) {
  const plural = `${kind.toLowerCase()}s`;
  const openAPIV3Schema = { type: 'object', properties, 'x-kubernetes-preserve-unknown-fields': true };
  const served = { served: true, schema: { openAPIV3Schema }, subresources: { status: {} } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.lab.test` },
    spec: {
      group: 'lab.test',
      scope,
      names: { kind, plural },
      versions: versions.map((name, index) => ({ name, storage: index === 0, ...served })),
    },
  };
}

export const compilePolicies = (manifests: Manifest[]) => linkAll([compileSource(manifests)]);

export const loadText = (text: string) => compilePolicies(parseManifests(text, 'policy.yaml'));

export const load = (...documents: object[]) =>
  loadText(documents.map((document) => stringify(document, { version: '1.1' })).join('---\n'));
