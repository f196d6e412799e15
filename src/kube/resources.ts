import { InputError } from '../runtime/errors.js';
import { getOwn } from '../runtime/json.js';

export interface Kind {
  apiVersion: string;
  kind: string;
}

export interface Resource extends Kind {
  plural: string;
  namespaced: boolean;
  /** It cannot be created, like the metrics of a Pod. */
  readOnly?: true;
}

export interface ObjectName {
  namespace?: string | undefined;
  name: string;
}

export const isNamespace = ({ apiVersion, kind }: Partial<Kind>): boolean =>
  apiVersion === 'v1' && kind === 'Namespace';

export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** As kubectl and RBAC write it: `pods`, `deployments.apps`. */
export function resourceName({ apiVersion, plural }: Resource): string {
  const { group } = splitApiVersion(apiVersion);
  return group ? `${plural}.${group}` : plural;
}

export const keyOf = ({ namespace, name }: Partial<ObjectName>): string =>
  namespace ? `${namespace}/${name}` : (name ?? '');

/** Whether the API server could hold an object of this name. Dots would survive escaping and walk the path. */
export const isPathSegment = (text: string): boolean => !/^\.{0,2}$|[/%]/.test(text);

function segment(text: string): string {
  if (!isPathSegment(text)) throw new InputError(`${JSON.stringify(text)} is not a valid Kubernetes name`);
  return encodeURIComponent(text);
}

export function apiPath(apiVersion: string): string {
  const { group, version } = splitApiVersion(apiVersion);
  return group ? `/apis/${segment(group)}/${segment(version)}` : `/api/${segment(version)}`;
}

export function pathOf(resource: Resource, { namespace, name }: Partial<ObjectName> = {}): string {
  const within = resource.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  return `${apiPath(resource.apiVersion)}${within}/${resource.plural}${name === undefined ? '' : `/${segment(name)}`}`;
}

const CLUSTER_SCOPED: Record<string, string> = {
  '': 'Namespace Node PersistentVolume',
  'admissionregistration.k8s.io':
    'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ' +
    'ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration',
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  'authentication.k8s.io': 'SelfSubjectReview',
  'authorization.k8s.io': 'SubjectAccessReview',
  'certificates.k8s.io': 'CertificateSigningRequest ClusterTrustBundle',
  'flowcontrol.apiserver.k8s.io': 'FlowSchema PriorityLevelConfiguration',
  'networking.k8s.io': 'IngressClass IPAddress ServiceCIDR',
  'node.k8s.io': 'RuntimeClass',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding',
  'resource.k8s.io': 'DeviceClass ResourceSlice',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass',
};

/** With no API server to ask: right for built-in kinds, and for custom ones that follow the convention. */
export function guessResource({ apiVersion, kind }: Kind): Resource {
  const singular = kind.toLowerCase();
  let plural = `${singular}s`;
  if (/(?:s|x|z|ch|sh)$/.test(singular)) plural = singular === 'endpoints' ? singular : `${singular}es`;
  if (/[^aeiou]y$/.test(singular)) plural = `${singular.slice(0, -1)}ies`;
  const { group } = splitApiVersion(apiVersion);
  const namespaced = !getOwn(CLUSTER_SCOPED, group)?.split(' ').includes(kind);
  return { apiVersion, kind, plural, namespaced };
}

export const builtIn = (apiVersion: string, kind: string): Resource => guessResource({ apiVersion, kind });

export const NAMESPACES = builtIn('v1', 'Namespace');
export const CONFIG_MAPS = builtIn('v1', 'ConfigMap');
export const SECRETS = builtIn('v1', 'Secret');
