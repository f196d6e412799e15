import type { Config } from '../config/schema.js';
import type { ApiServer } from '../kube/api-server.js';
import { LEASES } from '../kube/lease.js';
import { INSTANCE_LABEL, NAME_LABEL } from '../kube/names.js';
import { PROBE_LANE } from '../rules/matching/lanes.js';
import type { Phase } from '../rules/rule.js';
import { messageOf } from '../runtime/errors.js';
import type { Entry } from './entries.js';

const PROBE_LABEL = 'scopegate.dev/probe';
const TIMEOUT_SECONDS = 5;
export const UNREACHABLE = 'the API server gets no answer from the webhook';

/**
 * Adds an entry that catches nothing but a Lease with the probe's label. It fails closed, so a dry run of that
 * Lease says whether the API server can reach a replica, and if not, why.
 */
export function withProbe(entries: Entry[], { instance, namespace }: Config, phase: Phase): Entry[] {
  const [first] = entries;
  if (!first) return entries;
  const { url, service } = first.clientConfig;
  const at = (path: string): string =>
    path.replace(new RegExp(`(.*/${phase})(?:/[^/]+)?$`), `$1/${PROBE_LANE}`);
  const is = (key: string, value: string): Entry['objectSelector'] => ({
    matchExpressions: [{ key, operator: 'In', values: [value] }],
  });
  const leases = { apiGroups: ['coordination.k8s.io'], apiVersions: ['v1'], resources: [LEASES.plural] };
  const probe: Entry = {
    name: `${PROBE_LANE}.${instance}.scopegate.dev`,
    clientConfig: service ? { service: { ...service, path: at(service.path) } } : { url: at(url ?? '') },
    rules: [{ ...leases, operations: ['CREATE'], scope: 'Namespaced' }],
    namespaceSelector: is(NAME_LABEL, namespace),
    objectSelector: is(PROBE_LABEL, instance),
    failurePolicy: 'Fail',
    timeoutSeconds: TIMEOUT_SECONDS,
    matchPolicy: 'Equivalent',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...(phase === 'mutate' && { reinvocationPolicy: 'IfNeeded' }),
  };
  return [...entries, probe];
}

export const isProbe = ({ name }: Entry): boolean => name.startsWith(`${PROBE_LANE}.`);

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
      `failed calling webhook "${PROBE_LANE}.${instance}.scopegate.dev": `,
    );
    if (cause === undefined) throw error;
    return `${UNREACHABLE}: ${cause.replace(/^failed to call webhook: /, '')}`;
  }
}
