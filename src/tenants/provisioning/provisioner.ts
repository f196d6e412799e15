import { isDeepStrictEqual } from 'node:util';
import { requirementsOf } from '../../kube/selector.js';
import { sleep } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Condition, Namespace } from '../../scope/namespace.js';
import type { ControllerContext } from '../controller-context.js';
import { changedCondition, conditionOf, isAlive, stateOf } from '../states.js';
import type { Stored, TenantView } from '../store.js';
import { Fights } from './fights.js';
import { hasPods } from './hold.js';
import { ObjectCache } from './object-cache.js';
import { Objects, problemWith, type Verified } from './objects.js';
import {
  inventoryCondition,
  Marks,
  ownedOf,
  readInventory,
  type Inventory,
  type Owned,
} from './ownership.js';
import { Sources } from './sources.js';
import { couldMake, identityOf, render, type Rendered, type Template } from './templates.js';

/** The API server applies a LimitRange before it calls webhooks, and from a cache, so Pods in flight may lack it. */
const LIMIT_RANGE_LAG_MS = 300;

/** For so long, the answer to a write is as good as a read, which may be as old by the time it is acted on. */
const FRESH_MS = 200;

/** A timer can fire just before the clock shows its time. */
const TIMER_SLACK_MS = 20;

export interface Progress {
  pending: boolean;
  problems: string[];
  /** The record of the provisioned objects, if it has changed. */
  inventory?: Condition | undefined;
  /** Told of the Namespace as the write of this progress left it. */
  recorded?(namespace: Namespace): void;
}

const DONE: Progress = { pending: false, problems: [] };
/** The watch is behind on whether the namespace is in scope. Its next event queues the tenant again. */
const OVERTAKEN: Progress = { pending: true, problems: [] };

const inputOf = ({ metadata }: Namespace): unknown => [metadata.labels, metadata.annotations];

interface ProvisionerOptions {
  templates: readonly Template[];
  onRemoval: 'keep' | 'delete';
  holdPods: boolean;
  /** Told of a tenant to reconcile, or with no name, that they all are. */
  changed(namespace?: string): void;
}

/** What the last reconcile of a tenant found. It only saves and spaces out calls, so a new leader can do without it. */
interface Memo {
  verified: Map<string, Verified>;
  fights: Fights;
  /** The fights, as `status` shows them. */
  reported: string[];
  /** The versions at which there was nothing left to do. */
  upToDateAt?: { namespace: number; sources: number } | undefined;
}

/** Keeps each tenant's objects as the templates have them. */
export class Provisioner {
  private readonly marks: Marks;
  private readonly objects: Objects;
  private readonly cache: ObjectCache;
  private readonly sources: Sources;
  private readonly memos = new Map<string, Memo>();

  constructor(
    private readonly context: ControllerContext,
    private readonly options: ProvisionerOptions,
  ) {
    this.marks = new Marks(context.instance);
    this.objects = new Objects(context.api, this.marks, context.calls);
    this.cache = new ObjectCache(options.templates, context, this.marks, options.changed);
    this.sources = new Sources(options.templates, context, options.changed);
  }

  /** The problems that no one tenant causes, such as a missing source or a kind that cannot be watched, and the fights. */
  problems(): string[] {
    const general = this.options.templates.flatMap((template) => {
      const problem = this.sources.problem(template) ?? this.cache.problem(template.object);
      return problem ? `tenant template ${problemWith(template.object, problem)}` : [];
    });
    return [...general, ...[...this.memos.values()].flatMap(({ reported }) => reported)];
  }

  /** `arrived` is the Namespace as it was stored just now, when the tenant turned Registering. */
  async apply(tenant: TenantView, arrived?: Stored): Promise<Progress> {
    const memo = this.memos.get(tenant.uid) ?? this.newMemo(tenant.name);
    this.memos.set(tenant.uid, memo);
    if (this.isUpToDate(tenant, memo)) return DONE;
    memo.upToDateAt = undefined;
    await Promise.all([this.cache.open(), this.sources.answered]);
    // Live: the cache has no annotations, and the objects' watches can show a namespace's deletion as drift.
    const namespace = await this.read(tenant, arrived);
    if (!namespace || !this.context.scope.includes(namespace)) return OVERTAKEN;

    const sources = this.sources.version;
    const before = readInventory(namespace, this.context.instance);
    const wanted = render(this.options.templates, namespace.metadata);
    const { failures, fights, adopted } = await this.ensureAll(
      tenant.name,
      wanted,
      before,
      memo,
      arrived !== undefined,
    );
    memo.reported = fights.map((fight) => `tenant ${tenant.name}: ${fight}`);
    const stage = memo.verified.size === wanted.length ? 'Applied' : await this.stageOf(namespace, before);
    if (this.options.holdPods && stage === 'Applied' && before.stage === 'Pending')
      await sleep(LIMIT_RANGE_LAG_MS, this.context.signal, this.context.api.clock);

    const marked = [...this.cache.in(tenant.name).values()].filter((it) => it.marked);
    const known = [...before.objects, ...adopted, ...marked.map((it) => ownedOf(it, it, false))];
    const rest = known.filter((owned) => !memo.verified.has(identityOf(owned)));
    // A template that fails keeps what it made, even under a name that cannot be worked out now.
    const isSpared = (owned: Owned): boolean => wanted.some(({ object }) => couldMake(object, owned));
    const unwanted = rest.filter((owned) => !isSpared(owned));
    const pruned = await this.removeAll(tenant.name, unwanted);
    const applied = Array.from(memo.verified.values(), ({ owned }) => owned);
    const objects = [...applied, ...rest.filter(isSpared), ...pruned.left];

    const unwatched = new Set(wanted.flatMap(({ object }) => this.cache.problem(object) ?? []));
    const problems = [...unwatched, ...failures, ...fights, ...pruned.problems];
    const inventory = this.changeTo({ stage, objects }, namespace);
    // Our own write of the conditions calls for no further pass, unless it shows that something else has changed.
    const recorded = (stored: Namespace): void => {
      const isSame = isDeepStrictEqual(inputOf(stored), inputOf(namespace));
      if (problems.length === 0 && isSame && !this.changeTo({ stage, objects }, stored))
        memo.upToDateAt = { namespace: Number(stored.metadata.resourceVersion), sources };
    };
    if (!inventory) recorded(namespace);
    return { pending: false, problems, inventory, recorded };
  }

  /** Applies nothing, and gives the inventory of a tenant that has to wait. */
  async postpone(tenant: TenantView): Promise<Condition | undefined> {
    const namespace = this.options.holdPods ? await this.read(tenant) : undefined;
    if (!namespace) return undefined;
    const before = readInventory(namespace, this.context.instance);
    return this.changeTo({ ...before, stage: await this.stageOf(namespace, before) }, namespace);
  }

  async withdraw(tenant: TenantView): Promise<Progress> {
    const { api, instance, scope, signal } = this.context;
    this.memos.delete(tenant.uid);
    const namespace = await this.read(tenant);
    if (!namespace) return DONE;
    if (scope.includes(namespace)) return OVERTAKEN;
    const { objects } = readInventory(namespace, instance);
    if (this.options.onRemoval === 'keep')
      return { ...DONE, inventory: this.changeTo({ stage: 'Pending', objects }, namespace) };

    const unlisted: string[] = [];
    const labels = requirementsOf({ matchLabels: this.marks.labels });
    for (const kind of this.cache.kinds) {
      try {
        const query = { namespace: tenant.name, labels, metadataOnly: true };
        for await (const object of api.list(await api.resolve(kind), query, { signal }))
          if (this.marks.prove(object)) objects.push(ownedOf(kind, object, false));
      } catch (error) {
        unlisted.push(messageOf(error));
      }
    }
    const rendered = render(this.options.templates, namespace.metadata);
    const { left, problems } = await this.removeAll(tenant.name, objects, rendered);
    const inventory = this.changeTo({ stage: 'Pending', objects: left }, namespace);
    return { pending: false, problems: [...unlisted, ...problems], inventory };
  }

  private newMemo(namespace: string): Memo {
    const { api, signal } = this.context;
    const wake = (ms: number): void =>
      void sleep(ms + TIMER_SLACK_MS, signal, api.clock).then(() => this.options.changed(namespace));
    return { verified: new Map(), fights: new Fights(api.clock, wake), reported: [] };
  }

  private isUpToDate({ name, resourceVersion }: TenantView, { upToDateAt, verified }: Memo): boolean {
    if (!upToDateAt) return false;
    if (this.options.templates.length === 0) return true;
    if (Number(resourceVersion) > upToDateAt.namespace || this.sources.version !== upToDateAt.sources)
      return false;
    const seen = this.cache.in(name);
    return (
      [...verified].every(
        ([identity, last]) => seen.get(identity)?.metadata.resourceVersion === last.resourceVersion,
      ) && [...seen].every(([identity, { marked }]) => !marked || verified.has(identity))
    );
  }

  /** Leaves in `memo` the objects that now agree with their templates. */
  private async ensureAll(
    namespace: string,
    wanted: readonly Rendered[],
    inventory: Inventory,
    memo: Memo,
    isNewcomer: boolean,
  ): Promise<{ failures: string[]; fights: string[]; adopted: Owned[] }> {
    const { marks } = this;
    const seen = this.cache.in(namespace);
    const created = (live: KubeObject): boolean => {
      const listed = inventory.objects.find(({ metadata }) => metadata.uid === live.metadata.uid);
      if (marks.prove(live)) return true;
      if (listed) return !listed.adopted;
      const inherited = [...seen.values()].some((it) => it.marked && it.metadata.name === live.metadata.name);
      return inventory.stage !== 'Applied' && marks.suggest(live) && !inherited;
    };
    const result = { failures: [] as string[], fights: [] as string[], adopted: [] as Owned[] };
    const common = {
      created,
      isNewcomer,
      fights: memo.fights,
      adopted: (it: Owned) => void result.adopted.push(it),
    };
    memo.fights.keepOnly(wanted.map(({ object }) => identityOf(object)));
    const known = memo.verified;
    memo.verified = new Map();
    for (const { template, object: bare, problem = this.sources.problem(template) } of wanted) {
      const object = this.sources.fill(template, bare);
      const identity = identityOf(object);
      try {
        if (problem) throw new Error(problem);
        const options = { ...common, last: known.get(identity), seen: seen.get(identity) };
        const verified = await this.objects.ensure(object, { ...options, adopt: template.adopt });
        if (verified) memo.verified.set(identity, verified);
        const fight = memo.fights.problem(identity);
        if (fight) result.fights.push(problemWith(object, fight));
      } catch (error) {
        result.failures.push(problemWith(object, error));
      }
    }
    return result;
  }

  private async removeAll(
    namespace: string,
    objects: Owned[],
    templates: readonly Rendered[] = [],
  ): Promise<{ left: Owned[]; problems: string[] }> {
    const left: Owned[] = [];
    const problems: string[] = [];
    for (const owned of new Map(objects.map((it) => [it.metadata.uid, it])).values()) {
      const template = templates.find(({ object }) => identityOf(object) === identityOf(owned))?.object;
      await this.objects.remove(owned, namespace, template).catch((error: unknown) => {
        left.push(owned);
        problems.push(problemWith(owned, error));
      });
    }
    return { left, problems };
  }

  /** For a tenant whose templates are not all applied. InUse is stored, so that `holdPods` spares it even with no Pod left. */
  private async stageOf(namespace: Namespace, { stage }: Inventory): Promise<Inventory['stage']> {
    const { api, instance, signal } = this.context;
    if (stage !== 'Pending') return stage;
    const inUse =
      stateOf(namespace, instance) === 'Active' ||
      (this.options.holdPods && (await hasPods(api, namespace.metadata.name, { signal }).catch(() => false)));
    return inUse ? 'InUse' : 'Pending';
  }

  /** The condition to write, if the Namespace does not say so already. */
  private changeTo(inventory: Inventory, namespace: Namespace): Condition | undefined {
    const { instance } = this.context;
    const current = conditionOf(namespace, instance, 'Provisioned');
    const unprovisioned = inventory.stage === 'Pending' || this.options.templates.length === 0;
    if (!current && unprovisioned && inventory.objects.length === 0) return undefined;
    return changedCondition(current, inventoryCondition(inventory, instance));
  }

  /** Undefined if this very namespace is gone, or being deleted. */
  private async read({ name, uid }: TenantView, written?: Stored): Promise<Namespace | undefined> {
    const isFresh = written && this.context.api.clock.monotonic() - written.at < FRESH_MS;
    const live = isFresh ? written.namespace : await this.context.readNamespace(name);
    return isAlive(live, uid) ? live : undefined;
  }
}
