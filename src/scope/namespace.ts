import type { KubeObject } from '../runtime/object.js';

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Namespace extends KubeObject {
  metadata: KubeObject['metadata'] & { name: string; uid: string };
  status?: { phase?: string; conditions?: Condition[] } | undefined;
}

/** Every replica holds every namespace, so only what scope and tenants use is kept, unless rules read the rest. */
export function trimNamespace(object: KubeObject, forRules: boolean): Namespace {
  const { metadata, spec, status } = object as Namespace;
  if (forRules) {
    const { managedFields: _, ...rest } = metadata;
    return { metadata: rest, spec, status };
  }
  const { name, uid, resourceVersion, labels, deletionTimestamp } = metadata;
  return {
    metadata: { name, uid, resourceVersion, labels, deletionTimestamp },
    status: status?.conditions && { conditions: status.conditions },
  };
}
