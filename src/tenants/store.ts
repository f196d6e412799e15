import type { KubeObject, ObjectMeta } from '../runtime/object.js';
import type { Condition, Namespace } from '../scope/namespace.js';
import type { ControllerContext } from './controller-context.js';
import {
  changedCondition,
  conditionOf,
  conditionType,
  MESSAGES,
  stateIn,
  stateOf,
  type TenantState,
} from './states.js';

/** A tenant as its Namespace shows it. */
export interface TenantView {
  name: string;
  uid: string;
  resourceVersion: string | undefined;
  where: 'in-scope' | 'out-of-scope' | 'terminating' | 'deleted';
  state: TenantState;
}

/** A Namespace as our write left it, and the monotonic time at which that write was sent. */
export interface Stored {
  namespace: Namespace;
  at: number;
}

interface Entry {
  /** As the watch last showed it. It is kept after a deletion, until the subscribers have been told. */
  namespace: Namespace;
  /** Our last write, which stands in for the watch until that has caught up. */
  written?: { condition: Condition | undefined; version: number };
  /** Its place in the order of arrival, or 0 once it has had its turn. */
  arrival: number;
}

/** Reads tenants from the cache of namespaces, and writes their status. A phase is kept only in the condition. */
export class TenantStore {
  private readonly entries = new Map<string, Entry>();
  private arrivals = 0;

  constructor(
    private readonly context: ControllerContext,
    private readonly pod: KubeObject,
    private readonly turn: () => Promise<void>,
  ) {}

  /** Takes note of a namespace. False if it is no tenant, and has nothing left to undo. */
  track(namespace: Namespace): boolean {
    const { scope, instance } = this.context;
    const { name, uid } = namespace.metadata;
    const known = this.entries.get(uid);
    const inScope = scope.includes(namespace);
    const state = stateOf(namespace, instance) ?? 'Removed';
    if (name === scope.matcher.own || (!known && !inScope && state === 'Removed')) return false;
    const arrival = known && scope.includes(known.namespace) === inScope ? known.arrival : ++this.arrivals;
    this.entries.set(uid, Object.assign(known ?? {}, { namespace, arrival }));
    return true;
  }

  uids(): Iterable<string> {
    return this.entries.keys();
  }

  /** 0 for a tenant that has had its turn. */
  arrivalOf(uid: string): number {
    return this.entries.get(uid)?.arrival ?? 0;
  }

  get(uid: string): TenantView | undefined {
    const entry = this.entries.get(uid);
    if (!entry) return undefined;
    const { name, resourceVersion, deletionTimestamp } = entry.namespace.metadata;
    const side = this.context.scope.includes(entry.namespace) ? 'in-scope' : 'out-of-scope';
    const where = this.isDeleted(entry) ? 'deleted' : deletionTimestamp ? 'terminating' : side;
    return { name, uid, resourceVersion, where, state: stateIn(this.conditionOf(entry)) ?? 'Discovered' };
  }

  /** Holds back a tenant that this leader has not served yet, so that a crowd goes at `tenants.perSecond`. */
  async takeTurn({ uid }: TenantView): Promise<void> {
    const entry = this.entries.get(uid);
    if (!entry?.arrival) return;
    entry.arrival = 0;
    await this.turn();
  }

  /** Writes the Namespace's conditions and an Event, unless they say so already. Gives the Namespace if it was written. */
  async setStatus(
    { name, uid }: TenantView,
    state: TenantState,
    problems: string[] = [],
    inventory?: Condition,
  ): Promise<Stored | undefined> {
    const { context } = this;
    const entry = this.entries.get(uid);
    if (!entry) return undefined;
    const current = this.conditionOf(entry);
    const message = [MESSAGES[state], problems.join('; ')].filter(Boolean).join(': ').slice(0, 2000);
    const status = state === 'Active' ? 'True' : 'False';
    const wanted = { type: conditionType(context.instance), status, reason: state, message };
    const changed = changedCondition(current, wanted);
    if (!changed && !inventory) return undefined;
    const condition = changed ?? (current as Condition);
    if (this.isDeleted(entry)) {
      entry.written = { condition, version: Infinity };
      return undefined;
    }
    const at = context.api.clock.monotonic();
    // An apply drops what its manager leaves out, so the inventory has a manager of its own.
    const stored = await (inventory
      ? context.setConditions({ name, uid }, [condition, inventory], 'provisioning')
      : context.setConditions({ name, uid }, [condition], 'tenants'));
    const version = Number(stored.metadata.resourceVersion);
    entry.written = { condition: conditionOf(stored, context.instance), version };
    if (changed) await this.announce({ name, uid }, state, message, problems.length > 0);
    return { namespace: stored, at };
  }

  forget({ uid }: TenantView): void {
    const entry = this.entries.get(uid);
    if (!entry) return;
    // Until the watch shows our last write, its older conditions would bring the tenant back.
    const hasLeft = !this.lags(entry) && !this.context.scope.includes(entry.namespace);
    if (hasLeft || this.isDeleted(entry)) this.entries.delete(uid);
  }

  private async announce(
    metadata: ObjectMeta,
    state: TenantState,
    message: string,
    failed: boolean,
  ): Promise<void> {
    const { log, record } = this.context;
    log.info({ namespace: metadata.name, phase: state }, 'tenant');
    const type = failed || state === 'Paused' ? 'Warning' : 'Normal';
    await record({ apiVersion: 'v1', kind: 'Namespace', metadata }, { type, reason: state, message });
    if (state !== 'Paused') return;
    const paused = `Namespace ${metadata.name} is not onboarded, because there is no valid licence`;
    await record(this.pod, { type, reason: 'OnboardingPaused', message: paused });
  }

  private isDeleted({ namespace: { metadata } }: Entry): boolean {
    return this.context.scope.cache.get(metadata.name)?.metadata.uid !== metadata.uid;
  }

  private lags({ namespace, written }: Entry): boolean {
    return written !== undefined && Number(namespace.metadata.resourceVersion) < written.version;
  }

  private conditionOf(entry: Entry): Condition | undefined {
    return this.lags(entry) ? entry.written?.condition : conditionOf(entry.namespace, this.context.instance);
  }
}
