import type { Logger } from 'pino';
import { AuditController } from './audit/controller.js';
import type { Installation } from './installation.js';
import type { ApiServer } from './kube/api-server.js';
import { recorder } from './kube/events.js';
import { Election, LEASES } from './kube/lease.js';
import { tlsSecretName } from './kube/names.js';
import { adopt, ownersOfNew } from './kube/owners.js';
import { SECRETS, type Resource } from './kube/resources.js';
import type { LicenseChecker } from './license/checker.js';
import { NOTICE_INTERVAL_MS, reportLicenseProblems } from './license/notices.js';
import { rosterName } from './live/roster.js';
import type { Metrics } from './ops/metrics.js';
import { leaderNote, NOTE_ANNOTATION, podName, type Replica } from './ops/replica.js';
import type { Dependencies } from './rules/dependencies.js';
import type { Pause } from './runtime/budget.js';
import { reconcileOn } from './runtime/changes.js';
import type { Clock } from './runtime/clock.js';
import { messageOf } from './runtime/errors.js';
import type { Health } from './runtime/health.js';
import type { Memory } from './runtime/memory.js';
import type { KubeObject } from './runtime/object.js';
import { ControllerContext } from './tenants/controller-context.js';
import { firstListed } from './tenants/license-gate.js';
import { runTenants } from './tenants/tenants.js';
import { asUserWorker } from './tenants/user-workers.js';

export interface LeaderParts {
  /** This replica's name on the Lease. */
  name: string;
  installation: Installation;
  api: ApiServer;
  deps: Dependencies;
  checker: LicenseChecker | undefined;
  health: Health;
  metrics: Metrics;
  /** Yields to admission. */
  giveWay: Pause;
  memory: Memory;
  clock: Clock;
  log: Logger;
}

/** Started each time this replica becomes the leader. It must stop when `leading` aborts. */
type Runnable = (leading: AbortSignal) => void;

/** Called once, before the watches start; `signal` lasts as long as the replica. Undefined if it is switched off. */
type Setup = (parts: LeaderParts, signal: AbortSignal) => Runnable | undefined;

/** All that only the leader does. */
const LEADER_WORK: Setup[] = [tenantLifecycle, audit, licenseNotices, adoption];

export interface Leader {
  election: Election;
  /** Stands for election, and reports on `replica` in the Lease while it leads. */
  start(replica: Replica): void;
  /** Stops the work, and resolves once the Lease is released. */
  resign(): Promise<void>;
}

export function buildLeader(parts: LeaderParts, signal: AbortSignal): Leader {
  const { name: identity, api, clock, log } = parts;
  const { instance: name, namespace, server } = parts.installation.config;
  const election = new Election({
    api,
    name,
    namespace,
    identity,
    leaseSeconds: server.leaseSeconds,
    owners: () => ownersOfNew(api, { instance: name, namespace }),
    clock,
    log,
  });
  const runnables = LEADER_WORK.map((setup) => setup(parts, signal));
  const campaigning = new AbortController();
  let campaign: Promise<void> | undefined;
  return {
    election,
    start(replica) {
      campaign = election.run(
        {
          onStartedLeading: (leading) => runnables.forEach((run) => run?.(leading)),
          annotations: () => ({ [NOTE_ANNOTATION]: JSON.stringify(leaderNote(replica, 10)) }),
        },
        campaigning.signal,
      );
    },
    async resign() {
      campaigning.abort();
      await campaign;
    },
  };
}

function tenantLifecycle(parts: LeaderParts): Runnable | undefined {
  const { installation, api, deps, log } = parts;
  const { config, templates } = installation;
  if (!config.tenants.enabled) return undefined;
  const subscribers = installation.subscribers.map(asUserWorker);
  const controllers = installation.controllers.map(asUserWorker);
  const [listed, pod] = [firstListed(deps.scope), ownPod(config.namespace)];
  return (leading) => {
    const context = new ControllerContext(config.instance, api, deps.scope, deps.license, log, leading);
    void runTenants(context, {
      ...parts,
      config: config.tenants,
      templates,
      subscribers,
      controllers,
      listed,
      pod,
    });
  };
}

function audit({ installation: { config }, health, metrics, ...parts }: LeaderParts): Runnable | undefined {
  if (!config.tenants.enabled || !config.tenants.audit) return undefined;
  return (leading) => {
    const controller = new AuditController({ ...parts, config }, leading);
    health.add('audit', () => controller.diagnose(), leading);
    metrics.exposeViolations(() => controller.openViolations(), leading);
    void controller.run();
  };
}

function licenseNotices({ installation, api, checker, log }: LeaderParts): Runnable | undefined {
  if (!checker) return undefined;
  const { instance, namespace } = installation.config;
  return (leading) => {
    const record = recorder(api, instance, log, leading, NOTICE_INTERVAL_MS);
    reportLicenseProblems(checker, ownPod(namespace), record, leading);
  };
}

function adoption({ installation: { config }, api, clock, log }: LeaderParts): Runnable {
  const objects: [Resource, string][] = [[LEASES, config.instance]];
  if (config.tls.mode === 'managed') objects.push([SECRETS, tlsSecretName(config.instance)]);
  if (config.live.policies) objects.push([LEASES, rosterName(config).name]);
  return (leading) =>
    void reconcileOn([], clock, leading, () =>
      adopt(api, config, objects, leading).then(
        () => Infinity,
        (error: unknown) => {
          if (!leading.aborted)
            log.warn({ problem: messageOf(error) }, 'an uninstall may leave the Lease or the key behind');
          return 60_000;
        },
      ),
    );
}

/** What Events about Scopegate itself are attached to. */
function ownPod(namespace: string): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace, name: podName(), uid: process.env.POD_UID },
  };
}
