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

/**
 * The leader cannot know which CAs the other replicas serve from: they may be mid-rotation, or run another
 * `tls.mode`. So it announces each CA that is not its own, and drops it only if nobody objects in time.
 */
export class Retirement {
  private readonly announcedAt = new Map<string, number>();

  constructor(private readonly noticeMs: number) {}

  /** Of the `foreign` CAs, which stay in the bundle and which are announced. */
  plan(
    foreign: readonly string[],
    announced: readonly string[],
    now: number,
  ): { keep: string[]; announce: string[] } {
    const plan = { keep: [] as string[], announce: [] as string[] };
    const present = new Set(foreign.map(fingerprint));
    for (const id of this.announcedAt.keys()) if (!present.has(id)) this.announcedAt.delete(id);
    for (const ca of foreign) {
      const id = fingerprint(ca);
      const since = this.announcedAt.get(id);
      const due = since === undefined || now - since >= this.noticeMs;
      if (announced.includes(id) && since !== undefined && due) continue;
      plan.keep.push(ca);
      if (due) this.announcedAt.set(id, now);
      if (due || announced.includes(id)) plan.announce.push(id);
    }
    return plan;
  }
}
