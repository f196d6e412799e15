import { NAMESPACES } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Namespace } from '../scope/namespace.js';
import type { Subscriber } from './api.js';
import { ReadyCondition } from './condition.js';
import { isServed, nextPhase, phaseOf, type Fact, type TenantPhase } from './phases.js';
import { WorkQueue } from './queue.js';
import { DEFAULT_CONCURRENCY, type Term } from './term.js';
import type { Watched } from './watches.js';

/** What the subscribers are working towards. A change of direction makes a new one, so late results are ignored. */
interface Goal {
  direction: 'enter' | 'leave';
  /** An earlier leader reached it. */
  resumed: boolean;
  pending: Set<Subscriber>;
  errors: Map<Subscriber, string>;
}

interface State {
  name: string;
  uid: string;
  /** Counts arrivals and departures, so that the queues can favour the latest. */
  age: number;
  phase: TenantPhase;
  goal?: Goal;
  condition: ReadyCondition;
}

export interface LifecycleOptions {
  subscribers: readonly Subscriber[];
  /** Whether a namespace that has not been onboarded may be. */
  admits(uid: string, phase: TenantPhase): Promise<boolean>;
  /** Told when a namespace enters or leaves the scope, and when it starts or stops being served. */
  changed(namespace: string): void;
  pod: KubeObject;
}

/** Moves each tenant through its phases. It is built anew from the namespace cache by every leader. */
export class Lifecycle {
  private readonly tenants = new Map<string, State>();
  private readonly steps: WorkQueue;
  private readonly calls = new Map<Subscriber, WorkQueue>();
  private readonly followed = new Map<Subscriber, Set<Watched>>();
  private clock = 0;

  constructor(
    private readonly term: Term,
    private readonly options: LifecycleOptions,
  ) {
    const queue = (worker: string, concurrency: number, work: (tenant: State) => Promise<void>): WorkQueue =>
      new WorkQueue(
        async (uid) => (this.tenants.has(uid) ? work(this.tenants.get(uid) as State) : undefined),
        {
          concurrency,
          signal: term.signal,
          age: (uid) => this.tenants.get(uid)?.age ?? 0,
          onError: (uid, error) =>
            term.log.warn(
              { namespace: this.tenants.get(uid)?.name, worker, problem: messageOf(error) },
              'will retry',
            ),
        },
      );
    this.steps = queue('tenants', 4, (tenant) => this.step(tenant));
    for (const subscriber of options.subscribers) {
      const concurrency = subscriber.concurrency ?? DEFAULT_CONCURRENCY;
      this.calls.set(
        subscriber,
        queue(subscriber.name, concurrency, (tenant) => this.call(subscriber, tenant)),
      );
      this.followed.set(subscriber, new Set());
    }
  }

  start(): void {
    const { scope, signal } = this.term;
    scope.cache.subscribe((before, after) => this.notice(before, after), signal);
    for (const namespace of scope.cache.values()) this.notice(namespace, namespace);
  }

  serves(name: string): boolean {
    const { scope } = this.term;
    if (name === scope.matcher.own) return true;
    const namespace = scope.cache.get(name);
    const tenant = namespace && this.tenants.get(namespace.metadata.uid);
    return tenant !== undefined && isServed(tenant.phase) && scope.includes(namespace);
  }

  reconsiderPaused(): void {
    for (const { uid, phase } of this.tenants.values()) if (phase === 'Paused') this.steps.add(uid);
  }

  private notice(before: Namespace | undefined, after: Namespace | undefined): void {
    const { scope, instance } = this.term;
    const { name, uid } = (after ?? (before as Namespace)).metadata;
    if (name === scope.matcher.own) return;
    let tenant = this.tenants.get(uid);
    if (!tenant && after) {
      const phase = phaseOf(after, instance) ?? (scope.includes(after) ? 'Discovered' : 'Removed');
      if (phase === 'Removed' && !scope.includes(after)) return;
      this.tenants.set(
        uid,
        (tenant = { name, uid, phase, age: this.clock++, condition: new ReadyCondition(this.term) }),
      );
    }
    if (!tenant) return;
    if (scope.includes(before) !== scope.includes(after)) {
      tenant.age = this.clock++;
      this.options.changed(name);
    }
    this.steps.add(uid);
  }

  private namespaceOf({ name, uid }: State): Namespace | undefined {
    const namespace = this.term.scope.cache.get(name);
    return namespace?.metadata.uid === uid ? namespace : undefined;
  }

  private async factAbout(tenant: State): Promise<Fact> {
    const { goal, phase, uid } = tenant;
    if (!this.term.scope.includes(this.namespaceOf(tenant))) {
      return phase === 'Deregistering' && goal?.direction === 'leave' && goal.pending.size === 0
        ? 'released'
        : 'out';
    }
    if (!isServed(phase))
      return phase === 'Deregistering' || (await this.options.admits(uid, phase)) ? 'working' : 'held';
    if (goal?.direction !== 'enter') return 'working';
    return goal.errors.size > 0 ? 'failing' : goal.pending.size > 0 ? 'working' : 'done';
  }

  private async step(tenant: State): Promise<void> {
    if (this.namespaceOf(tenant)?.metadata.deletionTimestamp) return;
    const before = tenant.phase;
    const phase = (tenant.phase = nextPhase(before, await this.factAbout(tenant)));
    if (isServed(phase) !== isServed(before)) this.options.changed(tenant.name);
    const direction = isServed(phase) ? 'enter' : phase === 'Deregistering' ? 'leave' : undefined;
    if (tenant.goal?.direction !== direction) delete tenant.goal;

    // The condition goes first: it is how the next leader learns that there is work to finish or undo.
    const namespace = this.namespaceOf(tenant);
    const errors = [...(tenant.goal?.errors ?? [])]
      .map(([{ name }, problem]) => `${name}: ${problem}`)
      .sort();
    const message = namespace && (await tenant.condition.show(namespace, phase, errors));
    if (direction && !tenant.goal) this.pursue(tenant, direction);
    if (phase === 'Removed' && !this.term.scope.includes(this.namespaceOf(tenant))) {
      // Until the cache shows the write, its older phase would bring the tenant back.
      const recorded = phaseOf(this.namespaceOf(tenant), this.term.instance);
      if (!namespace || recorded === 'Removed') this.tenants.delete(tenant.uid);
    }
    if (message) await this.announce(tenant, message, errors.length > 0);
  }

  private pursue(tenant: State, direction: Goal['direction']): void {
    const pending = new Set(this.options.subscribers.filter((subscriber) => subscriber[direction]));
    tenant.goal = { direction, resumed: tenant.phase === 'Active', pending, errors: new Map() };
    for (const subscriber of pending) this.calls.get(subscriber)?.add(tenant.uid);
    if (pending.size === 0) this.steps.add(tenant.uid);
  }

  private async announce({ name, uid, phase }: State, message: string, failing: boolean): Promise<void> {
    const { log, record } = this.term;
    log.info({ namespace: name, phase }, 'tenant');
    const type = failing || phase === 'Paused' ? 'Warning' : 'Normal';
    await record(
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name, uid } },
      { type, reason: phase, message },
    );
    if (phase !== 'Paused') return;
    const paused = `Namespace ${name} is not onboarded, because there is no valid licence`;
    await record(this.options.pod, { type, reason: 'OnboardingPaused', message: paused });
  }

  private async call(subscriber: Subscriber, tenant: State): Promise<void> {
    const { goal } = tenant;
    if (!goal || !subscriber[goal.direction]) return;
    // Its `leave` follows once the namespace is gone.
    if (goal.direction === 'enter' && this.namespaceOf(tenant)?.metadata.deletionTimestamp) return;
    try {
      const called = await (goal.direction === 'enter'
        ? this.enter(subscriber, tenant, goal)
        : this.leave(subscriber, tenant));
      // The namespace may turn back before any step sees that it moved, and then this call is still owed.
      if (!called) return this.calls.get(subscriber)?.addAfter(tenant.uid, 1000);
      goal.pending.delete(subscriber);
      goal.errors.delete(subscriber);
    } catch (error) {
      goal.errors.set(subscriber, messageOf(error));
      throw error;
    } finally {
      this.steps.add(tenant.uid);
    }
  }

  /** False if the namespace has left meanwhile. */
  private enter(subscriber: Subscriber, tenant: State, goal: Goal): Promise<boolean> {
    const { name, uid } = tenant;
    return this.term.call(subscriber, async (context) => {
      const watches = await Promise.all(
        (subscriber.watches ?? []).map((watch) => this.term.watches.get(watch)),
      );
      // A first list can outlast the call, whose retry is then under way.
      context.signal.throwIfAborted();
      if (!this.term.scope.includes(this.namespaceOf(tenant))) return false;
      for (const watch of watches) this.follow(subscriber, watch);
      const watched = structuredClone(watches.flatMap((watch) => watch.in(name)));
      const resumed = goal.resumed || !goal.pending.has(subscriber);
      await subscriber.enter?.({ name, uid, resumed, deleted: false }, { ...context, watched });
      return true;
    });
  }

  /** False if the namespace is back, though the watch has yet to say so. */
  private async leave(subscriber: Subscriber, { name, uid }: State): Promise<boolean> {
    const { api, scope, signal } = this.term;
    // Not through the scope, whose few read slots and short budget are for admission.
    const live = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    const deleted = live?.metadata.uid !== uid || live.metadata.deletionTimestamp !== undefined;
    if (!deleted && scope.includes(live)) return false;
    const tenant = { name, uid, resumed: false, deleted };
    await this.term.call(
      subscriber,
      (context) => subscriber.leave?.(tenant, context),
      deleted ? undefined : name,
    );
    return true;
  }

  private follow(subscriber: Subscriber, watch: Watched): void {
    const followed = this.followed.get(subscriber);
    if (followed?.has(watch)) return;
    followed?.add(watch);
    watch.cache.subscribe((before, after) => {
      const uid = this.term.scope.cache.get((after ?? before)?.metadata.namespace ?? '')?.metadata.uid ?? '';
      if (this.tenants.get(uid)?.goal?.direction === 'enter') this.calls.get(subscriber)?.add(uid);
    }, this.term.signal);
  }
}
