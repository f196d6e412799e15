import type { Config } from '../config/schema.js';
import type { ApiServer } from '../kube/api-server.js';
import { LEASES } from '../kube/lease.js';
import { INSTANCE_LABEL } from '../kube/names.js';
import { PROBE_PATH } from '../rules/matching/version-paths.js';
import { messageOf } from '../runtime/errors.js';
import type { Webhook } from './webhooks.js';

/** The probe's webhook catches nothing but a Lease with this label. */
export const PROBE_LABEL = 'scopegate.dev/probe';
const UNREACHABLE = 'the API server gets no answer from the webhook';
const UNTRIED = 'cannot tell whether the API server reaches the webhook, since a dry run failed';

export const untried = (error: unknown): string => `${UNTRIED}: ${messageOf(error)}`;
export const isFromProbe = (problem: string): boolean =>
  [UNREACHABLE, UNTRIED].some((it) => problem.startsWith(it));

export const isProbe = ({ name }: Webhook): boolean => name.startsWith(`${PROBE_PATH}.`);

/** Why the API server cannot call the webhook, if it cannot. Rejects if the dry run fails for another reason. */
export async function probe(
  api: Pick<ApiServer, 'create'>,
  { instance, namespace }: Config,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const labels = { [INSTANCE_LABEL]: instance, [PROBE_LABEL]: instance };
  try {
    await api.create(
      LEASES,
      { metadata: { namespace, name: `${instance}-probe`, labels } },
      { dryRun: true, signal },
    );
    return undefined;
  } catch (error) {
    const [, cause] = messageOf(error).split(
      `failed calling webhook "${PROBE_PATH}.${instance}.scopegate.dev": `,
    );
    if (cause === undefined) throw error;
    return `${UNREACHABLE}: ${cause.replace(/^failed to call webhook: /, '')}`;
  }
}
