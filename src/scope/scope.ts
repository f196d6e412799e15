import type { Config } from '../config/schema.js';
import { sameVersion, type Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { sharedFreshRead, type Limits } from '../kube/fresh-read.js';
import { isDnsLabel } from '../kube/names.js';
import { NAMESPACES } from '../kube/resources.js';
import { backoff, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { Contents } from './contents.js';
import { Matcher } from './matcher.js';
import { contentOf, trimNamespace, type Namespace, type NamespaceView } from './namespace.js';

export const READ_BUDGET_MS = 1000;

/** Whether a namespace is managed could not be found out. */
export class ScopeUnknownError extends Error {
  override name = 'ScopeUnknownError';
}

export interface Membership {
  managed: boolean;
  /** Left out when it does not exist, and possibly when nobody asked for it. It may hold only what was asked for. */
  namespace?: Namespace | undefined;
}

/** What the caller needs besides the verdict: to know that the namespace exists, or some of its content. */
export type Need = 'verdict' | 'existence' | NamespaceView;

/** Each has read slots of its own, so that a rule that looks up many namespaces cannot hold up the check of a request's own. */
type Asker = 'admission' | 'reader';

const UNMANAGED: Membership = { managed: false };

/** Which namespaces are managed right now. The watch's cache is the only state. */
export class Scope {
  readonly matcher: Matcher;
  /** Its Namespaces are trimmed, and lack annotations and most labels. Rules and templates need `check` or `content`. */
  readonly cache: Cache<Namespace>;
  readonly mode: Config['scope']['consistency'];
  readonly counts = { reads: 0, failedReads: 0, enforcedFromCache: 0, unanswered: 0 };
  private readonly readLive: Record<Asker, (name: string) => Promise<Namespace | undefined>>;
  private readonly labelKeys: string[];
  private contents: Contents | undefined;
  private watching = false;

  constructor(
    private readonly config: Pick<Config, 'scope' | 'namespace' | 'instance'>,
    private readonly cluster: Cluster,
    private readonly limits: Limits = { budgetMs: READ_BUDGET_MS, concurrency: 32 },
  ) {
    this.matcher = new Matcher(config);
    this.cache = cluster.caches.get({ resource: NAMESPACES, trim: (object) => this.trim(object) });
    this.mode = config.scope.consistency;
    this.labelKeys = this.matcher.requirements.map(({ key }) => key);
    const read = (name: string): Promise<Namespace | undefined> => this.read(name);
    this.readLive = { admission: sharedFreshRead(read, limits), reader: sharedFreshRead(read, limits) };
  }

  start(signal: AbortSignal): void {
    this.watching = true;
    this.cache.use(signal);
  }

  /** From now on, keeps this much of each managed namespace. What is not at hand yet is read live meanwhile. */
  keep(view: NamespaceView | undefined, signal: AbortSignal): void {
    if (view?.digest === this.contents?.view.digest) return;
    this.contents = view && new Contents(view);
    if (this.contents && this.watching) void this.refill(this.contents, signal);
  }

  includes(namespace: Namespace | undefined): boolean {
    return (
      namespace !== undefined && this.matcher.matches(namespace.metadata.name, namespace.metadata.labels)
    );
  }

  /** Whether a change took the namespace into the scope, or out of it. */
  moved(before: Namespace | undefined, after: Namespace | undefined): boolean {
    return this.includes(before) !== this.includes(after);
  }

  /** By the cache alone, which may lag. */
  seemsManaged(name: string): boolean {
    return this.matcher.byName(name) ?? this.includes(this.cache.get(name));
  }

  managedNames(): string[] {
    return [...this.cache.values()].flatMap((namespace) =>
      this.includes(namespace) ? [namespace.metadata.name] : [],
    );
  }

  /** From the cache where `scope.consistency` trusts it, and otherwise a promise of a live read. */
  check(name: string, need: Need = 'verdict', asker: Asker = 'admission'): Membership | Promise<Membership> {
    const byName = this.matcher.byName(name);
    if (byName === false) return UNMANAGED;
    if (byName && need === 'verdict') return { managed: true, namespace: this.cache.get(name) };
    const trusted = this.mode === 'watch' || (this.mode === 'confirm' && typeof need === 'string');
    const cached = trusted && !this.cache.stale ? this.cached(name, need) : undefined;
    if (cached && (cached.managed || this.mode === 'watch')) return cached;
    return isDnsLabel(name) ? this.checkLive(name, need, asker) : UNMANAGED;
  }

  /** A test for any number of namespaces, at the price of one list. */
  async listLive(): Promise<(name: string) => boolean> {
    const query = { labels: this.matcher.requirements, metadataOnly: true };
    const selected = new Set<string | undefined>();
    try {
      for await (const { metadata } of this.cluster.list(NAMESPACES, query)) selected.add(metadata.name);
    } catch (error) {
      throw new ScopeUnknownError(`cannot tell which namespaces are managed: ${messageOf(error)}`);
    }
    return (name) => this.matcher.byName(name) ?? selected.has(name);
  }

  /** The whole Namespace, which the cache may not hold. */
  content(name: string): Promise<Namespace | undefined> {
    return this.readLive.reader(name).catch((error: unknown) => {
      throw new ScopeUnknownError(`cannot read namespace "${name}": ${messageOf(error)}`);
    });
  }

  /** Undefined if the cache lacks the namespace, or what is needed of it. */
  private cached(name: string, need: Need): Membership | undefined {
    const trimmed = this.cache.get(name);
    if (!trimmed) return undefined;
    const managed = this.includes(trimmed);
    const namespace = managed && typeof need !== 'string' ? this.contents?.get(trimmed, need) : trimmed;
    return namespace && { managed, namespace };
  }

  private trim(object: KubeObject): Namespace {
    const known = this.cache.get(object.metadata.name ?? '');
    const trimmed =
      known && sameVersion(known, object)
        ? known
        : trimNamespace(object, this.labelKeys, this.config.instance);
    if (this.includes(trimmed)) this.contents?.keep(trimmed, contentOf(object));
    return trimmed;
  }

  /** Lists the namespaces again for new rules, since the watch delivers only those that change. */
  private async refill(contents: Contents, signal: AbortSignal): Promise<void> {
    const { clock } = this.cluster;
    await this.cache.synced;
    for (let failures = 1; this.contents === contents && !signal.aborted; failures++) {
      try {
        for await (const object of this.cluster.list(NAMESPACES, {}, { signal })) this.trim(object);
        return;
      } catch {
        await sleep(backoff(failures, 200, 10_000, clock), signal, clock);
      }
    }
  }

  private async checkLive(name: string, need: Need, asker: Asker): Promise<Membership> {
    try {
      const namespace = await this.readLive[asker](name);
      return { managed: this.matcher.byName(name) ?? this.includes(namespace), namespace };
    } catch (error) {
      const cached = this.cached(name, need);
      if (cached?.managed) {
        this.counts.enforcedFromCache++;
        return cached;
      }
      this.counts.unanswered++;
      throw new ScopeUnknownError(`cannot tell whether namespace "${name}" is managed: ${messageOf(error)}`);
    }
  }

  private async read(name: string): Promise<Namespace | undefined> {
    this.counts.reads++;
    try {
      const object = await this.cluster.get(NAMESPACES, { name }, { timeoutMs: this.limits.budgetMs });
      return object && contentOf(object);
    } catch (error) {
      this.counts.failedReads++;
      throw error;
    }
  }
}
