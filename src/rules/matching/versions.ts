import type { GroupResource } from '../request.js';

/** Built-in groups that serve one version at most, so nothing in them is ever converted. */
const SINGLE_VERSION = new Set([
  '',
  'apps',
  'batch',
  'discovery.k8s.io',
  'extensions',
  'networking.k8s.io',
  'node.k8s.io',
  'policy',
  'rbac.authorization.k8s.io',
]);

export const isConvertible = (group: string): boolean => !SINGLE_VERSION.has(group);

/** The one resource that the API server converts between groups. */
export const EVENT_GROUPS = ['', 'events.k8s.io'];

export const isEvents = ({ group, resource }: GroupResource): boolean =>
  resource === 'events' && EVENT_GROUPS.includes(group);
