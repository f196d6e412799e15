import { Overloaded, type Pause } from '../runtime/budget.js';

/** How long reviews may keep the processor before the event loop gets to read what has arrived. */
const SLICE_MS = 5;
/** Background work pays this many times over, and its slices are that much shorter. */
const BACKGROUND_WEIGHT = 8;
/** What an account has used counts half as much after this long. */
const HALF_LIFE_MS = 1000;
/** A namespace whose last review was slow waits up to this many times that long, so that quick reviews go first. */
const REST_FACTOR = 4;
/** How long the processor is kept free for a review that is on its way. A live read or a handshake is over by then. */
const EXPECT_MS = { review: 100, connection: 25, anything: 2 };

/** Whoever pays for the time: usually a namespace. */
interface Account {
  weight: number;
  usedMs: number;
  open: number;
  lastOpened: number;
  queue: Job[];
}

/** One review's claim on the processor. */
export class Job {
  turn: { promise: Promise<void>; end(): void } | undefined;
  /** It has just been given a turn, so it gets something done however little of the slice is left. */
  due = false;
  started = false;
  expired = false;
  waitedMs = 0;

  constructor(
    readonly account: Account,
    readonly deadline: number,
    readonly timeMs: number,
    readonly stalledBefore: number,
  ) {}

  /** Counts a wait for memory like one for the processor. */
  waitFor(room: Promise<void> | undefined): Promise<void> | undefined {
    const began = room ? performance.now() : 0;
    return room?.finally(() => (this.waitedMs += performance.now() - began));
  }
}

const newAccount = (weight: number): Account => ({ weight, usedMs: 0, open: 0, lastOpened: 0, queue: [] });

/**
 * Shares the one thread. Work goes straight ahead while a turn of the event loop stays short. Past that it queues,
 * and the account that has used least of late goes first.
 */
export class Scheduler {
  private readonly accounts = new Map<string, Account>();
  private readonly waiting = new Set<Account>();
  private readonly background = new Job(newAccount(BACKGROUND_WEIGHT), Infinity, Infinity, 0);
  /** Who is charged for the time from `since` on, and who was last called from the queue. */
  private running: Job | undefined;
  private called: Job | undefined;
  private since = 0;
  private spentMs = 0;
  /** The total time of the pieces of work that outlasted a slice, and the latest such piece. */
  private stalledMs = 0;
  private stall: { account: Account; ms: number; restUntil?: number } | undefined;
  private expectUntil = 0;
  private lastOpened = -Infinity;
  private forgotten = 0;
  private nextTurn: Promise<void> | undefined;
  private lastCall = Promise.resolve();
  private workEnding = false;
  /** The queue is served only at the end of a turn, when all that has arrived is in it. */
  private calling = false;

  /** For work that no client waits for. It never throws. */
  readonly giveWay: Pause = () => this.pause(this.background);

  /**
   * For an API call that no review waits for. On a busy node, making one often hands the core to another process.
   * So while reviews come, one caller goes on in each turn of the event loop, once that turn's reviews are answered.
   */
  readonly afterReviews = (): Promise<void> | undefined => {
    if (!this.hasReviews) return undefined;
    const drained = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));
    return (this.lastCall = this.lastCall.then(() => this.endOfTurn()).then(drained));
  };

  get hasReviews(): boolean {
    return performance.now() < this.lastOpened + HALF_LIFE_MS;
  }

  /** `timeMs` is all the time that the review had, and it ends at `deadline`. */
  open(key: string, deadline: number, timeMs: number): Job {
    let account = this.accounts.get(key);
    if (!account) this.accounts.set(key, (account = newAccount(1)));
    account.open++;
    this.lastOpened = account.lastOpened = deadline - timeMs;
    return new Job(account, deadline, timeMs, this.stalledMs);
  }

  close(job: Job): void {
    job.account.open--;
    job.turn?.end();
  }

  /** Call before each piece of work. A promise means: wait for it, then ask again. Throws Overloaded. */
  pause(job: Job): Promise<void> | undefined {
    if (job.expired) throw new Overloaded('it waited too long for its turn');
    if (job.turn) return job.turn.promise;
    this.charge();
    const unopposed = this.waiting.size === 0 || this.called === job;
    if (!job.due && !(unopposed && this.spentMs < SLICE_MS / job.account.weight)) return this.enqueue(job);
    job.due = false;
    this.run(job);
    return undefined;
  }

  /** Whether so much of the job's time went on other work that a timeout says nothing about its rules. */
  wasDelayed(job: Job): boolean {
    const lostMs = Math.max(job.waitedMs, this.stalledMs - job.stalledBefore);
    return job.turn !== undefined || lostMs > Math.max(job.timeMs / 4, 250);
  }

  /** A handshake takes several turns of the event loop, and should not wait for a long slice in each. */
  expectReview(): void {
    this.expectUntil = performance.now() + EXPECT_MS.connection;
  }

  /** Under load, judging all the reviews of one turn of the event loop and then answering them all is much cheaper. */
  endOfTurn(): Promise<void> {
    return (this.nextTurn ??= new Promise((resolve) =>
      setImmediate(() => {
        this.nextTurn = undefined;
        this.spentMs = 0;
        this.forget();
        resolve();
        this.calling = this.waiting.size > 0;
        if (this.calling) this.afterWork();
      }),
    ));
  }

  private run(job: Job): void {
    job.started = true;
    this.running = job;
    this.afterWork();
  }

  /** A tick that a microtask asks for runs once no microtask is left, which is when the work has ended or waits. */
  private afterWork(): void {
    if (this.workEnding) return;
    this.workEnding = true;
    void Promise.resolve().then(() => process.nextTick(this.callNext));
  }

  private readonly callNext = (): void => {
    this.workEnding = false;
    this.charge();
    this.called = this.calling ? this.next() : undefined;
    this.calling = this.called !== undefined;
    if (!this.called) return;
    this.called.due = true;
    this.called.turn?.end();
    this.run(this.called);
  };

  private charge(): void {
    const now = performance.now();
    const ms = now - this.since;
    const account = this.running?.account;
    this.since = now;
    this.running = undefined;
    if (!account) return;
    account.usedMs += ms * account.weight;
    this.spentMs += ms;
    void this.endOfTurn();
    if (ms < SLICE_MS) return;
    this.stalledMs += ms;
    this.stall = { account, ms };
  }

  private enqueue(job: Job): Promise<void> {
    const { account, started, deadline, timeMs } = job;
    const began = this.since;
    // One that could start only just in time would use its turn and still not finish.
    const patienceMs = Math.min(deadline - began, started ? Infinity : timeMs / 2);
    if (patienceMs <= 0) {
      job.expired = true;
      return Promise.resolve();
    }
    let resolve!: () => void;
    const promise = new Promise<void>((it) => (resolve = it));
    const expire = (): void => {
      job.expired = true;
      end();
    };
    const timer = patienceMs < Infinity ? setTimeout(expire, patienceMs) : undefined;
    const end = (): void => {
      clearTimeout(timer);
      account.queue.splice(account.queue.indexOf(job), 1);
      if (account.queue.length === 0) this.waiting.delete(account);
      job.waitedMs += performance.now() - began;
      job.turn = undefined;
      resolve();
    };
    job.turn = { promise, end };
    // What has begun is finished first.
    if (started) account.queue.unshift(job);
    else account.queue.push(job);
    this.waiting.add(account);
    void this.endOfTurn();
    return promise;
  }

  private next(): Job | undefined {
    let next: Account | undefined;
    for (const account of this.waiting) if (!next || account.usedMs < next.usedMs) next = account;
    if (!next || this.spentMs >= SLICE_MS / next.weight) return undefined;
    if (!this.mustRest(next)) return next.queue[0];
    setTimeout(() => void this.endOfTurn(), 1);
    return undefined;
  }

  /** A slice cannot be interrupted, so a light review would otherwise wait for one more at each of its reads. */
  private mustRest({ usedMs }: Account): boolean {
    const { stall, since: now } = this;
    if (!stall || usedMs < stall.account.usedMs / 2) return false;
    if (stall.restUntil === undefined) {
      stall.restUntil = now + stall.ms * REST_FACTOR;
      this.expectUntil = Math.max(this.expectUntil, now + EXPECT_MS.anything);
    }
    if (now > stall.restUntil) return false;
    if (now < this.expectUntil) return true;
    for (const other of this.accounts.values()) {
      const underWay = other.open > 0 && now < other.lastOpened + EXPECT_MS.review;
      if (underWay && other.usedMs < usedMs / 2) return true;
    }
    return false;
  }

  private forget(): void {
    const halfLives = (performance.now() - this.forgotten) / HALF_LIFE_MS;
    if (halfLives < 1) return;
    this.forgotten += halfLives * HALF_LIFE_MS;
    const kept = 0.5 ** halfLives;
    this.background.account.usedMs *= kept;
    for (const [key, account] of this.accounts)
      if ((account.usedMs *= kept) < 1 && account.open === 0) this.accounts.delete(key);
  }
}
