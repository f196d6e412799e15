import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { z } from 'zod';
import type { AdmissionServer } from '../admission/server.js';
import type { Config } from '../config/schema.js';
import type { Installation } from '../installation.js';
import type { Election } from '../kube/lease.js';
import { selectorText } from '../kube/selector.js';
import type { LicenseChecker } from '../license/checker.js';
import { summarize, summarySchema } from '../license/summary.js';
import type { LivePolicies } from '../live/policies.js';
import type { Registration } from '../registration/registration.js';
import type { Dependencies } from '../rules/dependencies.js';
import { until } from '../runtime/changes.js';
import type { Health } from '../runtime/health.js';
import { digestOf } from '../runtime/json.js';
import type { Clock } from '../runtime/clock.js';
import type { Scope } from '../scope/scope.js';
import type { Metrics } from './metrics.js';

/** The leader keeps a LeaderNote here on its Lease, for those who have a kubeconfig and nothing else. */
export const NOTE_ANNOTATION = 'scopegate.dev/status';

export const podName = (): string => process.env.POD_NAME ?? hostname();

/** A restarted container must not take its predecessor's Lease for its own. */
export const replicaName = (): string => `${podName()}_${randomBytes(4).toString('hex')}`;

/** The parts of a running replica. */
export interface Replica extends Omit<Registration, 'start'> {
  /** Its name on the Lease. */
  name: string;
  installation: Installation;
  config: Config;
  deps: Dependencies;
  scope: Scope;
  checker: LicenseChecker | undefined;
  policies: LivePolicies;
  admission: AdmissionServer;
  election: Election | undefined;
  health: Health;
  metrics: Metrics;
  clock: Clock;
  log: Logger;
  /** Aborts when it starts to shut down. */
  stopping: AbortSignal;
}

export const noteSchema = z.object({
  license: summarySchema.optional(),
  certificateExpires: z.string().optional(),
  problems: z.array(z.string()).optional(),
  notes: z.array(z.string()).optional(),
});

export type LeaderNote = z.infer<typeof noteSchema>;

/** What `/debug/scope` answers. */
export interface ScopeReport extends LeaderNote {
  replica: string;
  leader: boolean;
  ready: boolean;
  mode: string;
  selector: string | null;
  watch: { ageSeconds: number; stale: boolean; problem?: string | undefined };
  digests: { scope: string; config: string };
  managed: string[];
}

/** A stale watch is not among these: it would make every replica unready at once. */
export function whyNotReady(replica: Replica): string | undefined {
  const { scope, checker, policies, certificates, registrars } = replica;
  if (replica.stopping.aborted) return 'shutting down';
  if (!scope.cache.hasSynced)
    return `waiting for the first list of namespaces${scope.cache.problem ? `: ${scope.cache.problem}` : ''}`;
  if (checker && !checker.watched.started) return 'reading the licence Secrets';
  if (policies.waiting) return policies.waiting;
  if (certificates.accepted) return undefined;
  if (certificates.problem) return `no certificate: ${certificates.problem}`;
  const problem = registrars.map(({ stored }) => stored.cache.problem).find(Boolean);
  return `waiting for the registration to trust this replica's certificate${problem ? `: ${problem}` : ''}`;
}

/** Resolves when the replica is first ready, or when `signal` aborts. */
export function untilReady(replica: Replica, signal: AbortSignal): Promise<void> {
  const { scope, certificates, policies, checker } = replica;
  const sources = [scope.cache.health, certificates.changes, policies.changes, checker?.watched.changes];
  return until(sources, () => !whyNotReady(replica), signal);
}

export const licenseOf = (checker: LicenseChecker | undefined): LeaderNote['license'] =>
  checker && summarize(checker.watched.installed, checker.asOf);

export function leaderNote({ checker, certificates, health }: Replica, maxSecrets = Infinity): LeaderNote {
  const license = licenseOf(checker);
  const { expiry } = certificates;
  return {
    license: license && { ...license, secrets: license.secrets.slice(0, maxSecrets) },
    certificateExpires: expiry === undefined ? undefined : new Date(expiry).toISOString(),
    ...health.report(),
  };
}

export function scopeReport(replica: Replica): ScopeReport {
  const { scope, installation } = replica;
  const { cache } = scope;
  const rules = replica.deps.snapshots.current.digest;
  const managed = scope.managedNames().sort();
  return {
    replica: replica.name,
    leader: replica.election?.leading ?? false,
    ready: whyNotReady(replica) === undefined,
    mode: scope.mode,
    selector: selectorText(scope.matcher.requirements) || null,
    watch: { ageSeconds: Math.round(cache.ageMs) / 1000, stale: cache.stale, problem: cache.problem },
    digests: {
      scope: digestOf(managed.map((name) => [name, cache.get(name)?.metadata.uid])),
      // Of the configuration, and of the rules that are in force.
      config:
        rules === installation.snapshot.digest ? installation.digest : digestOf([installation.digest, rules]),
    },
    ...leaderNote(replica),
    managed,
  };
}
