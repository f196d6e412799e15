import { Budget } from '../kube/budget.js';
import type { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { NAMESPACES, resourceName, type Resource } from '../kube/resources.js';
import { meetsAll } from '../kube/selector.js';
import { identityOnly } from '../kube/trim.js';
import { holderOf, type Holder, type Uniqueness } from '../rules/unique/uniqueness.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from '../scope/scope.js';
import { homeOf, type Census } from './census.js';
import { Holdings, type Holding } from './holdings.js';

/** For each key that a namespace may hold. Many objects may share one. */
const BYTES_PER_KEY = 2048;

type Entry = KubeObject & { holding?: Holding };

/** Who has which of one rule's keys, as far as the leader's watches show. */
export class WatchedHoldings {
  /** The namespaces that had more than there was room to remember. */
  readonly cutShort = new Set<string>();
  private readonly holdings = new Holdings();
  private readonly kinds = new Map<string, { cache: Cache<Entry>; stop: AbortController }>();
  /** Given if the rule has a namespaceSelector, whose labels the scope's cache lacks. */
  private readonly namespaces: Cache<KubeObject & { selected: boolean }> | undefined;

  constructor(
    private readonly rule: Uniqueness,
    private readonly parts: { api: Cluster; scope: Scope; census: Census },
    /** Told of each key whose holders may have changed. */
    private readonly changed: (id: string) => void,
    private readonly signal: AbortSignal,
  ) {
    const { api, scope } = parts;
    const { namespaceSelector } = rule.match;
    scope.cache.subscribe((before, after) => {
      if (scope.moved(before, after)) this.moved(after ?? before);
    }, signal);
    signal.addEventListener('abort', () => this.kinds.forEach(({ stop }) => stop.abort()), { once: true });
    if (namespaceSelector.length === 0) return;
    this.namespaces = api.caches.get({
      resource: NAMESPACES,
      query: { metadataOnly: true },
      trim: (it) => ({ ...identityOnly(it), selected: meetsAll(namespaceSelector, it.metadata.labels) }),
    });
    this.namespaces.subscribe((before, after) => {
      if (before?.selected !== after?.selected) this.moved(after ?? before);
    }, signal);
    this.namespaces.use(signal);
  }

  get caches(): Pick<Cache, 'request' | 'stale' | 'problem' | 'answered' | 'health' | 'hasSynced'>[] {
    const kinds = [...this.kinds.values()].map(({ cache }) => cache);
    return [this.parts.scope.cache, ...(this.namespaces ? [this.namespaces] : []), ...kinds];
  }

  /** Follows the kinds that the cluster serves now. */
  async discover(): Promise<void> {
    const served = await this.parts.census.kindsOf(this.rule);
    if (this.signal.aborted) return;
    const wanted = new Map(served.map((it) => [`${resourceName(it)} ${it.apiVersion}`, it]));
    for (const [key, { cache, stop }] of this.kinds) {
      if (wanted.has(key)) continue;
      cache.replace([]);
      stop.abort();
      this.kinds.delete(key);
    }
    for (const [key, resource] of wanted) if (!this.kinds.has(key)) this.kinds.set(key, this.watch(resource));
  }

  /** An object that has the key, and whose keys count. */
  find(id: string, wanted: (holder: Holder) => boolean = () => true): Holder | undefined {
    return this.holdings.find(id, (it) => wanted(it) && this.counts(homeOf(it)));
  }

  private counts(name: string): boolean {
    if (name === '') return true;
    if (this.namespaces && !this.namespaces.get(name)?.selected) return false;
    return this.rule.spec.countUnmanaged || this.parts.scope.seemsManaged(name);
  }

  private watch(resource: Resource): { cache: Cache<Entry>; stop: AbortController } {
    const { rule, holdings } = this;
    const most = rule.spec.maxKeysPerNamespace;
    const trim = (object: KubeObject): Entry => {
      const { metadata } = identityOnly(object);
      // One more than may be claimed, so that the excess shows.
      const ids = this.parts.census.idsOf(rule, resource, object).slice(0, most + 1);
      return ids.length > 0 ? { metadata, holding: { ...holderOf(resource, object), ids } } : { metadata };
    };
    const budget = new Budget(Infinity, () => Math.max(most * BYTES_PER_KEY, 1 << 20));
    const cache = this.parts.api.caches.get({ resource, trim, budget });
    const stop = new AbortController();
    cache.subscribe((before, after) => {
      if (before?.holding) holdings.remove(before.holding);
      if (after?.holding) holdings.add(after.holding);
      if (after && cache.omittedBytes(after) > 0) this.cutShort.add(after.metadata.namespace ?? '');
      else if (before && !cache.hasAnyIn(before.metadata.namespace ?? ''))
        this.cutShort.delete(before.metadata.namespace ?? '');
      for (const entry of [before, after]) entry?.holding?.ids.forEach((id) => this.changed(id));
    }, stop.signal);
    return { cache: cache.use(stop.signal), stop };
  }

  private moved(namespace: KubeObject | undefined): void {
    const name = namespace?.metadata.name ?? '';
    for (const { cache } of this.kinds.values())
      for (const entry of [...cache.in(name), cache.get(name)])
        entry?.holding?.ids.forEach((id) => this.changed(id));
  }
}
