import type { Logger } from 'pino';
import { loadSources, type Installation } from '../installation.js';
import { ApiServer } from '../kube/api-server.js';
import type { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { recorder } from '../kube/events.js';
import { hasStatus } from '../kube/http.js';
import { CONFIG_MAPS } from '../kube/resources.js';
import { manifestFiles } from '../manifests/files.js';
import type { Decision } from '../rules/decide.js';
import { linkAll } from '../rules/loading/policy-files.js';
import type { AdmissionRequest } from '../rules/request.js';
import type { Phase } from '../rules/rule.js';
import type { Snapshot, SnapshotSource } from '../rules/snapshot.js';
import { Notifier, reconcileOn } from '../runtime/changes.js';
import type { Clock } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { watchFiles } from '../runtime/files.js';
import type { Diagnosis } from '../runtime/health.js';
import type { KubeObject } from '../runtime/object.js';
import { ScopeUnknownError } from '../scope/scope.js';
import { isCopy, liveQuery, readLive } from './accepted.js';
import { adviser, checkWrite, EXEMPT, touchesSource } from './check.js';
import { describeRefusal, inForceOptions, policiesInForce, type InForce } from './in-force.js';
import { isSource, sourcesIn, versionOf } from './sources.js';

const RETRY_MS = 1000;
const EVENT_INTERVAL_MS = 600_000;

/** Starts each of this part's problems. */
export const LIVE_PROBLEM = 'live policies: ';

export interface LiveOptions {
  installation: Installation;
  snapshots: SnapshotSource;
  cluster: Cluster;
  clock: Clock;
  log: Logger;
}

/** Keeps the snapshot equal to the configuration's policies and the labelled ConfigMaps. */
export class LivePolicies {
  readonly changes = new Notifier();
  /** Why the first snapshot is not there yet. */
  waiting: string | undefined;
  /** Of the sources that the snapshot was made from. */
  version: string | undefined;
  /** The same, once all that is accepted of them is stored too. */
  storedVersion: string | undefined;
  private readonly cache: Cache;
  private readonly inForceOptions;
  private readonly advise;
  private readonly reloaded = new Notifier();
  private inForce: InForce | undefined;
  /** The accepted copies, where the cluster is a folder and cannot be written to. */
  private readonly unwritten = new Map<string | undefined, KubeObject>();
  private readonly failures: { files?: string | undefined; store?: string | undefined } = {};
  private announced = new Set<string>();

  constructor(
    private readonly options: LiveOptions,
    /** Awaited before a snapshot is published. */
    private readonly prepare: (next: Snapshot) => Promise<void>,
  ) {
    const query = liveQuery(options.installation.config);
    this.cache = options.cluster.caches.get({ resource: CONFIG_MAPS, query });
    this.inForceOptions = inForceOptions(options.installation);
    this.advise = adviser(options.installation, options.cluster);
    if (this.enabled) this.waiting = 'waiting for the first list of policy ConfigMaps';
  }

  private get enabled(): boolean {
    return this.options.installation.config.live.policies;
  }

  get compilations(): number {
    return this.inForceOptions.compiler.compilations;
  }

  start(signal: AbortSignal): void {
    const { installation, cluster, clock, log } = this.options;
    const isFolder = !(cluster instanceof ApiServer);
    const files = (): string[] => manifestFiles(installation.config.policies);
    if (isFolder) watchFiles(files, clock, signal, () => this.reloadFiles());
    if (this.enabled) this.cache.use(signal);
    else if (isFolder) this.cache.replace([]);
    else return;
    void reconcileOn([this.cache, this.cache.health, this.reloaded], clock, signal, () =>
      this.reconcile(signal).catch((error: unknown) => {
        log.error({ err: error }, 'policies not updated');
        return RETRY_MS;
      }),
    );
  }

  diagnose(): Diagnosis {
    const { refused = [], superseded = [], linked } = this.inForce ?? {};
    const { problem } = this.cache;
    const problems = [
      ...refused.map(describeRefusal),
      ...(linked?.problems ?? []),
      ...Object.values(this.failures).flatMap((failure) => failure ?? []),
      ...(problem ? [`cannot watch the ConfigMaps: ${problem}`] : []),
    ];
    return {
      problems: problems.map((line) => LIVE_PROBLEM + line),
      notes: [...superseded, ...(linked?.dangling ?? [])],
    };
  }

  protects(request: AdmissionRequest): boolean {
    return this.enabled && touchesSource(request, this.inForceOptions.home);
  }

  /** Decides a write to a policy ConfigMap. Rules never judge one, or a bad rule could block its own repair. */
  intercept(phase: Phase, request: AdmissionRequest): Promise<Decision> | Decision | undefined {
    if (this.protects(request)) {
      const { object } = request;
      return phase === 'validate' && isSource(object, this.inForceOptions.home.instance)
        ? this.check(object as KubeObject)
        : EXEMPT;
    }
    if (this.waiting) throw new ScopeUnknownError(this.waiting);
    return undefined;
  }

  private async check(written: KubeObject): Promise<Decision> {
    // The watch may not have delivered the ConfigMap that was applied just before this one.
    const reading = readLive(this.options.cluster, this.inForceOptions.home, { timeoutMs: 2000 });
    const stored = await reading.catch(() => [...this.cache.values()]);
    return checkWrite(this.inForceOptions, stored, written, this.advise);
  }

  private reloadFiles(): void {
    try {
      const base = loadSources(this.options.installation.config);
      linkAll(base);
      this.inForceOptions.base = base;
      this.failures.files = undefined;
    } catch (error) {
      this.failures.files = `${messageOf(error)} (the last good policy files stay in force)`;
    }
    this.reloaded.notify();
  }

  private async reconcile(signal: AbortSignal): Promise<number> {
    const { installation, snapshots, log } = this.options;
    // The cache tells of a list item by item, so let it finish.
    await Promise.resolve();
    if (!this.cache.hasSynced) {
      if (this.cache.problem) this.waiting = `cannot list the policy ConfigMaps: ${this.cache.problem}`;
      this.changes.notify();
      return Infinity;
    }
    const configMaps = [...this.cache.values(), ...this.unwritten.values()];
    await this.inForceOptions.compiler.prepare(sourcesIn(configMaps, installation.config.instance));
    const inForce = await policiesInForce(this.inForceOptions, configMaps);
    const next = installation.snapshotOf(inForce.linked);
    if (next.digest !== snapshots.current.digest) await this.prepare(next);
    this.inForce = inForce;
    this.version = versionOf(configMaps, installation.config.instance);
    const before = snapshots.current;
    snapshots.publish(next);
    const { digest, rules } = snapshots.current;
    if (digest !== before.digest) log.info({ rules: rules.length, digest }, 'policies changed');

    // Without the chart's policies, a replica would look healthy and admit what it was installed to refuse.
    const missing = inForce.refused.find(({ source, hasFallback }) => source.fromChart && !hasFallback);
    if (this.waiting) this.waiting = missing && describeRefusal(missing);
    this.announce(inForce, signal);
    this.changes.notify();

    const stored = await this.store(inForce, signal);
    if (stored) this.storedVersion = this.version;
    this.changes.notify();
    return stored ? Infinity : RETRY_MS;
  }

  /** Logs each problem and notice once, and leaves an Event on a source that is refused. */
  private announce({ refused, linked }: InForce, signal: AbortSignal): void {
    const { installation, cluster, log } = this.options;
    const { problems = [], notes = [] } = this.diagnose();
    const isNew = (line: string): boolean =>
      !this.announced.has(line) && !installation.notices.includes(line);
    for (const problem of problems.filter(isNew)) log.error(problem);
    for (const notice of [...notes, ...linked.notices].filter(isNew)) log.warn(notice);
    if (cluster instanceof ApiServer) {
      const record = recorder(cluster, installation.config.instance, log, { signal }, EVENT_INTERVAL_MS);
      // No Event for a source whose parts differ in revision: that happens for a moment in every Helm upgrade.
      for (const refusal of refused.filter(({ source }) => source.files)) {
        const message = describeRefusal(refusal);
        if (isNew(LIVE_PROBLEM + message))
          void record(refusal.source.head, { type: 'Warning', reason: 'PoliciesRefused', message });
      }
    }
    this.announced = new Set([...problems, ...notes, ...linked.notices]);
  }

  /** Any replica does this, so a change never waits for a leader. They all write the same. */
  private async store({ unstored, orphans }: InForce, signal: AbortSignal): Promise<boolean> {
    const { cluster: api } = this.options;
    if (!(api instanceof ApiServer)) {
      for (const { metadata } of orphans) this.unwritten.delete(metadata.name);
      for (const copy of unstored) this.unwritten.set(copy.metadata.name, copy);
      return true;
    }
    const call = { timeoutMs: 3000, signal };
    const write = (copy: KubeObject): Promise<unknown> => {
      const { namespace, name = '', resourceVersion } = copy.metadata;
      if (resourceVersion) return api.merge(CONFIG_MAPS, { namespace, name }, copy, call);
      return api.create(CONFIG_MAPS, copy, call).catch(async (error: unknown) => {
        const rival = hasStatus(error, 409) && (await api.get(CONFIG_MAPS, { namespace, name }, call));
        const isUnseen = rival && !isCopy(rival, this.inForceOptions.home.instance);
        throw isUnseen ? new Error(`the ConfigMap ${name} has lost its label; delete it`) : error;
      });
    };
    const writes = [...unstored.map(write), ...orphans.map((copy) => api.delete(CONFIG_MAPS, copy, call))];
    const errors = (await Promise.allSettled(writes)).flatMap((it) =>
      it.status === 'rejected' ? [it.reason as unknown] : [],
    );
    // A conflict is another replica's write, which the watch is about to deliver.
    const failure = errors.find((error) => !hasStatus(error, 404, 409));
    this.failures.store = failure ? `cannot store the accepted text: ${messageOf(failure)}` : undefined;
    return errors.length === 0;
  }
}
