import type { Logger } from 'pino';
import { backoff, sleep, type Clock } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { Subscriber, Tenant } from './api.js';
import { DEFAULT_CONCURRENCY } from './controller-context.js';
import type { Hook, Progress, TenantView } from './reconcile.js';

export interface SubscribersOptions {
  /** Makes one call. False if the namespace turned out not to be where the hook needs it. */
  call(subscriber: Subscriber, hook: Hook, tenant: Omit<Tenant, 'deleted'>): Promise<boolean>;
  /** Told when a call has ended, or is due again. */
  changed(uid: string): void;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
}

/** One subscriber's hook for one tenant. */
interface Call {
  due: boolean;
  succeeded: boolean;
  failures: number;
  problem?: string | undefined;
}

/** A change of direction makes a new one, so that late results are ignored. */
interface Round {
  hook: Hook;
  /** An earlier leader completed it. */
  resumed: boolean;
  calls: Map<Subscriber, Call>;
}

/** The calls to subscribers. They run beside the reconcile, as Jobs do beside their controller, so one that hangs delays no other. */
export class Subscribers {
  private readonly rounds = new Map<string, Round>();
  private readonly slots: Map<Subscriber, Slots>;

  constructor(
    subscribers: readonly Subscriber[],
    private readonly options: SubscribersOptions,
  ) {
    this.slots = new Map(subscribers.map((it) => [it, new Slots(it.concurrency ?? DEFAULT_CONCURRENCY)]));
  }

  start(tenant: TenantView, hook: Hook): void {
    let round = this.rounds.get(tenant.uid);
    if (round?.hook !== hook) {
      const concerned = [...this.slots.keys()].filter((subscriber) => subscriber[hook]);
      const calls = new Map(concerned.map((it) => [it, { due: true, succeeded: false, failures: 0 }]));
      round = { hook, resumed: hook === 'enter' && tenant.state === 'Active', calls };
      this.rounds.set(tenant.uid, round);
    }
    for (const [subscriber, call] of round.calls) if (call.due) this.attempt(subscriber, tenant, round, call);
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
    const round = this.rounds.get(uid);
    const call = round?.hook === 'enter' && round.calls.get(subscriber);
    if (!call) return;
    call.due = true;
    this.options.changed(uid);
  }

  forget({ uid }: TenantView): void {
    this.rounds.delete(uid);
  }

  private attempt(subscriber: Subscriber, { name, uid }: TenantView, round: Round, call: Call): void {
    const { clock, log, signal, changed } = this.options;
    const task = async (): Promise<void> => {
      if (signal.aborted || this.rounds.get(uid) !== round) return;
      call.due = false;
      const tenant = { name, uid, resumed: round.resumed || call.succeeded };
      try {
        if (await this.options.call(subscriber, round.hook, tenant))
          return void Object.assign(call, { succeeded: true, failures: 0, problem: undefined });
      } catch (error) {
        call.problem = messageOf(error);
        if (!signal.aborted)
          log.warn({ namespace: name, worker: subscriber.name, problem: call.problem }, 'will retry');
      }
      const failures = ++call.failures;
      void sleep(backoff(failures, 250, 30_000, clock), signal, clock).then(() => {
        if (call.failures !== failures) return;
        call.due = true;
        changed(uid);
      });
    };
    void this.slots
      .get(subscriber)
      ?.use(uid, task)
      ?.then(() => changed(uid));
  }
}

/** Limits one subscriber's calls, and allows one at a time for each tenant. */
class Slots {
  private readonly busy = new Set<string>();
  private readonly waiting: (() => void)[] = [];
  private handedOn = 0;

  constructor(private free: number) {}

  /** Undefined if the tenant has a call running or waiting already. */
  use(uid: string, task: () => Promise<void>): Promise<void> | undefined {
    if (this.busy.has(uid)) return undefined;
    this.busy.add(uid);
    const slot = new Promise<void>((take) => (this.free-- >= 1 ? take() : this.waiting.push(take)));
    return slot.then(task).finally(() => {
      this.busy.delete(uid);
      this.free++;
      // The oldest and the newest in turn, so that a backlog does not hold up a newcomer.
      (this.handedOn++ % 2 === 0 ? this.waiting.shift() : this.waiting.pop())?.();
    });
  }
}
