import type { Logger } from 'pino';
import type { Clock } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { WorkQueue } from '../runtime/queue.js';
import type { Subscriber, Tenant } from './api.js';
import { DEFAULT_CONCURRENCY } from './controller-context.js';
import type { Hook, Progress, TenantView } from './reconcile.js';

export interface SubscribersOptions {
  /** Makes one call. False, with no call made, if the namespace has left again before `enter`, or returned before `leave`. */
  call(subscriber: Subscriber, hook: Hook, tenant: Omit<Tenant, 'deleted'>): Promise<boolean>;
  /** Told when a call has ended. */
  changed(uid: string): void;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
}

/** One subscriber's hook for one tenant. */
interface Call {
  succeeded: boolean;
  problem?: string | undefined;
}

/** The calls for one tenant's arrival or departure. Each has a new round, so that late results of the last are ignored. */
interface Round {
  name: string;
  hook: Hook;
  /** An earlier leader completed it. */
  resumed: boolean;
  calls: Map<Subscriber, Call>;
}

/** The calls to subscribers. Each subscriber has a queue of tenants' UIDs, so one that hangs delays no other. */
export class Subscribers {
  private readonly rounds = new Map<string, Round>();
  private readonly queues = new Map<Subscriber, WorkQueue>();

  constructor(
    subscribers: readonly Subscriber[],
    private readonly options: SubscribersOptions,
  ) {
    const { clock, signal } = options;
    for (const subscriber of subscribers) {
      const { concurrency = DEFAULT_CONCURRENCY } = subscriber;
      const work = (uid: string): Promise<void | 'retry'> => this.attempt(subscriber, uid);
      this.queues.set(subscriber, new WorkQueue(work, { concurrency, clock, signal }));
    }
  }

  start({ name, uid, state }: TenantView, hook: Hook): void {
    if (this.rounds.get(uid)?.hook === hook) return;
    const calls = new Map<Subscriber, Call>();
    this.rounds.set(uid, { name, hook, resumed: hook === 'enter' && state === 'Active', calls });
    for (const [subscriber, queue] of this.queues) {
      if (!subscriber[hook]) continue;
      calls.set(subscriber, { succeeded: false });
      queue.forget(uid);
      queue.add(uid);
    }
  }

  progress({ uid }: TenantView): Progress {
    const progress: Progress = { pending: false, problems: [] };
    for (const [subscriber, call] of this.rounds.get(uid)?.calls ?? []) {
      progress.pending ||= !call.succeeded;
      if (call.problem !== undefined) progress.problems.push(`${subscriber.name}: ${call.problem}`);
    }
    return progress;
  }

  /** Has `enter` called again, if the tenant is being served. */
  repeat(subscriber: Subscriber, uid: string): void {
    if (this.rounds.get(uid)?.hook === 'enter') this.queues.get(subscriber)?.add(uid);
  }

  forget({ uid }: TenantView): void {
    this.rounds.delete(uid);
  }

  private async attempt(subscriber: Subscriber, uid: string): Promise<void | 'retry'> {
    const { log, signal, changed } = this.options;
    const round = this.rounds.get(uid);
    const call = round?.calls.get(subscriber);
    if (!round || !call) return;
    const { name, hook, resumed } = round;
    try {
      const tenant = { name, uid, resumed: resumed || call.succeeded };
      if (!(await this.options.call(subscriber, hook, tenant))) return 'retry';
      Object.assign(call, { succeeded: true, problem: undefined });
    } catch (error) {
      const problem = (call.problem = messageOf(error));
      if (!signal.aborted) log.warn({ namespace: name, worker: subscriber.name, problem }, 'will retry');
      return 'retry';
    } finally {
      changed(uid);
    }
  }
}
