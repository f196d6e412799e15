import type { Logger } from 'pino';
import type { Config } from '../config/schema.js';
import { Cache } from '../kube/cache.js';
import type { Cluster, Query } from '../kube/cluster.js';
import { sharedFreshRead } from '../kube/fresh-read.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import { backoff, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { scopedReader, type ScopedReader } from '../scope/reader.js';
import { READ_BUDGET_MS, type Scope } from '../scope/scope.js';
import { entitlement, type Clock, type LicenseCheck } from './entitlement.js';
import type { Key } from './keys.js';
import { LicenseUnknownError } from './license.js';
import { malformed, verifyToken, type Checked } from './token.js';

export const LICENSE_LABEL = 'scopegate.dev/license';

export type Installed = Checked & { secret: KubeObject };

/** One Secret that cannot be read must not hide the others, so its error comes beside them. */
interface Reading {
  installed: Installed[];
  errors: unknown[];
}

/** A watch's metadata includes annotations, and `kubectl apply` keeps a copy of the data in one. */
function identity({ metadata: { name, namespace, uid, resourceVersion } }: KubeObject): KubeObject {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace, uid, resourceVersion } };
}

const versionOf = ({ metadata }: KubeObject): string =>
  `${keyOf(metadata)} ${metadata.uid} ${metadata.resourceVersion}`;

/** Finds the licence Secrets in scope. Each version is verified once; scope and clock are compared on each use. */
export class LicenseChecker {
  readonly cache = new Cache(identity);
  private readonly read: () => Promise<Reading>;
  private readonly verified = new Map<string, Installed>();
  private readonly loading = new Map<string, Promise<Installed | undefined>>();
  private readonly query: Query;
  private readonly reader: ScopedReader;

  constructor(
    readonly config: NonNullable<Config['license']>,
    private readonly keys: readonly Key[],
    private readonly cluster: Cluster,
    private readonly scope: Scope,
    private readonly log: Logger,
    private readonly now: () => number = Date.now,
  ) {
    this.query = {
      namespace: config.from === 'own' ? scope.matcher.own : undefined,
      labels: [{ key: LICENSE_LABEL, operator: 'In', values: [config.product] }],
      metadataOnly: true,
    };
    this.reader = scopedReader(cluster, scope, { timeoutMs: READ_BUDGET_MS });
    // A list, then each Secret's namespace, then the Secret.
    const read = sharedFreshRead(() => this.list(), { budgetMs: 3 * READ_BUDGET_MS, concurrency: 1 });
    this.read = () => read('');
  }

  start(signal: AbortSignal): void {
    let wake = (): void => {};
    let dirty = true;
    const changed = (): void => {
      dirty = true;
      wake();
    };
    this.cache.subscribe(changed, signal);
    this.scope.cache.subscribe((before, after) => {
      if (this.scope.includes(before) !== this.scope.includes(after)) changed();
    }, signal);
    signal.addEventListener('abort', changed, { once: true });
    this.cluster.watch(SECRETS, this.query, this.cache, signal);

    void (async () => {
      await Promise.all([this.cache.synced, this.scope.cache.synced]);
      for (let failures = 0; !signal.aborted;) {
        if (!dirty) await new Promise<void>((resolve) => (wake = resolve));
        dirty = false;
        if (signal.aborted) return;
        failures = (await this.catchUp()) ? 0 : failures + 1;
        if (failures === 0) continue;
        await sleep(backoff(failures), signal);
        dirty = true;
      }
    })();
  }

  get clock(): Clock {
    return { now: this.now(), graceDays: this.config.graceDays };
  }

  /** By the caches alone, which may lag. */
  installed(): Installed[] {
    return this.inScope().flatMap((secret) => this.verified.get(versionOf(secret)) ?? []);
  }

  /** Whether `installed` is the whole story, as far as the watches can tell. */
  get complete(): boolean {
    if (this.cache.stale || this.scope.cache.stale) return false;
    return this.inScope().every((secret) => this.verified.has(versionOf(secret)));
  }

  /** Every licence in scope, as the API server has them at some moment after this call. */
  async readLive(): Promise<Installed[]> {
    const { installed, errors } = await this.read();
    if (errors.length > 0) throw errors[0];
    return installed;
  }

  async check(feature?: string): Promise<LicenseCheck> {
    const cached = entitlement(this.installed(), feature, this.clock);
    const fresh = !this.cache.stale && !this.scope.cache.stale;
    if (cached.licensed && fresh && this.scope.mode !== 'exact') return cached;
    const { installed, errors } = await this.read().catch((error: unknown) => ({
      installed: [],
      errors: [error],
    }));
    const live = entitlement(installed, feature, this.clock);
    if (live.licensed || errors.length === 0) return live;
    // The cause may name another tenant's Secret, so it goes to the log alone.
    this.log.warn({ problem: messageOf(errors[0]) }, 'could not read the licences');
    if (cached.licensed) return cached;
    throw new LicenseUnknownError('could not check the licence, because reading it failed; try again');
  }

  private inScope(): KubeObject[] {
    return [...this.cache.values()].filter(({ metadata }) =>
      this.scope.seemsManaged(metadata.namespace ?? ''),
    );
  }

  private async catchUp(): Promise<boolean> {
    const current = new Set([...this.cache.values()].map(versionOf));
    for (const version of this.verified.keys()) if (!current.has(version)) this.verified.delete(version);
    for (const secret of this.inScope()) {
      await this.load(secret).catch((error: unknown) => {
        this.log.warn(
          { secret: keyOf(secret.metadata), problem: messageOf(error) },
          'could not read a licence',
        );
      });
    }
    return this.inScope().every((secret) => this.verified.has(versionOf(secret)));
  }

  private async list(): Promise<Reading> {
    const secrets: KubeObject[] = [];
    for await (const secret of this.cluster.list(SECRETS, this.query, { timeoutMs: READ_BUDGET_MS })) {
      secrets.push(identity(secret));
    }
    const results = await Promise.allSettled(
      secrets.map(async (secret) => {
        const { managed } = await this.scope.check(secret.metadata.namespace ?? '', 'verdict', 'reader');
        return managed ? this.load(secret) : undefined;
      }),
    );
    return {
      installed: results.flatMap((result) => (result.status === 'fulfilled' ? (result.value ?? []) : [])),
      errors: results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : [])),
    };
  }

  private async load(secret: KubeObject): Promise<Installed | undefined> {
    const version = versionOf(secret);
    const known = this.verified.get(version) ?? this.loading.get(version);
    if (known) return known;
    const loading = this.fetch(secret).finally(() => this.loading.delete(version));
    this.loading.set(version, loading);
    return loading;
  }

  private async fetch({ metadata: { namespace, name = '' } }: KubeObject): Promise<Installed | undefined> {
    const secret = await this.reader.find({ ...SECRETS, namespace, name });
    if (!secret || secret.metadata.labels?.[LICENSE_LABEL] !== this.config.product) return undefined;
    const encoded = (secret.data as Record<string, unknown> | undefined)?.license;
    const checked =
      typeof encoded === 'string'
        ? await verifyToken(Buffer.from(encoded, 'base64'), this.keys, this.config.product)
        : malformed('the Secret has no key named "license"');
    const installed = { ...checked, secret: identity(secret) };
    this.verified.set(versionOf(secret), installed);
    const where = { secret: keyOf(secret.metadata) };
    if ('defect' in checked) this.log.warn({ ...where, problem: checked.detail }, 'licence rejected');
    else
      this.log.info(
        { ...where, customer: checked.claims.sub, features: checked.claims.features },
        'licence verified',
      );
    return installed;
  }
}
