import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { ApiServer } from '../kube/api-server.js';
import { Cache, STALE_AFTER_MS } from '../kube/cache.js';
import { hasStatus } from '../kube/http.js';
import type { Resource } from '../kube/resources.js';
import type { Phase } from '../rules/rule.js';
import { backoff, every, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { casOf, fingerprint, Retirement, RETIRING, withCas } from './bundle.js';
import { CONFIGURATIONS, emptyConfiguration, type Entry } from './entries.js';

/** A changed configuration takes a moment to reach the API server's admission chain. */
const SETTLE_MS = 1500;
/** An old leader may have no rules for this phase, and a rollout must not wait for it. */
const EMPTY_GRACE_MS = 5000;
/** A replica whose watch has died must have time to notice that, and to object to the retirement of its CA. */
const NOTICE_MS = STALE_AFTER_MS + 5000;
/** Well under a notice, so that objections never add up to a long wait. */
const CALM_MS = 10_000;

export interface RegistrarOptions {
  api: ApiServer;
  instance: string;
  phase: Phase;
  entries: Entry[];
  log: Logger;
  cas(): string[];
  /** Given while this replica leads. */
  term(): AbortSignal | undefined;
}

export const entriesIn = (configuration: KubeObject | undefined): Entry[] =>
  (configuration?.webhooks ?? []) as Entry[];

/** Keeps one webhook configuration right. The leader owns its entries; any replica may add its own CA. */
export class Registrar {
  readonly cache = new Cache();
  writes = 0;
  private readonly resource: Resource;
  /** One for each term: another leader may have made the announcements since. */
  private readonly retirements = new WeakMap<AbortSignal, Retirement>();
  /** The CAs that every entry holds, and from when the API server can be counted on to know. */
  private trustedFrom = new Map<string, number>();
  private syncedAt = Infinity;
  private streak = 0;
  private notBefore = 0;

  constructor(private readonly options: RegistrarOptions) {
    this.resource = CONFIGURATIONS[options.phase];
  }

  get needed(): boolean {
    return this.options.entries.length > 0;
  }

  /** True for a configuration that was deleted: that is the emergency switch, and replicas stay ready. */
  get absent(): boolean {
    return this.cache.hasSynced && !this.cache.get(this.options.instance);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { api, instance, entries, log } = this.options;
    if (entries.length > 0) await this.createIfMissing(signal);
    this.cache.subscribe((_, after) => {
      this.noteCas(entriesIn(after));
      if (!after)
        log.warn(
          { kind: this.resource.kind },
          'the webhook configuration was deleted; nothing is enforced by it',
        );
    }, signal);
    api.watch(this.resource, { name: instance }, this.cache, signal);
    await this.cache.synced;
    this.syncedAt = performance.now();
    await every(200, signal, () => this.repair(signal));
  }

  trusts(cas: readonly string[]): boolean {
    const { instance, entries: wanted, term } = this.options;
    if (!this.cache.hasSynced) return wanted.length === 0 && this.cache.problem !== undefined;
    if (this.absent) return true;
    const now = performance.now();
    const entries = entriesIn(this.cache.get(instance));
    if (entries.length === 0 && (wanted.length === 0 || (!term() && now - this.syncedAt > EMPTY_GRACE_MS)))
      return true;
    return cas.every((ca) => (this.trustedFrom.get(ca) ?? Infinity) <= now);
  }

  private noteCas(entries: Entry[]): void {
    const [first = [], ...rest] = entries.map(casOf);
    const everywhere = first.filter((ca) => rest.every((bundle) => bundle.includes(ca)));
    const from = this.cache.hasSynced ? performance.now() + SETTLE_MS : 0;
    this.trustedFrom = new Map(everywhere.map((ca) => [ca, this.trustedFrom.get(ca) ?? from]));
  }

  private async createIfMissing(signal: AbortSignal): Promise<void> {
    const { api, instance, phase, log } = this.options;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const found = await api.get(this.resource, { name: instance }, { signal });
        if (!found) await api.create(this.resource, emptyConfiguration(instance, phase), { signal });
        return;
      } catch (error) {
        if (hasStatus(error, 403))
          log.warn({ problem: messageOf(error) }, 'cannot create the webhook configuration');
        if (hasStatus(error, 403, 409)) return;
        await sleep(backoff(failures, 200, 5000), signal);
      }
    }
  }

  private async repair(signal: AbortSignal): Promise<void> {
    const { api, instance, log } = this.options;
    const current = this.cache.get(instance);
    const cas = this.options.cas();
    const now = performance.now();
    if (!current || cas.length === 0 || now < this.notBefore) return;

    const term = this.options.term();
    const entries = entriesIn(current);
    const announced = current.metadata.annotations?.[RETIRING]?.split(',') ?? [];
    const next = term
      ? await this.asLeader(term, entries, announced, cas)
      : asStandby(entries, announced, cas);
    if (isDeepStrictEqual(next, { entries, announced })) return;

    // Each write in a row waits longer, so that a rival writer cannot cause a storm.
    this.streak = now - this.notBefore > CALM_MS ? 1 : this.streak + 1;
    this.notBefore = now + backoff(this.streak, 400, 30_000);
    const { resourceVersion } = current.metadata;
    const metadata = { resourceVersion, annotations: { [RETIRING]: next.announced.join(',') || null } };
    try {
      // Unlike an apply, a merge patch cannot bring back a configuration that was just deleted.
      const patch = { metadata, webhooks: next.entries };
      await api.merge(this.resource, { name: instance }, patch, { signal: term ?? signal });
      this.writes++;
      log.info({ kind: this.resource.kind, entries: next.entries.length }, 'webhook configuration written');
    } catch (error) {
      if (signal.aborted || hasStatus(error, 404, 409)) return;
      log.error(
        { kind: this.resource.kind, problem: messageOf(error) },
        'cannot write the webhook configuration',
      );
    }
  }

  private async asLeader(
    term: AbortSignal,
    entries: Entry[],
    announced: string[],
    cas: string[],
  ): Promise<Plan> {
    const retirement = this.retirements.get(term) ?? new Retirement(NOTICE_MS);
    this.retirements.set(term, retirement);
    // First entries must trust every replica from their first call, whichever CA it serves from.
    const known = entries.length === 0 && this.needed ? await this.siblingEntries(term) : entries;
    const foreign = [...new Set(known.flatMap(casOf))].filter((ca) => !cas.includes(ca));
    const { keep, announce } = retirement.plan(foreign, announced, performance.now());
    return {
      entries: this.options.entries.map((entry) => withCas(entry, [...cas, ...keep])),
      announced: announce.sort(),
    };
  }

  private async siblingEntries(signal: AbortSignal): Promise<Entry[]> {
    const { api, instance, phase } = this.options;
    const sibling = CONFIGURATIONS[phase === 'mutate' ? 'validate' : 'mutate'];
    return api.get(sibling, { name: instance }, { signal, timeoutMs: 3000 }).then(entriesIn, () => []);
  }
}

interface Plan {
  entries: Entry[];
  announced: string[];
}

function asStandby(entries: Entry[], announced: string[], cas: string[]): Plan {
  const ours = cas.map(fingerprint);
  const add = (entry: Entry): Entry =>
    cas.every((ca) => casOf(entry).includes(ca)) ? entry : withCas(entry, [...casOf(entry), ...cas]);
  return { entries: entries.map(add), announced: announced.filter((id) => !ours.includes(id)) };
}
