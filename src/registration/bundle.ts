import { createHash } from 'node:crypto';
import { pemBlocks } from './certificates.js';
import type { Entry } from './entries.js';

/** Lists the CAs that the leader means to drop. A replica that still needs one strikes it off. */
export const RETIRING = 'scopegate.dev/retiring-cas';

export const fingerprint = (pem: string): string =>
  createHash('sha256').update(pem).digest('hex').slice(0, 16);

export const casOf = (entry: Entry): string[] =>
  pemBlocks(Buffer.from(entry.clientConfig.caBundle ?? '', 'base64').toString());

export function withCas(entry: Entry, cas: readonly string[]): Entry {
  const caBundle = Buffer.from([...new Set(cas)].sort().join('')).toString('base64');
  return { ...entry, clientConfig: { ...entry.clientConfig, caBundle } };
}

/** What a replica would have stored: the entries, and the fingerprints of the CAs that are about to be dropped. */
export interface Plan {
  entries: Entry[];
  announced: string[];
}

/** A replica that does not lead only sees to it that its own CAs are there, and stay. */
export function asStandby(entries: Entry[], announced: string[], cas: string[]): Plan {
  const ours = cas.map(fingerprint);
  const add = (entry: Entry): Entry =>
    cas.every((ca) => casOf(entry).includes(ca)) ? entry : withCas(entry, [...casOf(entry), ...cas]);
  return { entries: entries.map(add), announced: announced.filter((id) => !ours.includes(id)) };
}

/**
 * The leader cannot know which CAs the other replicas serve from: they may be mid-rotation, or run another
 * `tls.mode`. So it announces each CA that is not its own, and drops it only if nobody objects in time.
 */
export class Retirement {
  /** When each CA is next looked at, and whether it has had its notice by then. */
  private readonly next = new Map<string, { at: number; mayDrop: boolean }>();

  constructor(private readonly noticeMs: number) {}

  /** When the plan may next change of its own accord. */
  get deadlines(): number[] {
    return [...this.next.values()].map(({ at }) => at);
  }

  /** Of the `foreign` CAs, which stay in the bundle and which are announced. */
  plan(
    foreign: readonly string[],
    announced: readonly string[],
    now: number,
  ): { keep: string[]; announce: string[] } {
    const plan = { keep: [] as string[], announce: [] as string[] };
    const present = new Set(foreign.map(fingerprint));
    for (const id of this.next.keys()) if (!present.has(id)) this.next.delete(id);
    for (const ca of foreign) {
      const id = fingerprint(ca);
      // In a rotation the others switch moments after the leader, and an objection would cost a whole notice.
      const next = this.next.get(id) ?? { at: now + this.noticeMs / 10, mayDrop: false };
      const due = now >= next.at;
      if (due && next.mayDrop && announced.includes(id)) continue;
      plan.keep.push(ca);
      this.next.set(id, due ? { at: now + this.noticeMs, mayDrop: true } : next);
      if (due || announced.includes(id)) plan.announce.push(id);
    }
    return plan;
  }
}
