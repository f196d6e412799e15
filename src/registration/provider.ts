import { requirementsOf, selectorText, type Requirement } from '../kube/selector.js';
import type { Entry } from './entries.js';

/** A person does not put the same edit back this often, this quickly. */
const REPAIRS = 3;
const MEMORY_MS = 60_000;

const textOf = (requirement: Requirement): string => selectorText([requirement]);

/** What `stored` requires of a namespace beyond what the wanted entry of its name does. */
function additionsTo(stored: Entry, wanted: readonly Entry[]): Requirement[] {
  const ours = wanted.find(({ name }) => name === stored.name);
  const known = requirementsOf(ours?.namespaceSelector).map(textOf);
  return ours ? requirementsOf(stored.namespaceSelector).filter((it) => !known.includes(textOf(it))) : [];
}

/** Some providers add to every webhook's namespaceSelector, and would undo each repair. What keeps coming back is left. */
export class ProviderEdits {
  private readonly repairs = new Map<string, { count: number; at: number }>();

  /** Call it for each write that takes the additions out of `stored`. */
  repaired(stored: readonly Entry[], wanted: readonly Entry[], now: number): void {
    for (const [text, { count, at }] of this.repairs)
      if (count < REPAIRS && now - at > MEMORY_MS) this.repairs.delete(text);
    for (const text of new Set(stored.flatMap((entry) => additionsTo(entry, wanted).map(textOf))))
      this.repairs.set(text, { count: (this.repairs.get(text)?.count ?? 0) + 1, at: now });
  }

  /** The additions in `stored` that are left alone. */
  settled(stored: readonly Entry[], wanted: readonly Entry[]): Requirement[] {
    const all = stored.flatMap((entry) => additionsTo(entry, wanted)).filter((it) => this.insistsOn(it));
    return [...new Map(all.map((requirement) => [textOf(requirement), requirement])).values()];
  }

  /** `stored`, as it would be without them. */
  without(stored: readonly Entry[], wanted: readonly Entry[]): Entry[] {
    return stored.map((entry) => {
      const theirs = additionsTo(entry, wanted)
        .filter((it) => this.insistsOn(it))
        .map(textOf);
      if (theirs.length === 0) return entry;
      const rest = requirementsOf(entry.namespaceSelector).filter((it) => !theirs.includes(textOf(it)));
      return { ...entry, namespaceSelector: rest.length > 0 ? { matchExpressions: rest } : {} };
    });
  }

  private insistsOn(requirement: Requirement): boolean {
    return (this.repairs.get(textOf(requirement))?.count ?? 0) >= REPAIRS;
  }
}
