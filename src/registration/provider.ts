import { requirementsOf, selectorText, type Requirement } from '../kube/selector.js';
import type { Webhook } from './webhooks.js';

/** An addition that is removed this many times, each within MEMORY_MS of the last, comes from a controller. */
const REPAIRS = 3;
const MEMORY_MS = 60_000;

const textOf = (requirement: Requirement): string => selectorText([requirement]);

/** What `stored` requires of a namespace beyond what the wanted webhook of its name does. */
function additionsTo(stored: Webhook, wanted: readonly Webhook[]): Requirement[] {
  const ours = wanted.find(({ name }) => name === stored.name);
  const known = requirementsOf(ours?.namespaceSelector).map(textOf);
  return ours ? requirementsOf(stored.namespaceSelector).filter((it) => !known.includes(textOf(it))) : [];
}

/** Some providers add to every namespaceSelector, and undo each repair. An addition that keeps returning is kept. */
export class ProviderEdits {
  private readonly repairs = new Map<string, { count: number; at: number }>();

  /** Call it for each write that takes the additions out of `stored`. */
  repaired(stored: readonly Webhook[], wanted: readonly Webhook[], now: number): void {
    for (const [text, { count, at }] of this.repairs)
      if (count < REPAIRS && now - at > MEMORY_MS) this.repairs.delete(text);
    for (const text of new Set(stored.flatMap((webhook) => additionsTo(webhook, wanted).map(textOf))))
      this.repairs.set(text, { count: (this.repairs.get(text)?.count ?? 0) + 1, at: now });
  }

  /** The additions in `stored` that are left alone. */
  tolerated(stored: readonly Webhook[], wanted: readonly Webhook[]): Requirement[] {
    const all = stored.flatMap((webhook) => this.insistedOn(webhook, wanted));
    return [...new Map(all.map((requirement) => [textOf(requirement), requirement])).values()];
  }

  /** `stored`, without the tolerated additions. */
  without(stored: readonly Webhook[], wanted: readonly Webhook[]): Webhook[] {
    return stored.map((webhook) => {
      const theirs = this.insistedOn(webhook, wanted).map(textOf);
      if (theirs.length === 0) return webhook;
      const rest = requirementsOf(webhook.namespaceSelector).filter((it) => !theirs.includes(textOf(it)));
      return { ...webhook, namespaceSelector: rest.length > 0 ? { matchExpressions: rest } : {} };
    });
  }

  private insistedOn(stored: Webhook, wanted: readonly Webhook[]): Requirement[] {
    return additionsTo(stored, wanted).filter((it) => (this.repairs.get(textOf(it))?.count ?? 0) >= REPAIRS);
  }
}
