import type { Logger } from 'pino';
import type { Config } from '../config/schema.js';
import type { Cluster, Query } from '../kube/cluster.js';
import { sharedFreshRead } from '../kube/fresh-read.js';
import { sleep, within } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { READ_BUDGET_MS, type Scope } from '../scope/scope.js';
import { entitlement, type Clock, type LicenseCheck } from './entitlement.js';
import { Fetcher, type Installed } from './fetcher.js';
import type { Key } from './keys.js';
import { LicenseUnknownError } from './license.js';
import { listLicenses } from './listed.js';
import { verifyToken } from './token.js';
import { WatchedLicenses, type Reading } from './watched.js';

export const LICENSE_LABEL = 'scopegate.dev/license';

/** Refusals may cause this many lists across the cluster in a row, and then one in each interval. */
const LISTS_IN_A_ROW = 10;
const LIST_INTERVAL_MS = 500;
/** How long a refusal waits for its lists while the watch works. A call through the `outside` entry has 1,750 ms. */
const PATIENCE_MS = LIST_INTERVAL_MS + READ_BUDGET_MS;
/** This many of the namespaces that hold a granting licence are asked before the whole cluster is. */
const HOLDERS_ASKED = 3;
const EVERYWHERE = '';

/** Readings on their way, which may first have to be listed. None of the inner promises rejects. */
type Source = Promise<Promise<Reading>[]>;
type Grants = (licenses: readonly Installed[]) => boolean;

/** Says what the licence Secrets in scope grant: by the watches, and by the API server where those may be behind. */
export class LicenseChecker {
  readonly watched: WatchedLicenses;
  private readonly list: (namespace: string, timeoutMs?: number) => Source;
  private readonly listFresh: (namespace: string) => Source;
  /** Each list across the cluster moves this on by one interval. The next may start an interval after it. */
  private listedUntil = -Infinity;
  private nextList: Promise<void> | undefined;

  constructor(
    readonly config: NonNullable<Config['license']>,
    keys: readonly Key[],
    private readonly cluster: Cluster,
    private readonly scope: Scope,
    private readonly log: Logger,
  ) {
    const labels: Query['labels'] = [{ key: LICENSE_LABEL, operator: 'In', values: [config.product] }];
    const query = {
      namespace: config.from === 'own' ? scope.matcher.own : undefined,
      labels,
      metadataOnly: true,
    };
    const fetcher = new Fetcher(cluster, labels, (token) => verifyToken(token, keys, config.product), log);
    this.watched = new WatchedLicenses({ cluster, scope, query }, fetcher, log);
    this.list = (namespace, timeoutMs) =>
      listLicenses(
        { cluster, scope, query: { ...query, namespace: query.namespace ?? (namespace || undefined) } },
        fetcher,
        {
          signal: timeoutMs === undefined ? undefined : AbortSignal.timeout(timeoutMs),
        },
      );
    const budgetMs = 2 * READ_BUDGET_MS;
    const inOne = sharedFreshRead((namespace) => this.list(namespace, budgetMs), {
      budgetMs,
      concurrency: 8,
    });
    const inAll = sharedFreshRead(
      () => {
        const earliest = this.cluster.clock.monotonic() - LISTS_IN_A_ROW * LIST_INTERVAL_MS;
        this.listedUntil = Math.min(
          Math.max(this.listedUntil, earliest) + LIST_INTERVAL_MS,
          this.cluster.clock.monotonic(),
        );
        return this.list(EVERYWHERE, budgetMs);
      },
      { budgetMs, concurrency: 1 },
    );
    this.listFresh = (namespace) => (namespace === EVERYWHERE ? inAll : inOne)(namespace);
  }

  start(signal: AbortSignal): void {
    this.watched.start(signal);
  }

  /** By the API server's date, so that replicas agree on the moment of expiry. */
  get clock(): Clock {
    return { now: this.cluster.clock.now(), graceDays: this.config.graceDays };
  }

  /** By the watches alone, which may lag. Of many Secrets in a namespace that are alike, it has only a few. */
  installed(): Installed[] {
    return this.watched.installed;
  }

  /** Whether every licence Secret in scope has been read, as far as the watches can tell. */
  get complete(): boolean {
    return this.watched.complete;
  }

  /** The licences in scope, as the API server has them at some moment after this call. */
  async readLive(): Promise<Installed[]> {
    const { installed, errors } = merged(await Promise.all(await this.list(EVERYWHERE)));
    if (errors.length > 0) throw errors[0];
    return installed;
  }

  /** `namespace` is the request's, where a licence that came with it would be. */
  async check(feature?: string, namespace?: string): Promise<LicenseCheck> {
    const { watched } = this;
    const grants = (licenses: readonly Installed[]): boolean =>
      entitlement(licenses, feature, this.clock).licensed;
    const cached = entitlement(watched.signed, feature, this.clock);
    const trusted = watched.current && this.scope.mode !== 'exact';
    if (cached.licensed && trusted) return cached;

    const granting = watched.signed.filter((license) => grants([license]));
    const holders = [...new Set(granting.map(({ secret }) => secret.metadata.namespace ?? ''))];
    let reading = await this.gather(holders.slice(0, HOLDERS_ASKED).map(this.listFresh), grants);
    // While the API server cannot be read, the licences already known go on counting.
    if (!grants(reading.installed) && reading.errors.length === 0)
      reading = await this.search(namespace, trusted, grants);

    const live = entitlement(reading.installed, feature, this.clock);
    // The reading ends at the first licence that grants, which may not be the renewal.
    if (live.licensed) return cached.licensed && !cached.warning ? cached : live;
    if (reading.errors.length === 0) return live;
    // The cause may name another tenant's Secret, so it goes to the log alone.
    this.log.warn({ problem: messageOf(reading.errors[0]) }, 'could not read the licences');
    if (cached.licensed) return cached;
    throw new LicenseUnknownError('could not check the licence, because reading it failed; try again');
  }

  /** Looks for a licence that the watch has not delivered yet. */
  private async search(namespace: string | undefined, trusted: boolean, grants: Grants): Promise<Reading> {
    const orWatch = (source: Source): Source =>
      within(PATIENCE_MS, source).catch((error: unknown) => {
        // Enough junk makes a list slow, and that must not turn a refusal into an error, which a rule may ignore.
        if ((error as Error).name === 'TimeoutError') return [this.watched.read()];
        throw error;
      });
    const anywhere = this.config.from !== 'own';
    const sources = [
      ...(anywhere && namespace ? [this.listFresh(namespace)] : []),
      anywhere ? this.allowance().then(() => this.listFresh(EVERYWHERE)) : this.listFresh(EVERYWHERE),
    ];
    return this.gather(trusted ? sources.map(orWatch) : sources, grants, trusted);
  }

  /** Resolves when the cluster may be listed again, for all who wait at once, so that they share that list. */
  private async allowance(): Promise<void> {
    const waitMs = this.listedUntil + LIST_INTERVAL_MS - this.cluster.clock.monotonic();
    if (waitMs > 0)
      await (this.nextList ??= sleep(waitMs, undefined, this.cluster.clock).finally(
        () => (this.nextList = undefined),
      ));
  }

  /** The first reading that grants, or else all of them. With `orWatch`, what the watch delivers meanwhile counts. */
  private async gather(sources: Source[], grants: Grants, orWatch = false): Promise<Reading> {
    const done = new AbortController();
    const found = new Promise<Reading>((resolve, reject) => {
      const offer = (reading: Reading): Reading => {
        if (grants(reading.installed)) resolve(reading);
        return reading;
      };
      if (orWatch) {
        const look = (): void => void offer({ installed: this.watched.signed, errors: [] });
        this.watched.changes.subscribe(look, done.signal);
        look();
      }
      const all = sources.map((source) =>
        source.then((readings) => Promise.all(readings.map((it) => it.then(offer))).then(merged), failure),
      );
      Promise.all(all).then(merged).then(resolve, reject);
    });
    // One budget each for the list and its wait, for checking the scope of a Secret's namespace, and for fetching it.
    return within(3 * READ_BUDGET_MS, found, 'reading the licences')
      .catch(failure)
      .finally(() => done.abort());
  }
}

const failure = (error: unknown): Reading => ({ installed: [], errors: [error] });

const merged = (readings: Reading[]): Reading => ({
  installed: readings.flatMap(({ installed }) => installed),
  errors: readings.flatMap(({ errors }) => errors),
});
