import type { Cluster } from '../../kube/cluster.js';
import { sharedFreshRead } from '../../kube/fresh-read.js';
import { isNamespace, type Resource } from '../../kube/resources.js';
import { Notifier, reconcileOn } from '../../runtime/changes.js';
import { systemClock } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import type { Diagnosis } from '../../runtime/health.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Membership, Scope } from '../../scope/scope.js';
import type { Resolver } from '../resolve.js';
import type { SnapshotSource } from '../snapshot.js';
import { NAMESPACE_FOR_CLUSTER_KIND, NO_NAMESPACE, misconfigured } from './params.js';
import { fits, ParamWatch, sizeOf, trimParam, type ParamQuery } from './watch.js';

const MAX_BYTES = 2 << 20;
const READ_LIMITS = { budgetMs: 3000, concurrency: 8 };
const RETRY_MS = 5000;

/** A kind that cannot be read is never taken for one that has no such object. */
export class ParamsUnknownError extends Error {
  override name = 'ParamsUnknownError';
}

const kindOf = ({ kind }: ParamQuery): string => `${kind.kind} in ${kind.apiVersion}`;

interface Watched {
  ids: string;
  queries: ParamQuery[];
  stop: AbortController;
  resource?: Resource;
  watch?: ParamWatch;
  problem?: string | undefined;
}

/** Finds params in the cluster: by a watch where that can tell, and otherwise by asking. */
export class LiveParams {
  /** Tells whose verdicts a changed param may bear on: one namespace's, or everybody's. */
  readonly changes = new Notifier<[namespace: string | undefined]>();
  private readonly watched = new Map<string, Watched>();
  private readonly readers = new WeakMap<ParamQuery, (namespace: string) => Promise<KubeObject[]>>();

  constructor(
    private readonly cluster: Cluster,
    private readonly scope: Scope,
  ) {}

  start(snapshots: SnapshotSource, signal: AbortSignal): void {
    signal.addEventListener('abort', () => this.watched.forEach(({ stop }) => stop.abort()), { once: true });
    void reconcileOn([snapshots], systemClock, signal, () =>
      this.follow(
        snapshots.current.rules.flatMap(({ params }) => params?.query ?? []),
        signal,
      ),
    );
  }

  /** Whether `changes` tells of what the query finds. */
  follows(query: ParamQuery): boolean {
    return this.watched.get(kindOf(query))?.watch?.cache.stale === false;
  }

  diagnose(): Diagnosis {
    const all = [...this.watched];
    const named = all.flatMap(([, { queries }]) => queries.flatMap(({ namespace }) => namespace ?? []));
    return {
      problems: all.flatMap(([kind, { watch, problem = watch?.cache.problem }]) =>
        problem ? `cannot read params of the kind ${kind}: ${problem}` : [],
      ),
      notes: [...new Set(named)]
        .filter((name) => !this.scope.seemsManaged(name))
        .map((name) => `a paramRef names the namespace "${name}", which is not managed, so it finds nothing`),
    };
  }

  /** It throws Unresolved while it has to wait. */
  find(query: ParamQuery, requested: string | undefined, resolver: Resolver): KubeObject[] {
    const watched = this.watched.get(kindOf(query));
    const resource = watched?.resource ?? resolver.need(`kind ${kindOf(query)}`, () => this.resolve(query));
    if (!resource.namespaced && query.namespace) misconfigured(NAMESPACE_FOR_CLUSTER_KIND);
    const namespace = resource.namespaced
      ? (query.namespace ?? (requested || misconfigured(NO_NAMESPACE)))
      : '';
    // The request's own namespace is known to be managed by now.
    if (namespace && namespace !== requested && !this.scope.matcher.byName(namespace)) {
      const check = async (): Promise<Membership> => this.scope.check(namespace, 'verdict', 'reader');
      if (!resolver.need(`scope ${namespace}`, check).managed) return [];
    }
    const held = watched?.watch?.find(query, namespace);
    if (held && held.reduce((sum, { size }) => sum + size, 0) <= MAX_BYTES)
      return held.map(({ param }) => param).sort(byName);
    return resolver.need(`params ${query.id} ${namespace}`, () => this.readerOf(query)(namespace));
  }

  private resolve(query: ParamQuery): Promise<Resource> {
    return this.cluster.resolve(query.kind).catch((error: unknown) => unreadable(query, error));
  }

  private readerOf(query: ParamQuery): (namespace: string) => Promise<KubeObject[]> {
    const read = this.readers.get(query) ?? sharedFreshRead((it) => this.read(query, it), READ_LIMITS);
    this.readers.set(query, read);
    return read;
  }

  private async read(query: ParamQuery, namespace: string): Promise<KubeObject[]> {
    const resource = await this.resolve(query);
    const { name, labels, reads } = query;
    const found: KubeObject[] = [];
    let bytes = 0;
    try {
      const selection = { namespace: namespace || undefined, name, labels };
      for await (const object of this.cluster.list(resource, selection, {
        timeoutMs: READ_LIMITS.budgetMs,
      })) {
        const { metadata } = object;
        if (isNamespace(resource) && !this.scope.matcher.matches(metadata.name ?? '', metadata.labels))
          continue;
        if (!fits(query, object)) continue;
        const param = trimParam(object, reads);
        if ((bytes += sizeOf(param)) > MAX_BYTES) break;
        found.push(param);
      }
    } catch (error) {
      unreadable(query, error);
    }
    if (bytes > MAX_BYTES) misconfigured('what the policy reads of its params comes to more than 2 MiB');
    return found.sort(byName);
  }

  /** Resolves to how long it may rest. */
  private async follow(all: ParamQuery[], signal: AbortSignal): Promise<number> {
    const wanted = new Map<string, ParamQuery[]>();
    for (const query of new Map(all.map((it) => [it.id, it])).values())
      wanted.set(kindOf(query), [...(wanted.get(kindOf(query)) ?? []), query]);
    const idsOf = (queries: ParamQuery[] = []): string => String(queries.map(({ id }) => id).sort());
    for (const [kind, { ids, stop }] of this.watched) {
      if (ids === idsOf(wanted.get(kind))) continue;
      stop.abort();
      this.watched.delete(kind);
    }

    const { cluster, scope } = this;
    for (const [kind, queries] of wanted) {
      const watched = this.watched.get(kind) ?? { ids: idsOf(queries), queries, stop: new AbortController() };
      this.watched.set(kind, watched);
      if (watched.resource || !queries[0]) continue;
      try {
        const resource = (watched.resource = await cluster.resolve(queries[0].kind));
        watched.problem = undefined;
        // A watch through the scope files each Namespace under its own name, where a paramRef would not look.
        if (!isNamespace(resource) && !signal.aborted)
          watched.watch = new ParamWatch({ cluster, scope, resource }, queries, watched.stop.signal);
        watched.watch?.cache.subscribe((before, after) => {
          if (![before, after].some((entry) => watched.watch?.matters(entry))) return;
          const { namespace } = (after ?? before)?.metadata ?? {};
          const shared = queries.some((query) => query.namespace === namespace);
          this.changes.notify(shared ? undefined : namespace);
        }, watched.stop.signal);
      } catch (error) {
        watched.problem = messageOf(error);
      }
    }
    return [...this.watched.values()].every(({ resource }) => resource) ? Infinity : RETRY_MS;
  }
}

const byName = (a: KubeObject, b: KubeObject): number =>
  (a.metadata.name ?? '') < (b.metadata.name ?? '') ? -1 : 1;

function unreadable(query: ParamQuery, error: unknown): never {
  throw new ParamsUnknownError(`cannot read params of the kind ${kindOf(query)}: ${messageOf(error)}`);
}
