import { z } from 'zod';
import { parseJson } from '../runtime/json.js';
import type { Scope } from '../scope/scope.js';
import type { ControllerContext } from './controller-context.js';
import { conditionOf, conditionType } from './states.js';
import type { TenantView } from './store.js';

const recordSchema = z.object({ resourceVersion: z.string().regex(/^\d+$/) });
/** The form in which earlier releases stored it. */
const SENTENCE = /^Namespaces that were in scope at resourceVersion (\d+) are onboarded with no licence$/;

/** The resourceVersion in the message of an Installed condition, if that is one that Scopegate wrote. */
export function installedVersion(message = ''): number | undefined {
  const version = SENTENCE.exec(message)?.[1] ?? parseJson(message, recordSchema)?.resourceVersion;
  return version === undefined ? undefined : Number(version);
}

/** The newest resourceVersion in this replica's first list of namespaces. */
export async function firstListed({ cache }: Scope): Promise<number> {
  await cache.synced;
  const versions = Array.from(cache.values(), ({ metadata }) => Number(metadata.resourceVersion));
  return versions.reduce((newest, version) => Math.max(newest, version), 0);
}

/**
 * Whether a namespace may be onboarded: with a licence, or if it was in scope before Scopegate was installed.
 * The first leader ever records that moment on Scopegate's own Namespace, so no restart or failover moves it.
 */
export function licenseGate(
  context: ControllerContext,
  listed: number,
): (tenant: TenantView) => Promise<boolean> {
  const { instance, license, log, scope } = context;

  async function readOrRecord(): Promise<number> {
    const name = scope.matcher.own;
    const recorded = conditionOf(await context.readNamespace(name), instance, 'Installed');
    if (recorded) {
      const version = installedVersion(recorded.message);
      if (version === undefined)
        log.warn(
          { namespace: name, condition: recorded.type },
          'the condition names no resourceVersion, so every new tenant needs a licence',
        );
      return version ?? -Infinity;
    }
    const type = conditionType(instance, 'Installed');
    const message = JSON.stringify({ resourceVersion: String(listed) });
    const condition = { type, status: 'True', reason: 'Installed', message };
    await context.setConditions({ name }, [condition], 'tenants');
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
