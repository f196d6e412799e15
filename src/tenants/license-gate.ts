import { NAMESPACES } from '../kube/resources.js';
import type { Namespace } from '../scope/namespace.js';
import type { Scope } from '../scope/scope.js';
import type { ControllerContext } from './controller-context.js';
import type { TenantView } from './reconcile.js';
import { conditionOf, conditionType, fieldManager } from './states.js';

/** The newest resourceVersion in this replica's first list of namespaces. */
export async function firstListed({ cache }: Scope): Promise<number> {
  await cache.synced;
  return [...cache.values()].reduce(
    (newest, { metadata }) => Math.max(newest, Number(metadata.resourceVersion)),
    0,
  );
}

/**
 * Whether a namespace may be onboarded: with a licence, or if it was in scope before Scopegate was installed.
 * The first leader ever records that moment on Scopegate's own Namespace, so no restart or failover moves it.
 */
export function licenseGate(
  context: ControllerContext,
  listed: number,
): (tenant: TenantView) => Promise<boolean> {
  const { api, instance, license, scope, signal } = context;

  async function readOrRecord(): Promise<number> {
    const name = scope.matcher.own;
    const own = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    const recorded = conditionOf(own, instance, 'Installed');
    if (recorded) return Number(/\d+/.exec(recorded.message ?? '')?.[0]);
    const condition = {
      type: conditionType(instance, 'Installed'),
      status: 'True',
      reason: 'Installed',
      message: `Namespaces that were in scope at resourceVersion ${listed} are onboarded with no licence`,
      lastTransitionTime: new Date().toISOString(),
    };
    const body = { metadata: { name }, status: { conditions: [condition] } };
    await api.apply(NAMESPACES, body, fieldManager(instance, 'tenants'), { subresource: 'status', signal });
    return listed;
  }

  let installedAt = readOrRecord();
  // Whoever needs it tries again, and reports the failure.
  installedAt.catch(() => {});
  return async ({ state, resourceVersion }) => {
    if (await license.has()) return true;
    if (state === 'Paused') return false;
    return Number(resourceVersion) <= (await (installedAt = installedAt.catch(readOrRecord)));
  };
}
