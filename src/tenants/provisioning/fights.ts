import type { Clock } from '../../runtime/clock.js';

/** An object is restored at once this many times in a row. Once more makes it a fight. */
const FREE_REPAIRS = 5;
/** A repair that lasts this long ends the row. */
const ROW_MS = 60_000;
const PAUSE_MS = { first: 2000, most: 30_000 };
/** A fight is over once a repair has lasted this long, and twice as long as those that led to it. */
const CALM_MS = 10_000;

interface Row {
  /** The digest of the rendered template. Another one starts afresh. */
  wanted: string;
  repairs: number;
  lastAt: number;
  calmMs: number;
  rival: string | undefined;
}

const isFight = ({ repairs }: Row): boolean => repairs > FREE_REPAIRS;

const pauseOf = ({ repairs }: Row): number =>
  Math.min(PAUSE_MS.first * 2 ** (repairs - FREE_REPAIRS - 1), PAUSE_MS.most);

/** Notices when another writer keeps undoing the repairs of one tenant's objects, and spaces those repairs out. */
export class Fights {
  /** By `identityOf`. */
  private readonly rows = new Map<string, Row>();

  constructor(
    private readonly clock: Clock,
    /** Asks for a reconcile in so many milliseconds, since the end of a pause or of a fight brings no event. */
    private readonly wake: (ms: number) => void,
  ) {}

  mustWait(identity: string, wanted: string): boolean {
    if (this.rows.get(identity)?.wanted !== wanted) this.rows.delete(identity);
    const row = this.rows.get(identity);
    return row !== undefined && isFight(row) && this.age(row) < pauseOf(row);
  }

  /** `rival` is the field manager whose change was undone, if that is known. */
  repaired(identity: string, wanted: string, rival?: string): void {
    const lastAt = this.clock.monotonic();
    let row = this.rows.get(identity);
    if (row?.wanted !== wanted || (!isFight(row) && this.age(row) >= ROW_MS))
      row = { wanted, repairs: 0, lastAt, calmMs: CALM_MS, rival };
    if (!isFight(row)) {
      row.calmMs = Math.max(row.calmMs, 2 * this.age(row));
      row.rival = rival ?? row.rival;
    }
    this.rows.set(identity, Object.assign(row, { repairs: row.repairs + 1, lastAt }));
    if (!isFight(row)) return;
    this.wake(pauseOf(row));
    this.wake(row.calmMs);
  }

  /** The object still agrees with its template. */
  held(identity: string): void {
    const row = this.rows.get(identity);
    if (row && isFight(row) && this.age(row) >= row.calmMs) this.rows.delete(identity);
  }

  /** The text stays the same throughout a fight, since each new one would be a write. */
  problem(identity: string): string | undefined {
    const row = this.rows.get(identity);
    if (!row || !isFight(row)) return undefined;
    const who = row.rival ? `another writer (field manager "${row.rival}")` : 'another writer';
    return `${who} keeps undoing the template, so Scopegate has backed off; stop that writer, or change the template to agree with it`;
  }

  keepOnly(identities: readonly string[]): void {
    for (const identity of this.rows.keys()) if (!identities.includes(identity)) this.rows.delete(identity);
  }

  private age({ lastAt }: Row): number {
    return this.clock.monotonic() - lastAt;
  }
}
