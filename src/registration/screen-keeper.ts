import { hasStatus } from '../kube/http.js';
import { TimeoutError } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { webhooksIn, type Webhook } from './webhooks.js';

/** The digest of the configuration that the leader makes the screen from. */
const OWNER = 'scopegate.dev/screen';
/** A counter that a replica with another configuration keeps raising. While it rises, the leader stores no screen. */
const DISPUTE = 'scopegate.dev/screen-disputed';
/** How often the counter is raised. It is over the registrar's CALM_MS, so these writes never back off. */
const RENEW_MS = 12_000;
const LAPSE_MS = 30_000;
/** A refused condition is tried again after this long, since the API server may have been upgraded. */
const RETRY_MS = 600_000;
/** A busy API server may not compile a condition of more characters than this before the write times out. */
const SLOW_LENGTH = 20_000;

export type Marks = Record<typeof OWNER | typeof DISPUTE, string | null>;

export const marksOf = (stored: KubeObject | undefined): Marks => ({
  [OWNER]: stored?.metadata.annotations?.[OWNER] ?? null,
  [DISPUTE]: stored?.metadata.annotations?.[DISPUTE] ?? null,
});

/** A webhook with fewer match conditions gets more requests, so taking one away is always safe. */
export function filterConditions(webhooks: readonly Webhook[], keep: (name: string) => boolean): Webhook[] {
  return webhooks.map(({ matchConditions = [], ...webhook }) => {
    const kept = matchConditions.filter(({ name }) => keep(name));
    return kept.length > 0 ? { ...webhook, matchConditions: kept } : webhook;
  });
}

export const conditionsIn = (webhooks: readonly Webhook[]): string[] => [
  ...new Set(webhooks.flatMap(({ matchConditions = [] }) => matchConditions.map(({ name }) => name))),
];

/**
 * Keeps out of a webhook configuration the conditions that must not be there: those that the API server refuses, and
 * all of them while replicas differ. In a rollout, the leader's screen could hide what a newer replica would refuse.
 */
export class ScreenKeeper {
  private readonly refused = new Map<string, { why: string; until: number }>();
  private marks = marksOf(undefined);
  private renewedAt = -Infinity;
  /** From when the API server can be counted on to have no screen but that of this replica's configuration. */
  harmlessFrom = 0;

  constructor(
    private readonly digest: string,
    private readonly enabled: boolean,
  ) {}

  observe(stored: KubeObject | undefined, now: number, propagationMs: number): void {
    const marks = marksOf(stored);
    if (marks[DISPUTE] !== this.marks[DISPUTE]) this.renewedAt = now;
    this.marks = marks;
    const hides = this.isForeign && conditionsIn(webhooksIn(stored)).length > 0;
    if (hides) this.harmlessFrom = Infinity;
    else if (this.harmlessFrom === Infinity) this.harmlessFrom = now + propagationMs;
  }

  /** When a plan may next change of its own accord. */
  get deadlines(): number[] {
    const dispute = this.disputed ? [this.renewedAt + RENEW_MS, this.renewedAt + LAPSE_MS] : [];
    return [...dispute, ...[...this.refused.values()].map(({ until }) => until)];
  }

  /** Why the leader does not store a condition that its rules make. */
  whyMissing(condition: string): string {
    const refusal = this.refused.get(condition)?.why;
    if (refusal) return `the API server refuses the condition: ${refusal}`;
    return this.disputed
      ? 'the replicas differ in their configuration, or did a moment ago'
      : 'the leader is about to write it to the webhook configuration';
  }

  asLeader(wanted: readonly Webhook[], now: number): { webhooks: Webhook[]; marks: Marks } {
    for (const [name, { until }] of this.refused) if (until <= now) this.refused.delete(name);
    const dispute = this.enabled && now < this.renewedAt + LAPSE_MS ? this.marks[DISPUTE] : null;
    return {
      webhooks: filterConditions(wanted, (name) => dispute === null && !this.refused.has(name)),
      marks: { [OWNER]: this.enabled ? this.digest : null, [DISPUTE]: dispute },
    };
  }

  asStandby(stored: Webhook[], now: number): { webhooks: Webhook[]; marks: Marks } {
    const { marks } = this;
    const isDue = !this.disputed || now >= this.renewedAt + RENEW_MS || this.harmlessFrom === Infinity;
    if (!this.isForeign || !isDue) return { webhooks: stored, marks };
    const count = (Number(marks[DISPUTE]) || 0) + 1;
    return { webhooks: filterConditions(stored, () => false), marks: { ...marks, [DISPUTE]: `${count}` } };
  }

  /** Whether the write failed for its conditions. If so, the next plan leaves them out. */
  blame(error: unknown, written: readonly Webhook[], now: number): boolean {
    const message = messageOf(error);
    if (error instanceof TimeoutError || hasStatus(error, 504)) {
      const slow = written
        .flatMap(({ matchConditions = [] }) => matchConditions)
        .filter(({ expression }) => expression.length > SLOW_LENGTH);
      for (const { name } of slow)
        this.refused.set(name, { why: 'it was not compiled in time', until: now + RETRY_MS });
      return slow.length > 0;
    }
    const isTooLarge = hasStatus(error, 413) || /request is too large|larger than max/.test(message);
    if (!isTooLarge && !(hasStatus(error, 400, 422) && message.includes('matchConditions'))) return false;
    const named = [...message.matchAll(/webhooks\[(\d+)\]\.matchConditions\[(\d+)\]/g)].flatMap(
      ([, webhook, index]) => written[Number(webhook)]?.matchConditions?.[Number(index)]?.name ?? [],
    );
    // The message quotes each expression whole, and goes on to the next webhook's.
    const why = (/compilation failed: (.*?)(?:, webhooks\[|$)/m.exec(message)?.[1] ?? message).slice(0, 200);
    const blamed = named.length > 0 ? named : conditionsIn(written);
    for (const name of blamed) this.refused.set(name, { why, until: now + RETRY_MS });
    return blamed.length > 0;
  }

  private get disputed(): boolean {
    return this.marks[DISPUTE] !== null;
  }

  private get isForeign(): boolean {
    return this.marks[OWNER] !== null && this.marks[OWNER] !== this.digest;
  }
}
