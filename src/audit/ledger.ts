import type { Cluster, Unread } from '../kube/cluster.js';
import { resourceName } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Auditor, Judgement } from './auditor.js';
import type { Target } from './targets.js';
import type { Violation } from './violations.js';

/** Past this many changed objects, one list is cheaper than reading each. */
const MAX_SINGLE_READS = 20;

/** What is known of one target's objects in one namespace, and what has to be looked at again. */
export class Ledger {
  /** Why the last read failed. What was known before it stands. */
  failure: Unread | undefined;
  private stale: Set<string> | 'all' = 'all';
  /** An object that simply passes leaves no entry. */
  private entries = new Map<string, Judgement>();

  get isStale(): boolean {
    return this.stale === 'all' || this.stale.size > 0;
  }

  get violations(): Violation[] {
    return [...this.entries.values()].flatMap(({ violations }) => violations);
  }

  get undecided(): Judgement['undecided'] {
    return [...this.entries.values()].flatMap(({ undecided }) => undecided);
  }

  /** With no name, everything. */
  invalidate(name?: string): void {
    if (this.stale === 'all') return;
    if (name === undefined || this.stale.add(name).size > MAX_SINGLE_READS) this.stale = 'all';
  }

  invalidateVolatile(): void {
    for (const [name, { volatile }] of this.entries) if (volatile) this.invalidate(name);
  }

  clear(): void {
    [this.stale, this.entries, this.failure] = [new Set(), new Map(), undefined];
  }

  async refresh(
    { cluster, auditor, signal }: { cluster: Cluster; auditor: Auditor; signal: AbortSignal },
    target: Target,
    namespace: KubeObject,
  ): Promise<void> {
    const stale = this.failure ? 'all' : this.stale;
    this.stale = new Set();
    const home = namespace.metadata.name;
    const note = async (
      entries: Map<string, Judgement>,
      name: string,
      object?: KubeObject,
    ): Promise<void> => {
      const found = object && (await auditor.judge(target, object, namespace));
      if (found && (found.volatile || found.violations.length + found.undecided.length > 0))
        entries.set(name, found);
      else entries.delete(name);
    };
    const readEach = async (names: Set<string>): Promise<void> => {
      for (const name of names)
        await note(
          this.entries,
          name,
          await cluster.get(target.resource, { namespace: home, name }, { signal }),
        );
    };
    const readAll = async (): Promise<void> => {
      const entries = new Map<string, Judgement>();
      for await (const object of cluster.list(target.resource, { namespace: home }, { signal }))
        await note(entries, object.metadata.name ?? '', object);
      this.entries = entries;
    };
    try {
      // An installation may have been granted `list` and not `get`.
      await (stale === 'all' ? readAll() : readEach(stale).catch(readAll));
      this.failure = undefined;
    } catch (error) {
      this.failure = { what: resourceName(target.resource), problem: messageOf(error) };
    }
  }
}
