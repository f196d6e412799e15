import type { ScopedCache } from '../kube/scoped-cache.js';
import { messageOf } from '../runtime/errors.js';
import { WorkQueue } from '../runtime/queue.js';
import type { Subscriber } from './api.js';
import { DEFAULT_CONCURRENCY, type ControllerContext } from './controller-context.js';
import { isAlive } from './states.js';
import type { TenantView } from './store.js';

/** One tenant's arrival or departure. Each replaces the last, so that a late result of that one is ignored. */
interface Call {
  name: string;
  uid: string;
  hook: 'enter' | 'leave';
  /** It has succeeded before, under this leader or an earlier one. */
  resumed: boolean;
  pending: boolean;
  problem?: string | undefined;
}

/** Makes the calls to one subscriber. Each subscriber has a queue of tenants' UIDs, so one that hangs delays no other. */
export class SubscriberRunner {
  private readonly calls = new Map<string, Call>();
  private readonly followed = new Set<ScopedCache>();
  private readonly queue: WorkQueue;

  /** `ended` is told the tenant's UID after each call. */
  constructor(
    private readonly subscriber: Subscriber,
    private readonly context: ControllerContext,
    private readonly ended: (uid: string) => void,
  ) {
    this.queue = new WorkQueue((uid) => this.attempt(uid), {
      concurrency: subscriber.concurrency ?? DEFAULT_CONCURRENCY,
      clock: context.api.clock,
      signal: context.signal,
    });
  }

  /** Queues the hook's call, unless that was done, and does not wait for it. */
  start({ name, uid, state }: TenantView, hook: Call['hook']): void {
    if (this.calls.get(uid)?.hook === hook) return;
    if (!this.subscriber[hook]) return this.forget(uid);
    this.calls.set(uid, { name, uid, hook, resumed: state === 'Active', pending: true });
    this.queue.forget(uid);
    this.queue.add(uid);
  }

  isPending(uid: string): boolean {
    return this.calls.get(uid)?.pending ?? false;
  }

  problem(uid: string): string | undefined {
    return this.calls.get(uid)?.problem;
  }

  forget(uid: string): void {
    this.calls.delete(uid);
  }

  private async attempt(uid: string): Promise<void | 'retry'> {
    const { log, signal } = this.context;
    const call = this.calls.get(uid);
    if (!call) return;
    try {
      if (!(await this[call.hook](call))) return 'retry';
      Object.assign(call, { resumed: true, pending: false, problem: undefined });
    } catch (error) {
      const [worker, problem] = [this.subscriber.name, messageOf(error)];
      call.problem = `${worker}: ${problem}`;
      if (!signal.aborted) log.warn({ namespace: call.name, worker, problem }, 'will retry');
      return 'retry';
    } finally {
      this.ended(uid);
    }
  }

  /** False, with no call made, if the namespace has left again. */
  private enter({ name, uid, resumed }: Call): Promise<boolean> {
    const { subscriber, context } = this;
    const { scope, watches } = context;
    return context.call(subscriber, async (work) => {
      const caches = await Promise.all(
        (subscriber.watches ?? []).map((it) => watches.get(it, name, work.signal)),
      );
      const namespace = scope.cache.get(name);
      if (!isAlive(namespace, uid) || !scope.includes(namespace)) return false;
      for (const cache of caches) this.follow(cache);
      const items = caches.flatMap((cache) => cache.in(name).map((item) => [cache, item] as const));
      await watches.withCopies(items, work.signal, (watched) =>
        subscriber.enter?.({ name, uid, resumed, deleted: false }, { ...work, watched }),
      );
      return true;
    });
  }

  /** False, with no call made, if the namespace has returned. */
  private async leave({ name, uid }: Call): Promise<boolean> {
    const { subscriber, context } = this;
    const live = await context.readNamespace(name);
    const deleted = !isAlive(live, uid);
    if (!deleted && context.scope.includes(live)) return false;
    const tenant = { name, uid, resumed: false, deleted };
    await context.call(subscriber, (work) => subscriber.leave?.(tenant, work), deleted ? undefined : name);
    return true;
  }

  /** Has `enter` called again when a watched object changes in a tenant that is being served. */
  private follow(cache: ScopedCache): void {
    const { scope, signal } = this.context;
    if (this.followed.has(cache)) return;
    this.followed.add(cache);
    cache.subscribe((before, after) => {
      const uid = scope.cache.get((after ?? before)?.metadata.namespace ?? '')?.metadata.uid;
      if (uid && this.calls.get(uid)?.hook === 'enter') this.queue.add(uid);
    }, signal);
  }
}
