import type { Config } from '../config/schema.js';
import { NAME_LABEL, POLICIES_LABEL } from '../kube/names.js';
import { PROBE_PATH } from '../rules/matching/version-paths.js';
import type { Operation } from '../rules/request.js';
import type { Phase } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { entriesFor, entryAt, type Entry, type Registration } from './entries.js';
import { PROBE_LABEL } from './probe.js';

const PROBE_TIMEOUT_SECONDS = 5;

/** All the entries of one webhook configuration, less their CA bundle: those of the rules, and Scopegate's own two. */
export function wantedEntries(
  config: Config,
  registration: Registration,
  snapshot: Snapshot,
  phase: Phase,
): Entry[] {
  const { instance, namespace, live } = config;
  /** Catches only the objects at home that have `label`. */
  const labelledAtHome = (
    label: string,
    group: string,
    resource: string,
    operations: Operation[],
  ): Pick<Entry, 'rules' | 'namespaceSelector' | 'objectSelector'> => ({
    rules: [
      { apiGroups: [group], apiVersions: ['v1'], resources: [resource], operations, scope: 'Namespaced' },
    ],
    namespaceSelector: { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: [namespace] }] },
    objectSelector: { matchExpressions: [{ key: label, operator: 'In', values: [instance] }] },
  });

  const entries = entriesFor(config, registration, snapshot, phase);
  if (live.policies && phase === 'validate') {
    entries.push({
      ...entryAt('policies', '/validate', config, registration),
      ...labelledAtHome(POLICIES_LABEL, '', 'configmaps', ['CREATE', 'UPDATE']),
      // With every replica down, it must still be possible to mend the policies.
      failurePolicy: 'Ignore',
      timeoutSeconds: registration.timeoutSeconds,
    });
  }
  if (entries.length > 0) {
    entries.push({
      ...entryAt(PROBE_PATH, `/${phase}/${PROBE_PATH}`, config, registration),
      ...labelledAtHome(PROBE_LABEL, 'coordination.k8s.io', 'leases', ['CREATE']),
      // So that a dry run says whether the API server can reach a replica, and if not, why.
      failurePolicy: 'Fail',
      timeoutSeconds: PROBE_TIMEOUT_SECONDS,
      ...(phase === 'mutate' && { reinvocationPolicy: 'IfNeeded' }),
    });
  }
  return entries;
}
