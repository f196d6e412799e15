import type { ApiServer } from '../kube/api-server.js';
import { NAMESPACES } from '../kube/resources.js';
import { negate, selectorText, type Requirement } from '../kube/selector.js';
import type { LicenseSummary } from '../license/summary.js';
import { probe, untried } from '../registration/probe.js';
import type { Registrar } from '../registration/registrar.js';
import { unservedResources } from '../rules/spelling/unserved.js';
import { reconcileOn } from '../runtime/changes.js';
import { systemClock } from '../runtime/clock.js';
import type { Diagnosis } from '../runtime/health.js';
import { licenseOf, type Replica } from './replica.js';

export const HEALTHY_INTERVAL_MS = 30_000;
export const UNHEALTHY_INTERVAL_MS = 5000;
const NOTABLE_SKEW_MS = 60_000;

/** Looks for what can be wrong while a replica runs and is ready. */
export function startChecks(replica: Replica, api: ApiServer, signal: AbortSignal): void {
  const { health, config, checker, registrars, election, clock, log } = replica;
  const { snapshots } = replica.deps;

  let unserved: string[] = [];
  health.add('rules', () => ({ problems: unserved }), signal);
  void reconcileOn([snapshots], clock, signal, async () => {
    // An API server that cannot be read is reported by the watches.
    const found = await unservedResources(snapshots.current.rules, api).catch(() => unserved);
    for (const problem of found) if (!unserved.includes(problem)) log.warn(problem);
    unserved = found;
    return found.length > 0 ? UNHEALTHY_INTERVAL_MS : HEALTHY_INTERVAL_MS * 10;
  });

  health.add('clock', () => skew(replica.name, systemClock.now() - clock.now()), signal);
  if (checker) health.add('licence', () => ({ problems: graceOf(licenseOf(checker), clock.now()) }), signal);
  if (registrars.length === 0 || !election) return;
  const leftOut = new Map<Registrar, string[]>();
  health.add('registration', () => diagnoseRegistration(replica, leftOut), signal);
  for (const registrar of registrars) {
    void reconcileOn([registrar.changes], clock, signal, async () => {
      const known = leftOut.get(registrar) ?? [];
      leftOut.set(registrar, await namespacesFailing(registrar.additions, api).catch(() => known));
      return UNHEALTHY_INTERVAL_MS;
    });
  }

  // The leader's dry runs. One failure is not reported, since it may only have met a replica that starts or stops.
  let failing: { since: number; problem: string; reported?: true } | undefined;
  health.add('webhook', () => ({ problems: failing?.reported && [failing.problem] }), signal);
  const changes = [election.changes, ...registrars.map((registrar) => registrar.changes)];
  void reconcileOn(changes, clock, signal, async () => {
    const leading = election.signal;
    const problem = leading && (await probe(api, config, leading).catch(untried));
    const now = clock.monotonic();
    failing = problem ? { since: now, ...failing, problem } : undefined;
    if (failing && !failing.reported && now - failing.since >= UNHEALTHY_INTERVAL_MS) {
      failing.reported = true;
      log.error({ problem }, 'the dry run through the webhook fails');
    }
    return !leading ? Infinity : problem ? UNHEALTHY_INTERVAL_MS : HEALTHY_INTERVAL_MS;
  });
}

/** A licence in its grace period still counts, but somebody has to act. */
export function graceOf(license: LicenseSummary | undefined, now: number): string[] {
  return license?.licensed && Date.parse(license.expires ?? '') <= now
    ? [license.note ?? 'the licence has expired, and is in its grace period']
    : [];
}

function skew(name: string, aheadMs: number): Diagnosis {
  if (Math.abs(aheadMs) < NOTABLE_SKEW_MS) return {};
  const off = `${Math.round(Math.abs(aheadMs) / 60_000)} min ${aheadMs > 0 ? 'ahead of' : 'behind'}`;
  return { notes: [`the clock of ${name} is ${off} the API server's, which it goes by instead`] };
}

/** The API server is asked, since the cache holds only the labels that the scope names. */
async function namespacesFailing(requirements: readonly Requirement[], api: ApiServer): Promise<string[]> {
  const names = new Set<string>();
  for (const requirement of requirements) {
    const query = { labels: [negate(requirement)], metadataOnly: true };
    for await (const { metadata } of api.list(NAMESPACES, query)) names.add(metadata.name ?? '');
  }
  return [...names];
}

function diagnoseRegistration({ registrars, scope }: Replica, leftOut: Map<Registrar, string[]>): Diagnosis {
  const problems = registrars.flatMap(({ problem }) => problem ?? []);
  const notes: string[] = [];
  for (const registrar of registrars) {
    const { kind, additions } = registrar;
    if (additions.length === 0) continue;
    const added = `the cluster keeps adding ${selectorText(additions)} to the selectors of the ${kind}`;
    const hidden = (leftOut.get(registrar) ?? []).filter((name) => scope.seemsManaged(name));
    if (hidden.length > 0)
      problems.push(`${added}, which leaves these namespaces unchecked: ${hidden.join(', ')}`);
    else notes.push(`${added}; that hides no managed namespace, and is left`);
  }
  return { problems, notes };
}
