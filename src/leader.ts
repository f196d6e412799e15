import { AuditController } from './audit/controller.js';
import type { ApiServer } from './kube/api-server.js';
import { recorder } from './kube/events.js';
import { LEASES } from './kube/lease.js';
import { tlsSecretName } from './kube/names.js';
import { adopt } from './kube/owners.js';
import { SECRETS, type Resource } from './kube/resources.js';
import { NOTICE_INTERVAL_MS, reportLicenseProblems } from './license/notices.js';
import { rosterName } from './live/roster.js';
import { leaderNote, NOTE_ANNOTATION, podName, type Replica } from './ops/replica.js';
import { reconcileOn } from './runtime/changes.js';
import { messageOf } from './runtime/errors.js';
import { Rush } from './scope/rush.js';
import { ControllerContext } from './tenants/controller-context.js';
import { firstListed } from './tenants/license-gate.js';
import { runTenants } from './tenants/tenants.js';
import { asUserWorker } from './tenants/user-workers.js';
import type { ClusterKeys } from './unique/cluster-keys.js';

/**
 * All that only the leader does. Call it before the watches start. The function returned stands for election until the
 * replica is stopping, and resolves once the Lease is released.
 */
export function buildLeader(
  replica: Replica,
  api: ApiServer,
  keys: ClusterKeys,
): () => Promise<void> | undefined {
  const { installation, config, deps, scope, checker, admission, election, health, metrics, log } = replica;
  const { instance, namespace, tenants } = config;
  const { scheduler, memory } = admission;
  const rush = new Rush(api.clock, () => scheduler.hasReviews);
  scope.cache.subscribe((before, after) => {
    if (scope.moved(before, after)) rush.note();
  }, replica.stopping);
  const parts = { ...replica, api, giveWay: scheduler.giveWay, rush, memory };
  // What Events about Scopegate itself are attached to.
  const metadata = { namespace, name: podName(), uid: process.env.POD_UID };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata };
  const tenantOptions = tenants.enabled && {
    ...parts,
    config: tenants,
    templates: installation.templates,
    subscribers: installation.subscribers.map(asUserWorker),
    controllers: installation.controllers.map(asUserWorker),
    listed: firstListed(scope),
    pod,
  };

  function onStartedLeading(leading: AbortSignal): void {
    if (tenantOptions) {
      const context = new ControllerContext(
        instance,
        api,
        scope,
        deps.license,
        log,
        leading,
        scheduler.afterReviews,
      );
      void runTenants(context, tenantOptions);
    }
    // Before the audit, which asks it for duplicates.
    keys.lead(health, leading);
    // Tolerance needs the audit's passes for its record, even where nobody is told of them.
    if ((tenants.enabled && tenants.audit) || installation.snapshot.tolerate) {
      const audit = new AuditController(parts, leading);
      health.add('audit', () => audit.diagnose(), leading);
      metrics.exposeViolations(() => audit.openViolations(), leading);
      void audit.run();
    }
    const record = recorder(api, instance, log, { signal: leading }, NOTICE_INTERVAL_MS);
    if (checker) reportLicenseProblems(checker, pod, record, api.clock, leading);
    void reconcileOn([], api.clock, leading, () => adoptOwnObjects(replica, api, leading));
  }
  const annotations = (): Record<string, string> => ({
    [NOTE_ANNOTATION]: JSON.stringify(leaderNote(replica, 10)),
  });
  return () => election?.run({ onStartedLeading, annotations }, replica.stopping);
}

/** Resolves to the milliseconds until it should be tried again. */
async function adoptOwnObjects(
  { config, log }: Replica,
  api: ApiServer,
  leading: AbortSignal,
): Promise<number> {
  const objects: [Resource, string][] = [[LEASES, config.instance]];
  if (config.tls.mode === 'managed') objects.push([SECRETS, tlsSecretName(config.instance)]);
  if (config.live.policies) objects.push([LEASES, rosterName(config).name]);
  try {
    await adopt(api, config, objects, leading);
    return Infinity;
  } catch (error) {
    if (!leading.aborted)
      log.warn({ problem: messageOf(error) }, 'an uninstall may leave the Lease or the key behind');
    return 60_000;
  }
}
