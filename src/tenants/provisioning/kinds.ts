import { isObject, type JsonObject } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Path } from './fields.js';
import type { Marks } from './ownership.js';
import { groupKindOf, holdsData, type Named } from './templates.js';

/** What the template leaves empty, spelled out where `live` has something. */
function emptied(wanted: JsonObject, live: JsonObject, fields: string[]): JsonObject {
  const added = fields.filter(
    (field) => !wanted[field] && Array.isArray(live[field]) && live[field].length > 0,
  );
  return { ...wanted, ...Object.fromEntries(added.map((field) => [field, []])) };
}

const specOf = ({ spec }: KubeObject): JsonObject => (isObject(spec) ? spec : {});

/**
 * An apply leaves alone the fields that it does not name, and in these kinds such a field grants access.
 * So the result names them too. They are all atomic, and an apply replaces each whole.
 */
export function withoutAdditions(wanted: Named, live: KubeObject = wanted): Named {
  switch (groupKindOf(wanted)) {
    case 'rbac.authorization.k8s.io Role':
      return emptied(wanted, live, ['rules']) as Named;
    case 'rbac.authorization.k8s.io RoleBinding':
      return emptied(wanted, live, ['subjects']) as Named;
    case 'networking.k8s.io NetworkPolicy': {
      const { podSelector, policyTypes, egress } = specOf(wanted);
      const usual = Array.isArray(egress) && egress.length > 0 ? ['Ingress', 'Egress'] : ['Ingress'];
      const defaults = { podSelector: podSelector ?? {}, policyTypes: policyTypes ?? usual };
      return {
        ...wanted,
        spec: { ...emptied(specOf(wanted), specOf(live), ['ingress', 'egress']), ...defaults },
      };
    }
    default:
      return wanted;
  }
}

/** The fields that stay when an adopted object is let go. Without its role, RBAC answers a binding's update with a 500. */
export const indispensable = (object: KubeObject): Path[] =>
  groupKindOf(object) === 'rbac.authorization.k8s.io RoleBinding' ? [['roleRef']] : [];

const STATELESS = [
  'rbac.authorization.k8s.io RoleBinding',
  ' ResourceQuota',
  'apps Deployment',
  'apps DaemonSet',
  'batch Job',
];

/** Whether deleting `live` and creating `wanted` is known to lose no data. */
export function canRecreate(wanted: Named, live: KubeObject, marks: Marks): boolean {
  if (!holdsData(wanted)) return STATELESS.includes(groupKindOf(wanted));
  return ['data', 'binaryData'].every((field) =>
    Object.keys(live[field] ?? {}).every(
      (key) => Object.hasOwn(wanted[field] ?? {}, key) || marks.fieldsOf(live, field, key),
    ),
  );
}
