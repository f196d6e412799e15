import type { Cluster } from '../../kube/cluster.js';
import { Notifier, reconcileOn, type Changes } from '../../runtime/changes.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Diagnosis } from '../../runtime/health.js';
import type { Scope } from '../../scope/scope.js';
import { kindOf, ParamWatch, type ParamQuery } from './watch.js';

const RETRY_MS = 5000;

/** Keeps a watch of each kind of param that the rules look up in the cluster. */
export class LiveParams {
  /** Tells whose verdicts a changed param may bear on: one namespace's, or everybody's. */
  readonly changes = new Notifier<[namespace: string | undefined]>();
  private readonly watched = new Map<string, ParamWatch>();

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
      problems: all.flatMap(([kind, { problem }]) =>
        problem ? `cannot read params of the kind ${kind}: ${problem}` : [],
      ),
      notes: [...new Set(named)]
        .filter((name) => !this.scope.seemsManaged(name))
        .map((name) => `a paramRef names the namespace "${name}", which is not managed, so it finds nothing`),
    };
  }

  watchFor(query: ParamQuery): ParamWatch | undefined {
    return this.watched.get(kindOf(query));
  }

  /** Resolves to how long it may rest. */
  private async follow(all: ParamQuery[], signal: AbortSignal): Promise<number> {
    const wanted = groupBy(new Map(all.map((it) => [it.id, it])).values(), kindOf);
    const idsOf = (queries: readonly ParamQuery[] = []): string => String(queries.map(({ id }) => id).sort());
    for (const [kind, { queries, stop }] of this.watched) {
      if (idsOf(queries) === idsOf(wanted.get(kind))) continue;
      stop.abort();
      this.watched.delete(kind);
    }
    for (const [kind, queries] of wanted) {
      const watch = this.watched.get(kind) ?? new ParamWatch(queries);
      this.watched.set(kind, watch);
      if (!watch.resource && !signal.aborted)
        await watch.start(this.cluster, this.scope, (it) => this.changes.notify(it));
    }
    return [...this.watched.values()].every(({ resource }) => resource) ? Infinity : RETRY_MS;
  }
}
