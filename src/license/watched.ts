import type { Logger } from 'pino';
import type { Cluster, Query } from '../kube/cluster.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import type { ScopedCache } from '../kube/scoped-cache.js';
import { identityOnly } from '../kube/trim.js';
import { Notifier } from '../runtime/changes.js';
import { sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from '../scope/scope.js';
import type { Fetcher, Installed } from './fetcher.js';

/** Of a namespace's Secrets that have the same defect or the same claims, so many stand for all. */
export const MOST_ALIKE = 5;
const RETRY_MS = 2000;

/** One Secret that cannot be read must not hide the others, so its error comes beside them. */
export interface Reading {
  installed: Installed[];
  errors: unknown[];
}

export const groupOf = (license: Installed): string =>
  `${license.secret.metadata.namespace} ${'defect' in license ? license.detail : JSON.stringify(license.claims)}`;

/** The licences in scope, as the watches have them. Junk costs nothing once it has been verified. */
export class WatchedLicenses {
  /** Tells when a licence with a good signature arrives, and when `started` turns true. */
  readonly changes = new Notifier();
  /** Each Secret of the first list has been tried, or the list has failed. */
  started = false;
  private readonly cache: ScopedCache;
  private readonly verified = new Map<KubeObject, Installed>();
  private readonly groups = new Map<string, Set<Installed>>();
  /** By namespace: those that have arrived in this turn. */
  private readonly arrived = new Map<string, KubeObject[]>();
  private readonly loading = new Set<Promise<void>>();
  private readonly failed = new Map<KubeObject, unknown>();
  private shown: { all?: Installed[]; signed?: Installed[] } = {};

  constructor(
    private readonly source: { cluster: Cluster; scope: Scope; query: Query },
    private readonly fetcher: Fetcher,
    private readonly log: Logger,
  ) {
    const { cluster, scope, query } = source;
    this.cache = cluster.caches.get({ resource: SECRETS, query, scope, trim: identityOnly });
  }

  start(signal: AbortSignal): void {
    const cache = this.cache.use(signal);
    cache.subscribe((before, after) => {
      if (before) this.remove(before);
      if (after) this.add(after, signal);
      else if (before) this.fetcher.forget(keyOf(before.metadata));
    }, signal);
    cache.health.subscribe(() => {
      if (this.started) return;
      void Promise.all(this.loading).then(() => {
        this.started = true;
        this.changes.notify();
      });
    }, signal);
  }

  /** Whether the watches work. */
  get current(): boolean {
    return !this.cache.stale && !this.source.scope.cache.stale;
  }

  /** Whether every Secret in scope has been delivered and verified. */
  get complete(): boolean {
    return this.current && !this.cache.incomplete && this.loading.size + this.failed.size === 0;
  }

  get installed(): Installed[] {
    return (this.shown.all ??= [...this.groups.values()].flatMap((group) => {
      const few: Installed[] = [];
      for (const license of group) if (few.push(license) === MOST_ALIKE) break;
      return few;
    }));
  }

  /** Those that could grant anything. */
  get signed(): Installed[] {
    return (this.shown.signed ??= this.installed.filter((license) => 'claims' in license));
  }

  /** Waits for the Secrets that the watch has delivered so far. */
  async read(): Promise<Reading> {
    await Promise.all(this.loading);
    return { installed: this.installed, errors: [...new Set(this.failed.values())] };
  }

  private add(secret: KubeObject, signal: AbortSignal): void {
    const { namespace = '' } = secret.metadata;
    if (this.arrived.get(namespace)?.push(secret)) return;
    const secrets = [secret];
    this.arrived.set(namespace, secrets);
    const loading: Promise<void> = Promise.resolve()
      .then(() => {
        this.arrived.delete(namespace);
        return this.load(namespace, secrets, signal);
      })
      .finally(() => this.loading.delete(loading));
    this.loading.add(loading);
  }

  private async load(namespace: string, secrets: readonly KubeObject[], signal: AbortSignal): Promise<void> {
    const fetched = await this.fetcher.load(namespace, secrets);
    const unread: KubeObject[] = [];
    for (const secret of secrets) {
      const key = keyOf(secret.metadata);
      const [latest, result] = [this.cache.get(key), fetched.get(secret.metadata.name ?? '')];
      this.failed.delete(secret);
      if (!latest) this.fetcher.forget(key);
      if (latest !== secret || !result) continue;
      if ('secret' in result) this.index(secret, result.secret === secret ? result : { ...result, secret });
      else {
        this.failed.set(secret, result.error);
        if (unread.push(secret) === 1 && !signal.aborted)
          this.log.warn({ secret: key, problem: messageOf(result.error) }, 'could not read a licence');
      }
    }
    if (unread.length === 0) return;
    void sleep(RETRY_MS, signal).then(() => {
      for (const secret of unread) if (this.failed.has(secret) && !signal.aborted) this.add(secret, signal);
    });
  }

  private index(secret: KubeObject, license: Installed): void {
    const group = groupOf(license);
    this.verified.set(secret, license);
    this.groups.set(group, (this.groups.get(group) ?? new Set<Installed>()).add(license));
    this.changed(license);
    if ('claims' in license) this.changes.notify();
  }

  private remove(secret: KubeObject): void {
    const license = this.verified.get(secret);
    this.failed.delete(secret);
    if (!license) return;
    this.verified.delete(secret);
    const group = this.groups.get(groupOf(license));
    if (group?.delete(license) && group.size === 0) this.groups.delete(groupOf(license));
    this.changed(license);
  }

  private changed(license: Installed): void {
    this.shown = { signed: 'claims' in license ? undefined : this.shown.signed };
  }
}
