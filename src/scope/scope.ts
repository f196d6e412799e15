import type { Config } from '../config/schema.js';
import { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { sharedFreshRead } from '../kube/fresh-read.js';
import { isDnsLabel } from '../kube/names.js';
import { NAMESPACES } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import { Matcher } from './matcher.js';
import { trimNamespace, type Namespace } from './namespace.js';

export const READ_BUDGET_MS = 1000;
const READ_CONCURRENCY = 32;

/** Whether a namespace is managed could not be found out. */
export class ScopeUnknownError extends Error {
  override name = 'ScopeUnknownError';
}

export interface Membership {
  managed: boolean;
  /** Left out when it does not exist, and possibly when nobody asked for it. */
  namespace?: Namespace | undefined;
}

/** What the caller needs besides the verdict: to know that the namespace exists, or its current content. */
export type Need = 'verdict' | 'existence' | 'content';

/** Each has read slots of its own, so that an object naming many namespaces cannot crowd out a fresh label. */
type Asker = 'admission' | 'reader';

const UNMANAGED: Membership = { managed: false };

/** Which namespaces are managed right now. The watch's cache is the only state. */
export class Scope {
  readonly matcher: Matcher;
  readonly cache: Cache<Namespace>;
  readonly mode: Config['scope']['consistency'];
  readonly counts = { reads: 0, failedReads: 0, enforcedFromCache: 0, unanswered: 0 };
  private readonly readLive: Record<Asker, (name: string) => Promise<Namespace | undefined>>;

  constructor(
    config: Pick<Config, 'scope' | 'namespace'>,
    private readonly cluster: Cluster,
    rulesReadNamespaces: boolean,
  ) {
    this.matcher = new Matcher(config);
    this.mode = config.scope.consistency;
    this.cache = new Cache((object) => trimNamespace(object, rulesReadNamespaces));
    const limits = { budgetMs: READ_BUDGET_MS, concurrency: READ_CONCURRENCY };
    const read = (name: string): Promise<Namespace | undefined> => this.read(name);
    this.readLive = { admission: sharedFreshRead(read, limits), reader: sharedFreshRead(read, limits) };
  }

  start(signal: AbortSignal): void {
    this.cluster.watch(NAMESPACES, {}, this.cache, signal);
  }

  /** Fills the cache with no watch, for a command that runs once. */
  async listOnce(): Promise<void> {
    const namespaces: Namespace[] = [];
    for await (const object of this.cluster.list(NAMESPACES)) namespaces.push(this.cache.trim(object));
    this.cache.replace(namespaces);
  }

  includes(namespace: Namespace | undefined): boolean {
    return (
      namespace !== undefined && this.matcher.matches(namespace.metadata.name, namespace.metadata.labels)
    );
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

  /** As sure as the consistency mode demands. It is a promise only when that takes a read. */
  check(name: string, need: Need = 'verdict', asker: Asker = 'admission'): Membership | Promise<Membership> {
    const byName = this.matcher.byName(name);
    if (byName === false) return UNMANAGED;
    const namespace = this.cache.get(name);
    if (byName && need === 'verdict') return { managed: true, namespace };
    if (namespace && this.mode !== 'exact' && !this.cache.stale) {
      const managed = this.includes(namespace);
      if (this.mode === 'watch' || (managed && need !== 'content')) return { managed, namespace };
    }
    return isDnsLabel(name) ? this.checkLive(name, byName, asker) : UNMANAGED;
  }

  /** The whole Namespace, which the cache may not hold. */
  content(name: string): Promise<Namespace | undefined> {
    return this.readLive.reader(name).catch((error: unknown) => {
      throw new ScopeUnknownError(`cannot read namespace "${name}": ${messageOf(error)}`);
    });
  }

  private async checkLive(name: string, byName: true | undefined, asker: Asker): Promise<Membership> {
    try {
      const namespace = await this.readLive[asker](name);
      return { managed: byName ?? this.includes(namespace), namespace };
    } catch (error) {
      const namespace = this.cache.get(name);
      if (this.includes(namespace)) {
        this.counts.enforcedFromCache++;
        return { managed: true, namespace };
      }
      this.counts.unanswered++;
      throw new ScopeUnknownError(`cannot tell whether namespace "${name}" is managed: ${messageOf(error)}`);
    }
  }

  private async read(name: string): Promise<Namespace | undefined> {
    this.counts.reads++;
    try {
      const object = await this.cluster.get(NAMESPACES, { name }, { timeoutMs: READ_BUDGET_MS });
      return object && trimNamespace(object, true);
    } catch (error) {
      this.counts.failedReads++;
      throw error;
    }
  }
}
