import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { OpenViolations } from '../audit/tenant-audit.js';
import type { Decision } from '../rules/decide.js';
import type { Phase } from '../rules/rule.js';
import type { Namespace } from '../scope/namespace.js';
import { countStates } from '../tenants/states.js';
import { logCounts } from './log.js';
import { licenseOf, whyNotReady, type Replica } from './replica.js';

const BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];
const OUTCOMES = [
  'allowed',
  'patched',
  'denied',
  'unmanaged',
  'no-rules',
  'exempt',
  'invalid',
  'shed',
  'unavailable',
  'error',
];

const MAX_UNREPORTED = 500;

const newTally = (): { outcomes: Map<string, number>; durations: number[] } => ({
  outcomes: new Map(),
  durations: [],
});

/** One value, or one for each value of the metric's label. Undefined leaves the series out. */
type Reading = number | boolean | undefined | Record<string, number>;

type Options = { name: string; help: string; labelNames: string[]; registers: Registry[] };

function outcomeOf(result: Decision | number): string {
  if (result === 429) return 'shed';
  if (typeof result === 'number') return result < 500 ? 'invalid' : result === 503 ? 'unavailable' : 'error';
  return result.skipped ?? (!result.allowed ? 'denied' : result.patch.length > 0 ? 'patched' : 'allowed');
}

/** No label holds a namespace's name, so no series grows with the cluster. */
export class Metrics {
  readonly registry = new Registry();
  /** Counting here, and telling the library at each scrape, spares each review the hashing of its labels. */
  private readonly unreported = { validate: newTally(), mutate: newTally() };
  private readonly reviews = new Counter({
    ...this.options('reviews_total', 'Reviews, by webhook and outcome.', ['webhook', 'outcome']),
    collect: () => this.report(),
  });
  private readonly violations = new Counter(
    this.options('violations_total', 'Violations, by rule and action.', ['rule', 'action']),
  );
  private readonly failures = new Counter(
    this.options('rule_failures_total', 'Errors in rules, whatever their failure policy.', ['rule']),
  );
  private readonly duration = new Histogram({
    ...this.options('review_duration_seconds', 'From the first byte of a review to its answer.', ['webhook']),
    buckets: BUCKETS,
    collect: () => this.report(),
  });
  private openViolations: (() => OpenViolations[]) | undefined;

  constructor() {
    const help = 'What the audit finds in existing objects. Only the leader has it.';
    const open: Gauge = new Gauge({
      ...this.options('open_violations', help, ['rule', 'standing']),
      collect: () => {
        open.reset();
        for (const { count, ...labels } of this.openViolations?.() ?? []) open.inc(labels, count);
      },
    });
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
  }

  observe(webhook: Phase, result: Decision | number, seconds: number): void {
    const { outcomes, durations } = this.unreported[webhook];
    const outcome = outcomeOf(result);
    outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    if (durations.push(seconds) >= MAX_UNREPORTED) this.report();
    if (typeof result === 'number') return;
    for (const { rule, action } of result.findings) this.violations.inc({ rule, action });
    for (const { rule, outcome } of result.results)
      if (outcome === 'error') this.failures.inc({ rule: rule.name });
  }

  exposeViolations(read: () => OpenViolations[], signal: AbortSignal): void {
    this.openViolations = read;
    signal.addEventListener('abort', () => (this.openViolations = undefined), { once: true });
  }

  /** Everything else is read from the replica's own state at each scrape. */
  expose(replica: Replica): void {
    const read = (name: string, help: string, reading: () => Reading, label = ''): void => {
      const collect = (): void => {
        const value = reading();
        metric.reset();
        if (value === undefined) metric.remove({});
        else if (typeof value !== 'object') metric.inc(Number(value));
        else for (const [key, count] of Object.entries(value)) metric.inc({ [label]: key }, count);
      };
      const options = { ...this.options(name, help, label ? [label] : []), collect };
      const metric: Counter | Gauge = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    };
    const { scope, checker, certificates, registrars, config, health, policies, admission } = replica;
    const { counts, cache, matcher } = scope;
    const seconds = (ms: number | undefined): number | undefined => (ms ? ms / 1000 : undefined);
    const isTenant = (it: Namespace): boolean => scope.includes(it) && it.metadata.name !== matcher.own;
    const tenants = (): Reading =>
      config.tenants.enabled ? countStates(cache.values(), isTenant, config.instance) : undefined;

    read('live_reads_total', 'Namespaces read from the API server.', () => counts.reads);
    read('live_read_failures_total', 'Live reads that failed.', () => counts.failedReads);
    read(
      'live_read_fallbacks_total',
      'Checks whose live read failed: enforced from the cache, or left unanswered.',
      () => ({ enforced: counts.enforcedFromCache, unanswered: counts.unanswered }),
      'result',
    );
    read(
      'watch_age_seconds',
      'Time since the namespace watch was last heard from.',
      () => cache.ageMs / 1000,
    );
    read('watch_stale', '1 while the namespace watch cannot be trusted.', () => cache.stale);
    read('managed_namespaces', 'Namespaces in scope.', () => scope.managedNames().length);
    read('tenants', 'Tenants, by phase.', tenants, 'phase');
    read('leader', '1 on the replica that holds the Lease.', () => replica.election?.leading ?? false);
    read('ready', '1 while /readyz succeeds.', () => whyNotReady(replica) === undefined);
    read(
      'problems',
      'What "scopegate status" lists, by the part that has it.',
      () => health.problemCounts(),
      'part',
    );
    read(
      'policy_compilations_total',
      'Keys of policy ConfigMaps that were compiled.',
      () => policies.compilations,
    );
    read('in_flight_bytes', 'Bytes of the reviews being handled.', () => admission.memory.inFlight);
    read(
      'log_lines_dropped_total',
      'Log lines lost to a stalled reader or a full disk.',
      () => logCounts.dropped,
    );
    read('registration_writes_total', 'Writes to the webhook configurations.', () =>
      registrars.reduce((sum, { writes }) => sum + writes, 0),
    );
    read('registration_missing', '1 while a needed webhook configuration does not exist.', () =>
      registrars.some((registrar) => registrar.needed && registrar.stored.absent),
    );
    read('license_valid', '1 while a valid licence is in scope.', () => licenseOf(checker)?.licensed);
    read('license_expiry_timestamp_seconds', 'When the licence ends.', () =>
      seconds(Date.parse(licenseOf(checker)?.expires ?? '')),
    );
    read('certificate_expiry_timestamp_seconds', 'When the serving certificate ends.', () =>
      seconds(certificates.expiry),
    );
  }

  private report(): void {
    for (const [webhook, { outcomes, durations }] of Object.entries(this.unreported)) {
      // A series that starts at zero lets rate() see its first increase.
      for (const outcome of OUTCOMES) this.reviews.inc({ webhook, outcome }, outcomes.get(outcome) ?? 0);
      outcomes.clear();
      for (const seconds of durations.splice(0)) this.duration.observe({ webhook }, seconds);
    }
  }

  private options(name: string, help: string, labelNames: string[]): Options {
    return { name: `scopegate_${name}`, help, labelNames, registers: [this.registry] };
  }
}
