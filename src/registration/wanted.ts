import type { Config } from '../config/schema.js';
import { NAME_LABEL, POLICIES_LABEL } from '../kube/names.js';
import { PROBE_PATH } from '../rules/matching/version-paths.js';
import type { Operation } from '../rules/request.js';
import type { Phase } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { webhooksFor, webhookAt, type Webhook, type Registration } from './webhooks.js';
import { PROBE_LABEL } from './probe.js';

const PROBE_TIMEOUT_SECONDS = 5;

/** All the webhooks of one webhook configuration, less their CA bundle: those of the rules, and Scopegate's own two. */
export function wantedWebhooks(
  config: Config,
  registration: Registration,
  snapshot: Snapshot,
  phase: Phase,
): Webhook[] {
  const { instance, namespace, live } = config;
  /** Matches only the objects in Scopegate's namespace that have `label`. */
  const labelledAtHome = (
    label: string,
    group: string,
    resource: string,
    operations: Operation[],
  ): Pick<Webhook, 'rules' | 'namespaceSelector' | 'objectSelector'> => ({
    rules: [
      { apiGroups: [group], apiVersions: ['v1'], resources: [resource], operations, scope: 'Namespaced' },
    ],
    namespaceSelector: { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: [namespace] }] },
    objectSelector: { matchExpressions: [{ key: label, operator: 'In', values: [instance] }] },
  });

  const webhooks = webhooksFor(config, registration, snapshot, phase);
  if (live.policies && phase === 'validate') {
    webhooks.push({
      ...webhookAt('policies', '/validate', config, registration),
      ...labelledAtHome(POLICIES_LABEL, '', 'configmaps', ['CREATE', 'UPDATE']),
      // With every replica down, it must still be possible to mend the policies.
      failurePolicy: 'Ignore',
      timeoutSeconds: registration.timeoutSeconds,
    });
  }
  if (webhooks.length > 0) {
    webhooks.push({
      ...webhookAt(PROBE_PATH, `/${phase}/${PROBE_PATH}`, config, registration),
      ...labelledAtHome(PROBE_LABEL, 'coordination.k8s.io', 'leases', ['CREATE']),
      // So that a dry run says whether the API server can reach a replica, and if not, why.
      failurePolicy: 'Fail',
      timeoutSeconds: PROBE_TIMEOUT_SECONDS,
      ...(phase === 'mutate' && { reinvocationPolicy: 'IfNeeded' }),
    });
  }
  return webhooks;
}
