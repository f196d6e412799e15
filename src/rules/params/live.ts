import type { Cluster } from '../../kube/cluster.js';
import { isNamespace, type Resource } from '../../kube/resources.js';
import { Notifier, reconcileOn, type Changes } from '../../runtime/changes.js';
import { messageOf } from '../../runtime/errors.js';
import type { Diagnosis } from '../../runtime/health.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Scope } from '../../scope/scope.js';
import { ParamWatch, type ParamQuery } from './watch.js';

/** For what a policy reads of one request's params, as JSON. */
export const MAX_BYTES = 2 << 20;
const RETRY_MS = 5000;

export const kindOf = ({ kind }: ParamQuery): string => `${kind.kind} in ${kind.apiVersion}`;

interface Watched {
  ids: string;
  queries: ParamQuery[];
  stop: AbortController;
  resource?: Resource;
  watch?: ParamWatch;
  problem?: string | undefined;
}

/** Keeps a watch of each kind of param that the rules look up in the cluster. */
export class LiveParams {
  /** Tells whose verdicts a changed param may bear on: one namespace's, or everybody's. */
  readonly changes = new Notifier<[namespace: string | undefined]>();
  private readonly watched = new Map<string, Watched>();

  constructor(
    private readonly cluster: Cluster,
    private readonly scope: Scope,
  ) {}

  /** Follows what `queries` gives, now and after each of `changes`. */
  start(queries: () => ParamQuery[], changes: Changes, signal: AbortSignal): void {
    signal.addEventListener('abort', () => this.watched.forEach(({ stop }) => stop.abort()), { once: true });
    void reconcileOn([changes], this.cluster.clock, signal, () => this.follow(queries(), signal));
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

  resourceOf(query: ParamQuery): Resource | undefined {
    return this.watched.get(kindOf(query))?.resource;
  }

  /** Undefined if the watch cannot tell. */
  held(query: ParamQuery, namespace: string): KubeObject[] | undefined {
    const held = this.watched.get(kindOf(query))?.watch?.find(query, namespace);
    return held && held.reduce((sum, { size }) => sum + size, 0) <= MAX_BYTES
      ? held.map(({ param }) => param)
      : undefined;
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
