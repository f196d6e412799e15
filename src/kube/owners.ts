import type { KubeObject } from '../runtime/object.js';
import type { ApiServer } from './api-server.js';
import { INSTANCE_LABEL, type Home } from './names.js';
import { builtIn, type Resource } from './resources.js';

const SELF_REVIEWS = builtIn('authentication.k8s.io/v1', 'SelfSubjectReview');

export type Owners = KubeObject['metadata']['ownerReferences'];

/**
 * The owner of what replicas make for themselves, so that an uninstall has it collected: the chart's ServiceAccount.
 * That outlasts upgrades and rollbacks, and once it has gone no replica can make them again. Other users own nothing.
 */
async function askOwners(api: ApiServer, { instance, namespace }: Home): Promise<Owners> {
  const review = await api.create(SELF_REVIEWS, { metadata: {} }, { timeoutMs: 2000 });
  const { username, uid } = (review.status as { userInfo: { username: string; uid?: string } }).userInfo;
  if (!uid || username !== `system:serviceaccount:${namespace}:${instance}`) return undefined;
  return [{ apiVersion: 'v1', kind: 'ServiceAccount', name: instance, uid }];
}

/** For an object about to be created. Starting matters more than tidiness, and the next leader adopts it. */
export const ownersOfNew = (api: ApiServer, home: Home): Promise<Owners> =>
  askOwners(api, home).catch(() => undefined);

/** Gives an owner to those of Scopegate's own objects that have none, such as an earlier release's. */
export async function adopt(
  api: ApiServer,
  home: Home,
  objects: readonly [Resource, string][],
  signal: AbortSignal,
): Promise<void> {
  const ownerReferences = await askOwners(api, home);
  if (!ownerReferences) return;
  for (const [resource, name] of objects) {
    const place = { namespace: home.namespace, name };
    const metadata = (await api.get(resource, place, { signal }))?.metadata;
    if (metadata?.labels?.[INSTANCE_LABEL] !== home.instance || metadata.ownerReferences?.length) continue;
    await api.merge(resource, place, { metadata: { uid: metadata.uid, ownerReferences } }, { signal });
  }
}
