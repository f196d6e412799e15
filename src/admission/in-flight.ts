/** Ordinary reviews may go this far over the cap, so that a few huge ones cannot crowd them out. */
const HEADROOM_BYTES = 16 << 20;
const ORDINARY_BYTES = 1 << 20;
/** Each that waits holds the start of its body. */
const MAX_WAITING = 128;

interface Account {
  held: number;
  queue: { bytes: number; end(granted: boolean): void }[];
}

/** Bounds the bytes of the reviews being handled. No account gets over a quarter, but for a single review. */
export class InFlightLimiter {
  inFlight = 0;
  private readonly accounts = new Map<string, Account>();
  /** In the order of their turns. */
  private readonly waiting = new Set<Account>();

  constructor(private readonly capacity: number) {}

  /** Whether there was room within `patienceMs`. If so, the bytes count until they are released. */
  hold(key: string, bytes: number, patienceMs: number): boolean | Promise<boolean> {
    let account = this.accounts.get(key);
    if (!account) this.accounts.set(key, (account = { held: 0, queue: [] }));
    const mayPass = account.queue.length === 0 && (this.waiting.size === 0 || bytes <= ORDINARY_BYTES);
    if (mayPass && this.withinShare(account, bytes) && this.fits(account, bytes)) {
      this.add(account, bytes);
      return true;
    }
    return account.queue.length < MAX_WAITING && this.wait(key, account, bytes, patienceMs);
  }

  release(key: string, bytes: number): void {
    const account = this.accounts.get(key);
    if (!account) return;
    this.add(account, -bytes);
    if (account.held === 0 && account.queue.length === 0) this.accounts.delete(key);
    if (this.waiting.size > 0) this.grant();
  }

  private wait(key: string, account: Account, bytes: number, patienceMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        end(false);
        this.release(key, 0);
      }, patienceMs);
      const end = (granted: boolean): void => {
        clearTimeout(timer);
        account.queue = account.queue.filter((other) => other.end !== end);
        if (granted || account.queue.length === 0) this.waiting.delete(account);
        if (account.queue.length > 0) this.waiting.add(account);
        resolve(granted);
      };
      account.queue.push({ bytes, end });
      this.waiting.add(account);
      this.grant();
    });
  }

  private grant(): void {
    // Room is saved up for the first large review that does not fit, or smaller ones would overtake it for ever.
    let saving = false;
    for (const account of this.waiting) {
      const [next] = account.queue;
      if (!next || !this.withinShare(account, next.bytes)) continue;
      if (this.fits(account, next.bytes) && !(saving && next.bytes > ORDINARY_BYTES)) {
        this.add(account, next.bytes);
        next.end(true);
      } else saving = true;
    }
  }

  private withinShare({ held }: Account, bytes: number): boolean {
    return held === 0 || held + bytes <= this.capacity / 4;
  }

  private fits({ held }: Account, bytes: number): boolean {
    return this.inFlight + bytes <= this.capacity + (held + bytes <= ORDINARY_BYTES ? HEADROOM_BYTES : 0);
  }

  private add(account: Account, bytes: number): void {
    account.held += bytes;
    this.inFlight += bytes;
  }
}
