import type { Cluster, Unread } from '../kube/cluster.js';
import { resourceName } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Auditor, Judgement } from './auditor.js';
import type { Target } from './targets.js';

/** Past this many changed objects, one list is cheaper than reading each. */
const MAX_SINGLE_READS = 20;

/** The judgements of one target's objects in one namespace, and which of them are out of date. */
export class ResultCache {
  /** Why the last read failed. What was known before it stands. */
  failure: Unread | undefined;
  /** By name. */
  judgements = new Map<string, Judgement>();
  private stale: Set<string> | 'all' = 'all';

  get isStale(): boolean {
    return this.stale === 'all' || this.stale.size > 0;
  }

  /** With no name, everything. */
  invalidate(name?: string): void {
    if (this.stale === 'all') return;
    if (name === undefined || this.stale.add(name).size > MAX_SINGLE_READS) this.stale = 'all';
  }

  clear(): void {
    [this.stale, this.judgements, this.failure] = [new Set(), new Map(), undefined];
  }

  async refresh(
    { cluster, auditor, signal }: { cluster: Cluster; auditor: Auditor; signal: AbortSignal },
    target: Target,
    namespace: KubeObject,
  ): Promise<void> {
    const stale = this.failure ? 'all' : this.stale;
    this.stale = new Set();
    const [home, options] = [namespace.metadata.name, { signal, charge: auditor.charge }];
    const note = async (
      judgements: Map<string, Judgement>,
      name: string,
      object?: KubeObject,
    ): Promise<void> => {
      const found = object && (await auditor.judge(target, object, namespace));
      if (found) judgements.set(name, found);
      else judgements.delete(name);
      // A list keeps its last item alive while it waits for room for the next.
      for (const field in object) delete object[field];
      auditor.release();
    };
    const readEach = async (names: Set<string>): Promise<void> => {
      for (const name of names)
        await note(
          this.judgements,
          name,
          await cluster.get(target.resource, { namespace: home, name }, options),
        );
    };
    const readAll = async (): Promise<void> => {
      const judgements = new Map<string, Judgement>();
      for await (const object of cluster.list(target.resource, { namespace: home }, options))
        await note(judgements, object.metadata.name ?? '', object);
      this.judgements = judgements;
    };
    try {
      // An installation may have been granted `list` and not `get`.
      await (stale === 'all' ? readAll() : readEach(stale).catch(readAll));
      this.failure = undefined;
    } catch (error) {
      this.failure = { what: resourceName(target.resource), problem: messageOf(error) };
    } finally {
      auditor.release();
    }
  }
}
