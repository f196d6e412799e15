import { getHeapStatistics } from 'node:v8';
import { Overloaded, TooLarge } from './budget.js';
import { discard } from './garbage.js';

/** Ordinary reviews may go this far over the capacity, so that a few huge ones cannot crowd them out. */
const HEADROOM_BYTES = 16 << 20;
const ORDINARY_BYTES = 1 << 20;
const MODEST_BYTES = 4 << 20;
/** Each review that waits holds the start of its body. */
const MAX_WAITING = 128;

interface Account {
  held: number;
  queue: { reservation: Reservation; bytes: number; end(granted: boolean): void }[];
}

/** What one review, or the audit of one object, holds. */
export interface Reservation {
  /** Who pays: usually a namespace. */
  readonly account: string;
  /** How long it waits for room each time. */
  readonly patienceMs: number;
  bytes: number;
  released?: boolean;
}

export const accountOfNamespace = (name: string): string => `namespace "${name}"`;

const mib = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MiB`;

/**
 * Bounds the memory of the verdicts under way. An account gets a quarter of the capacity, or the text of a single
 * review. One reservation at a time may grow past that. It never waits, so those that wait for it cannot deadlock.
 */
export class Memory {
  inFlight = 0;
  private readonly accounts = new Map<string, Account>();
  /** In the order of their turns. */
  private readonly waiting = new Set<Account>();
  private oversized: Reservation | undefined;

  constructor(
    private readonly capacity: number,
    /** The most for one reservation. */
    private readonly limit = getHeapStatistics().heap_size_limit * 0.45,
  ) {}

  /** Whether a small reservation can be given more than it needs, and no other be the worse for it. */
  get isAmple(): boolean {
    return this.inFlight < this.capacity / 8;
  }

  /** A `Charge`. It fails with Overloaded if there is no room in time, and with TooLarge if there never will be. */
  charge(reservation: Reservation, bytes: number): Promise<void> | undefined {
    if (reservation.released) return bytes > 0 ? Promise.reject(new Overloaded('it has ended')) : undefined;
    if (reservation.bytes + bytes > this.limit) {
      const cause = `it would take more than ${mib(this.limit)} of memory, which is all that one verdict may use`;
      return Promise.reject(new TooLarge(cause));
    }
    let account = this.accounts.get(reservation.account);
    if (!account) this.accounts.set(reservation.account, (account = { held: 0, queue: [] }));
    const mayPass = account.queue.length === 0 && (this.waiting.size === 0 || bytes <= ORDINARY_BYTES);
    const fits = mayPass && this.withinShare(account, bytes) && this.fits(account, bytes);
    if (!fits && bytes > 0 && reservation !== this.oversized) return this.wait(account, reservation, bytes);
    this.add(account, reservation, bytes);
    if (bytes < 0) this.grant();
    return undefined;
  }

  release(reservation: Reservation): void {
    const account = this.accounts.get(reservation.account) ?? { held: 0, queue: [] };
    reservation.released = true;
    if (this.oversized === reservation) {
      const passOn = (): void => {
        this.oversized = undefined;
        this.grant();
      };
      // The next to grow waits until the garbage of this one has gone. V8 deals with a modest one by itself.
      const collected = discard(reservation.bytes > MODEST_BYTES ? reservation.bytes : 0);
      if (collected) void collected.then(passOn);
      else this.oversized = undefined;
    }
    for (const waiter of account.queue) if (waiter.reservation === reservation) waiter.end(false);
    this.add(account, reservation, -reservation.bytes);
    if (account.held === 0 && account.queue.length === 0) this.accounts.delete(reservation.account);
    this.grant();
  }

  private wait(account: Account, reservation: Reservation, bytes: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        end(false);
        this.grant();
      }, reservation.patienceMs);
      const end = (granted: boolean): void => {
        clearTimeout(timer);
        account.queue = account.queue.filter((other) => other.end !== end);
        if (granted || account.queue.length === 0) this.waiting.delete(account);
        if (account.queue.length > 0) this.waiting.add(account);
        if (granted) resolve();
        else reject(new Overloaded('there was no memory for it in time'));
      };
      // A review that holds memory already goes ahead of those that hold none.
      const place = account.queue.findIndex((it) => reservation.bytes > 0 && it.reservation.bytes === 0);
      if (reservation.bytes === 0 && account.queue.length >= MAX_WAITING) return end(false);
      account.queue.splice(place < 0 ? Infinity : place, 0, { reservation, bytes, end });
      this.waiting.add(account);
      this.grant();
    });
  }

  private grant(): void {
    // Room is saved up for the first large review that does not fit, or smaller ones would overtake it for ever.
    let saving = false;
    for (const account of this.waiting) {
      const next = account.queue.find((it) => it.reservation === this.oversized) ?? account.queue[0];
      if (!next) continue;
      const { reservation, bytes } = next;
      const within = this.withinShare(account, bytes);
      const fits = within && this.fits(account, bytes) && !(saving && bytes > ORDINARY_BYTES);
      if (!fits && reservation.bytes > 0) this.oversized ??= reservation;
      if (fits || reservation === this.oversized) {
        this.add(account, reservation, bytes);
        next.end(true);
      } else saving ||= within;
    }
  }

  private withinShare({ held }: Account, bytes: number): boolean {
    return held === 0 || held + bytes <= this.capacity / 4;
  }

  private fits({ held }: Account, bytes: number): boolean {
    const taken = this.inFlight - (this.oversized?.bytes ?? 0);
    return taken + bytes <= this.capacity + (held + bytes <= ORDINARY_BYTES ? HEADROOM_BYTES : 0);
  }

  private add(account: Account, reservation: Reservation, bytes: number): void {
    reservation.bytes += bytes;
    account.held += bytes;
    this.inFlight += bytes;
  }
}
