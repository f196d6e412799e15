import { z } from 'zod';
import { NAMESPACES } from '../kube/resources.js';
import type { Namespace } from '../scope/namespace.js';
import type { Scope } from '../scope/scope.js';
import type { ControllerContext } from './controller-context.js';
import type { TenantView } from './reconcile.js';
import { conditionOf, conditionType, fieldManager } from './states.js';

const recordSchema = z.object({ resourceVersion: z.string().regex(/^\d+$/) });
/** The form in which earlier releases stored it. */
const SENTENCE = /^Namespaces that were in scope at resourceVersion (\d+) are onboarded with no licence$/;

/** The resourceVersion in the message of an Installed condition, if that is one that Scopegate wrote. */
export function installedVersion(message = ''): number | undefined {
  try {
    return Number(SENTENCE.exec(message)?.[1] ?? recordSchema.parse(JSON.parse(message)).resourceVersion);
  } catch {
    return undefined;
  }
}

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
  const { api, instance, license, log, scope, signal } = context;

  async function readOrRecord(): Promise<number> {
    const name = scope.matcher.own;
    const own = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    const recorded = conditionOf(own, instance, 'Installed');
    if (recorded) {
      const version = installedVersion(recorded.message);
      if (version === undefined)
        log.warn(
          { namespace: name, condition: recorded.type },
          'the condition names no resourceVersion, so every new tenant needs a licence',
        );
      return version ?? -Infinity;
    }
    const condition = {
      type: conditionType(instance, 'Installed'),
      status: 'True',
      reason: 'Installed',
      message: JSON.stringify({ resourceVersion: String(listed) }),
      lastTransitionTime: new Date(api.clock.now()).toISOString(),
    };
    const body = { metadata: { name }, status: { conditions: [condition] } };
    await api.apply(NAMESPACES, body, fieldManager(instance, 'tenants'), { subresource: 'status', signal });
    return listed;
  }

  let installedAt = readOrRecord();
  // If it fails, the next tenant that needs it reads again, and the error is logged then.
  installedAt.catch(() => {});
  return async ({ state, resourceVersion }) => {
    if (await license.has()) return true;
    if (state === 'Paused') return false;
    return Number(resourceVersion) <= (await (installedAt = installedAt.catch(readOrRecord)));
  };
}
