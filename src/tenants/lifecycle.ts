import { NAMESPACES } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Namespace } from '../scope/namespace.js';
import type { Subscriber } from './api.js';
import { ReadyCondition } from './condition.js';
import { DEFAULT_CONCURRENCY, type ControllerContext } from './controller-context.js';
import { WorkQueue } from './queue.js';
import { isServed, nextState, stateOf, type Observation, type TenantState } from './states.js';
import type { Watched } from './watches.js';

/** What the subscribers are working towards. A change of direction makes a new one, so late results are ignored. */
interface Goal {
  direction: 'enter' | 'leave';
  /** An earlier leader reached it. */
  resumed: boolean;
  pending: Set<Subscriber>;
  errors: Map<Subscriber, string>;
}

interface TenantRecord {
  name: string;
  uid: string;
  /** Counts arrivals and departures, so that the queues can favour the latest. */
  age: number;
  state: TenantState;
  goal?: Goal;
  condition: ReadyCondition;
}

export interface LifecycleOptions {
  subscribers: readonly Subscriber[];
  /** Whether a namespace that has not been onboarded may be. */
  admits(uid: string, state: TenantState): Promise<boolean>;
  /** Told when a namespace enters or leaves the scope, and when it starts or stops being served. */
  changed(namespace: string): void;
  pod: KubeObject;
}

/** Moves each tenant through its states. It is built anew from the namespace cache by every leader. */
export class Lifecycle {
  private readonly tenants = new Map<string, TenantRecord>();
  private readonly steps: WorkQueue;
  private readonly calls = new Map<Subscriber, WorkQueue>();
  private readonly followed = new Map<Subscriber, Set<Watched>>();
  private clock = 0;

  constructor(
    private readonly context: ControllerContext,
    private readonly options: LifecycleOptions,
  ) {
    const queue = (
      worker: string,
      concurrency: number,
      work: (tenant: TenantRecord) => Promise<void>,
    ): WorkQueue =>
      new WorkQueue(
        async (uid) => (this.tenants.has(uid) ? work(this.tenants.get(uid) as TenantRecord) : undefined),
        {
          concurrency,
          signal: context.signal,
          age: (uid) => this.tenants.get(uid)?.age ?? 0,
          onError: (uid, error) =>
            context.log.warn(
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
    const { scope, signal } = this.context;
    scope.cache.subscribe((before, after) => this.notice(before, after), signal);
    for (const namespace of scope.cache.values()) this.notice(namespace, namespace);
  }

  serves(name: string): boolean {
    const { scope } = this.context;
    if (name === scope.matcher.own) return true;
    const namespace = scope.cache.get(name);
    const tenant = namespace && this.tenants.get(namespace.metadata.uid);
    return tenant !== undefined && isServed(tenant.state) && scope.includes(namespace);
  }

  reconsiderPaused(): void {
    for (const { uid, state } of this.tenants.values()) if (state === 'Paused') this.steps.add(uid);
  }

  private notice(before: Namespace | undefined, after: Namespace | undefined): void {
    const { scope, instance } = this.context;
    const { name, uid } = (after ?? (before as Namespace)).metadata;
    if (name === scope.matcher.own) return;
    let tenant = this.tenants.get(uid);
    if (!tenant && after) {
      const state = stateOf(after, instance) ?? (scope.includes(after) ? 'Discovered' : 'Removed');
      if (state === 'Removed' && !scope.includes(after)) return;
      this.tenants.set(
        uid,
        (tenant = { name, uid, state, age: this.clock++, condition: new ReadyCondition(this.context) }),
      );
    }
    if (!tenant) return;
    if (scope.includes(before) !== scope.includes(after)) {
      tenant.age = this.clock++;
      this.options.changed(name);
    }
    this.steps.add(uid);
  }

  private namespaceOf({ name, uid }: TenantRecord): Namespace | undefined {
    const namespace = this.context.scope.cache.get(name);
    return namespace?.metadata.uid === uid ? namespace : undefined;
  }

  private async observe(tenant: TenantRecord): Promise<Observation> {
    const { goal, state, uid } = tenant;
    if (!this.context.scope.includes(this.namespaceOf(tenant))) {
      return state === 'Deregistering' && goal?.direction === 'leave' && goal.pending.size === 0
        ? 'released'
        : 'out';
    }
    if (!isServed(state))
      return state === 'Deregistering' || (await this.options.admits(uid, state)) ? 'working' : 'held';
    if (goal?.direction !== 'enter') return 'working';
    return goal.errors.size > 0 ? 'failing' : goal.pending.size > 0 ? 'working' : 'done';
  }

  private async step(tenant: TenantRecord): Promise<void> {
    if (this.namespaceOf(tenant)?.metadata.deletionTimestamp) return;
    const before = tenant.state;
    const state = (tenant.state = nextState(before, await this.observe(tenant)));
    if (isServed(state) !== isServed(before)) this.options.changed(tenant.name);
    const direction = isServed(state) ? 'enter' : state === 'Deregistering' ? 'leave' : undefined;
    if (tenant.goal?.direction !== direction) delete tenant.goal;

    // The condition goes first: it is how the next leader learns that there is work to finish or undo.
    const namespace = this.namespaceOf(tenant);
    const errors = [...(tenant.goal?.errors ?? [])]
      .map(([{ name }, problem]) => `${name}: ${problem}`)
      .sort();
    const message = namespace && (await tenant.condition.show(namespace, state, errors));
    if (direction && !tenant.goal) this.pursue(tenant, direction);
    if (state === 'Removed' && !this.context.scope.includes(this.namespaceOf(tenant))) {
      // Until the cache shows the write, its older condition would bring the tenant back.
      const recorded = stateOf(this.namespaceOf(tenant), this.context.instance);
      if (!namespace || recorded === 'Removed') this.tenants.delete(tenant.uid);
    }
    if (message) await this.announce(tenant, message, errors.length > 0);
  }

  private pursue(tenant: TenantRecord, direction: Goal['direction']): void {
    const pending = new Set(this.options.subscribers.filter((subscriber) => subscriber[direction]));
    tenant.goal = { direction, resumed: tenant.state === 'Active', pending, errors: new Map() };
    for (const subscriber of pending) this.calls.get(subscriber)?.add(tenant.uid);
    if (pending.size === 0) this.steps.add(tenant.uid);
  }

  private async announce(
    { name, uid, state }: TenantRecord,
    message: string,
    failing: boolean,
  ): Promise<void> {
    const { log, record } = this.context;
    log.info({ namespace: name, phase: state }, 'tenant');
    const type = failing || state === 'Paused' ? 'Warning' : 'Normal';
    await record(
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name, uid } },
      { type, reason: state, message },
    );
    if (state !== 'Paused') return;
    const paused = `Namespace ${name} is not onboarded, because there is no valid licence`;
    await record(this.options.pod, { type, reason: 'OnboardingPaused', message: paused });
  }

  private async call(subscriber: Subscriber, tenant: TenantRecord): Promise<void> {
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
  private enter(subscriber: Subscriber, tenant: TenantRecord, goal: Goal): Promise<boolean> {
    const { name, uid } = tenant;
    return this.context.call(subscriber, async (work) => {
      const watches = await Promise.all(
        (subscriber.watches ?? []).map((watch) => this.context.watches.get(watch)),
      );
      // A first list can outlast the call, whose retry is then under way.
      work.signal.throwIfAborted();
      if (!this.context.scope.includes(this.namespaceOf(tenant))) return false;
      for (const watch of watches) this.follow(subscriber, watch);
      const watched = structuredClone(watches.flatMap((watch) => watch.in(name)));
      const resumed = goal.resumed || !goal.pending.has(subscriber);
      await subscriber.enter?.({ name, uid, resumed, deleted: false }, { ...work, watched });
      return true;
    });
  }

  /** False if the namespace is back, though the watch has yet to say so. */
  private async leave(subscriber: Subscriber, { name, uid }: TenantRecord): Promise<boolean> {
    const { api, scope, signal } = this.context;
    // Not through the scope, whose few read slots and short budget are for admission.
    const live = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    const deleted = live?.metadata.uid !== uid || live.metadata.deletionTimestamp !== undefined;
    if (!deleted && scope.includes(live)) return false;
    const tenant = { name, uid, resumed: false, deleted };
    await this.context.call(
      subscriber,
      (work) => subscriber.leave?.(tenant, work),
      deleted ? undefined : name,
    );
    return true;
  }

  private follow(subscriber: Subscriber, watch: Watched): void {
    const followed = this.followed.get(subscriber);
    if (followed?.has(watch)) return;
    followed?.add(watch);
    watch.cache.subscribe((before, after) => {
      const uid =
        this.context.scope.cache.get((after ?? before)?.metadata.namespace ?? '')?.metadata.uid ?? '';
      if (this.tenants.get(uid)?.goal?.direction === 'enter') this.calls.get(subscriber)?.add(uid);
    }, this.context.signal);
  }
}
