import { createHash } from 'node:crypto';
import { pemBlocks } from './certificates.js';
import type { Webhook } from './webhooks.js';

/** Lists the CAs that the leader means to drop. A replica that still needs one takes it off the list. */
export const RETIRING = 'scopegate.dev/retiring-cas';

export const fingerprint = (pem: string): string =>
  createHash('sha256').update(pem).digest('hex').slice(0, 16);

export const casOf = (webhook: Webhook): string[] =>
  pemBlocks(Buffer.from(webhook.clientConfig.caBundle ?? '', 'base64').toString());

export function withCas(webhook: Webhook, cas: readonly string[]): Webhook {
  const caBundle = Buffer.from([...new Set(cas)].sort().join('')).toString('base64');
  return { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } };
}

/** What a replica would have stored: the webhooks, and the fingerprints of the CAs that are about to be dropped. */
export interface Plan {
  webhooks: Webhook[];
  announced: string[];
}

/** A replica that does not lead only sees to it that its own CAs are there, and stay. */
export function asStandby(webhooks: Webhook[], announced: string[], cas: string[]): Plan {
  const ours = cas.map(fingerprint);
  const add = (webhook: Webhook): Webhook =>
    cas.every((ca) => casOf(webhook).includes(ca)) ? webhook : withCas(webhook, [...casOf(webhook), ...cas]);
  return { webhooks: webhooks.map(add), announced: announced.filter((id) => !ours.includes(id)) };
}

/**
 * The leader cannot know which CAs the other replicas serve from: they may be mid-rotation, or run another
 * `tls.mode`. So it announces each CA that is not its own, and drops it only if nobody objects in time.
 */
export class Retirement {
  /** When each CA is next looked at, and whether it will have been announced for long enough by then. */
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
      // In a rotation the others switch moments after the leader. Announce sooner, and they object and restart the wait.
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
