import type { Logger } from 'pino';
import type { Config } from '../config/schema.js';
import type { ApiServer } from '../kube/api-server.js';
import type { Unread } from '../kube/cluster.js';
import { recorder, type Recorder } from '../kube/events.js';
import { hasStatus } from '../kube/http.js';
import type { Resource } from '../kube/resources.js';
import { remembering, type License } from '../license/license.js';
import type { Dependencies } from '../rules/dependencies.js';
import type { Snapshot } from '../rules/snapshot.js';
import type { Pause } from '../runtime/budget.js';
import { reconcileOn } from '../runtime/changes.js';
import { messageOf } from '../runtime/errors.js';
import type { Diagnosis } from '../runtime/health.js';
import type { Memory } from '../runtime/memory.js';
import { WorkQueue } from '../runtime/queue.js';
import type { Rush } from '../scope/rush.js';
import { diagnose } from './diagnosis.js';
import { Informer } from './informer.js';
import { Records } from './records.js';
import { reportKind, Reports } from './reports.js';
import { targetsOf, type Target } from './targets.js';
import { TenantAudit, type OpenViolations, type Pass } from './tenant-audit.js';

/** How often it looks again at what no watch reports: permissions, licences, dates, new CRDs. */
const ROUND_MS = 20_000;
/** A burst of changes makes one pass. */
const BATCH_MS = 1000;
/** Where a kind is refused everywhere, only this many tenants ask again in each round. */
const RETRIES_PER_ROUND = 10;
/** An Event that an earlier leader wrote is not repeated. */
const EVENT_QUIET_MS = 3_600_000;

/** In place of a tenant's name: every tenant checks whether what its verdicts read has changed. */
const RECHECK_ALL = '';

const keyOf = ({ apiVersion, plural }: Resource): string => `${apiVersion} ${plural}`;

interface AuditOptions {
  config: Config;
  deps: Dependencies;
  api: ApiServer;
  giveWay: Pause;
  rush: Rush;
  memory: Memory;
  log: Logger;
}

/** Decides when each tenant is audited, for as long as this replica leads. */
export class AuditController {
  private readonly tenants = new Map<string, TenantAudit>();
  private targets: Target[] = [];
  /** One for each target, and for each other resource that verdicts read, such as owners. */
  private readonly informers = new Map<string, Informer>();
  private undiscovered: Unread[] = [];
  /** Null where no kind of report is served. */
  private reports: Reports | null | undefined;
  private readonly scheduled = new Set<string>();
  private readonly queue: WorkQueue;
  private readonly checking: WorkQueue;
  /** Events take a call or two each, so no pass waits for them. */
  private readonly telling: WorkQueue;
  private readonly record: Recorder;
  /** A "no" costs a list of Secrets, so all tenants share one answer for a round. */
  private license: License;
  private rounds = 0;
  /** The rules that the targets were found for. */
  private snapshot: Snapshot | undefined;
  private records: Records | undefined;
  private recordProblem: string | undefined;

  constructor(
    private readonly options: AuditOptions,
    private readonly signal: AbortSignal,
  ) {
    const { api, config, log } = options;
    const { clock } = api;
    this.license = remembering(options.deps.license);
    this.record = recorder(api, config.instance, log, { signal }, EVENT_QUIET_MS);
    const onError = (namespace: string, error: unknown): void =>
      log.warn({ namespace, problem: messageOf(error) }, 'audit failed; retrying');
    this.queue = new WorkQueue((name) => this.reconcile(name), { concurrency: 4, clock, signal, onError });
    this.checking = new WorkQueue((name) => this.recheck(name), { concurrency: 4, clock, signal, onError });
    this.telling = new WorkQueue((name) => this.tell(name), { concurrency: 4, clock, signal, onError });
  }

  async run(): Promise<void> {
    const { scope, snapshots, params } = this.options.deps;
    // Before the first list, every tenant would seem to have left.
    await scope.cache.synced;
    scope.cache.subscribe((before, after) => {
      const name = (after ?? before)?.metadata.name ?? '';
      const moved = scope.moved(before, after);
      if (moved) this.schedule(RECHECK_ALL);
      if (moved || snapshots.current.rules.some((rule) => rule.readsNamespace || rule.traits.opaque))
        this.invalidate(name);
    }, this.signal);
    params?.changes.subscribe(
      (name) => (name ? this.checking.add(name) : this.schedule(RECHECK_ALL)),
      this.signal,
    );
    if (snapshots.current.tolerate) {
      const { api, config } = this.options;
      const records = (this.records = new Records(api, config, (name) => this.schedule(name), this.signal));
      await records.cache.answered(this.signal);
      void records.cache.synced.then(() => this.scheduleAll());
    }
    let audited: unknown;
    await reconcileOn([snapshots], this.options.api.clock, this.signal, async () => {
      const snapshot = snapshots.current;
      await this.discover().catch((error: unknown) => {
        this.undiscovered = [{ what: 'the list of resources', problem: messageOf(error) }];
      });
      if (snapshot === audited) this.round();
      else for (const name of scope.managedNames()) this.invalidate(name);
      audited = snapshot;
      return this.undiscovered.length > 0 ? ROUND_MS / 4 : ROUND_MS;
    });
    for (const informer of this.informers.values()) informer.stop();
    this.reports?.stop();
  }

  openViolations(): OpenViolations[] {
    return [...this.tenants.values()].flatMap(({ open }) => open);
  }

  diagnose(): Diagnosis {
    const { tenants, undiscovered, reports } = this;
    return diagnose({
      tenants,
      undiscovered,
      reports,
      unkept: this.records?.cache.problem ?? this.recordProblem,
    });
  }

  private async discover(): Promise<void> {
    const { api, deps, config } = this.options;
    const snapshot = deps.snapshots.current;
    const { targets, unread } = await targetsOf(snapshot, api);
    const kind = config.tenants.reports ? await reportKind(api) : undefined;
    if (this.signal.aborted) return;
    this.undiscovered = unread;
    const before = this.targets;
    [this.targets, this.snapshot] = [targets, snapshot];
    for (const { resource } of before) {
      if (targets.some((it) => keyOf(it.resource) === keyOf(resource))) continue;
      this.informers.get(keyOf(resource))?.stop();
      this.informers.delete(keyOf(resource));
    }
    for (const { resource } of targets) this.informerOf(resource);
    for (const informer of this.informers.values()) informer.start();

    if (!config.tenants.reports || (kind && kind.apiVersion === this.reports?.resource.apiVersion)) return;
    if (kind) await this.reports?.retire(this.signal);
    this.reports?.stop();
    this.reports = kind ? new Reports(api, kind, config.instance, (name) => this.schedule(name)) : null;
    void this.reports?.cache.synced.then(() => this.scheduleAll());
  }

  private informerOf(resource: Resource): Informer {
    const { api, deps } = this.options;
    const key = keyOf(resource);
    let informer = this.informers.get(key);
    if (informer) return informer;
    informer = new Informer(api, resource, (namespace, name) => {
      for (const target of this.targets.filter((it) => keyOf(it.resource) === key)) {
        for (const home of namespace === undefined ? deps.scope.managedNames() : [namespace]) {
          this.tenants.get(home)?.results.get(target.key)?.invalidate(name);
          if (this.isTenant(home)) this.schedule(home);
        }
      }
    });
    this.informers.set(key, informer);
    if (!this.signal.aborted) informer.start();
    return informer;
  }

  private round(): void {
    this.rounds++;
    for (const { key, resource } of this.targets) {
      const all = [...this.tenants.values()].flatMap(({ results }) => results.get(key) ?? []);
      const failed = all.filter(({ failure }) => failure);
      const every = failed.length < all.length ? 1 : Math.ceil(failed.length / RETRIES_PER_ROUND);
      failed.forEach((results, index) => (index + this.rounds) % every === 0 && results.invalidate());
      if (!this.informerOf(resource).cache)
        for (const results of all) if (!results.failure) results.invalidate();
    }
    this.schedule(RECHECK_ALL);
  }

  private invalidate(name: string): void {
    this.tenants.get(name)?.invalidate();
    if (this.isTenant(name) || this.tenants.has(name)) this.schedule(name);
  }

  private schedule(name: string): void {
    if (this.scheduled.size === 0) this.options.api.clock.after(BATCH_MS, () => this.enqueue());
    this.scheduled.add(name);
  }

  private scheduleAll(): void {
    for (const name of this.options.deps.scope.managedNames()) this.schedule(name);
  }

  private enqueue(): void {
    if (this.scheduled.delete(RECHECK_ALL)) {
      this.license = remembering(this.options.deps.license);
      const now = this.options.deps.clock.now();
      for (const [name, tenant] of this.tenants)
        if (tenant.needsRecheck(now) || tenant.isDue(now)) this.checking.add(name);
    }
    for (const name of this.scheduled) this.queue.add(name);
    this.scheduled.clear();
  }

  private isTenant(name: string): boolean {
    const { scope } = this.options.deps;
    const namespace = scope.cache.get(name);
    return name !== scope.matcher.own && scope.includes(namespace) && !namespace?.metadata.deletionTimestamp;
  }

  private async reconcile(name: string): Promise<void> {
    const { signal } = this;
    const { deps, giveWay, rush, config } = this.options;
    // Replacements wait for the record, so that is never put off.
    if (!this.records) await rush.over(signal);
    if (!this.isTenant(name)) {
      this.tenants.delete(name);
      await this.records?.remove(name);
      return await this.reports?.remove(name, signal);
    }
    // Wait for the informers. A list before that could miss a change, and a new leader's report would lack rows.
    if (!this.snapshot || this.targets.some(({ resource }) => !this.informerOf(resource).answered)) return;

    const tenant = this.tenants.get(name) ?? new TenantAudit(name, this.record, giveWay);
    this.tenants.set(name, tenant);
    const pass = this.pass();
    await tenant.refresh(pass);
    const namespace = deps.scope.cache.get(name);
    if (!namespace || !this.isTenant(name) || signal.aborted) return;
    const failure =
      this.records &&
      (await tenant.record(this.records, pass).then(
        () => undefined,
        (error: unknown) => ({ error }),
      ));
    this.recordProblem = failure && hasStatus(failure.error, 403) ? messageOf(failure.error) : undefined;
    if (config.tenants.enabled && config.tenants.audit) {
      await tenant.publish(namespace, this.reports ?? undefined, signal);
      this.telling.add(name);
    }
    if (failure) throw failure.error;
  }

  private async recheck(name: string): Promise<void> {
    await this.options.giveWay();
    const tenant = this.tenants.get(name);
    await tenant?.recheck(this.pass());
    if (tenant?.isDue(this.options.deps.clock.now())) this.queue.add(name);
  }

  private pass(): Pass {
    const { api, deps, memory } = this.options;
    return {
      deps: { ...deps, license: this.license, records: async (name) => this.records?.get(name) },
      snapshot: this.snapshot ?? deps.snapshots.current,
      cluster: api,
      memory,
      targets: this.targets,
      informerOf: (resource) => this.informerOf(resource),
      signal: this.signal,
    };
  }

  private async tell(name: string): Promise<void> {
    if (await this.tenants.get(name)?.announcer.tell()) this.telling.add(name);
  }
}
