import { NAMESPACES } from '../../kube/resources.js';
import { requirementsOf } from '../../kube/selector.js';
import { sleep } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import { digestOf } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Condition, Namespace } from '../../scope/namespace.js';
import type { ControllerContext } from '../controller-context.js';
import type { Provisioning, ProvisioningProgress, TenantView } from '../reconcile.js';
import { conditionOf, stateOf } from '../states.js';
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
import { couldBe } from './placeholders.js';
import { Sources } from './sources.js';
import { groupKindOf, identityOf, render, type Rendered, type Template } from './templates.js';

/** The API server applies a LimitRange before it calls webhooks, and from a cache, so Pods in flight may lack it. */
const LIMIT_RANGE_LAG_MS = 300;

const DONE: ProvisioningProgress = { pending: false, problems: [] };
/** The watch is behind on whether the namespace is in scope. Its next event queues the tenant again. */
const OVERTAKEN: ProvisioningProgress = { pending: true, problems: [] };

interface ProvisionerOptions {
  templates: readonly Template[];
  onRemoval: 'keep' | 'delete';
  holdPods: boolean;
  /** Told of a tenant to reconcile, or with no name, that they all are. */
  changed(namespace?: string): void;
}

/** What the last reconcile of a tenant found. It only saves calls, so a new leader can do without it. */
interface Memo {
  verified: Map<string, Verified>;
  /** The versions at which there was nothing left to do. */
  upToDateAt?: { namespace: number; sources: number } | undefined;
}

/** Keeps each tenant's objects as the templates have them. */
export class Provisioner implements Provisioning {
  private readonly marks: Marks;
  private readonly objects: Objects;
  private readonly cache: ObjectCache;
  private readonly sources: Sources;
  private readonly memos = new Map<string, Memo>();

  constructor(
    private readonly context: ControllerContext,
    private readonly options: ProvisionerOptions,
  ) {
    const { api, instance, scope, signal } = context;
    this.marks = new Marks(instance);
    this.objects = new Objects(api, this.marks, { signal });
    this.cache = new ObjectCache(options.templates, context, this.marks, options.changed);
    this.sources = new Sources(options.templates, api, scope.matcher.own, options.changed, signal);
  }

  /** The problems that no one tenant causes, such as a missing source or a kind that cannot be watched. */
  problems(): string[] {
    return this.options.templates.flatMap((template) => {
      const problem = this.sources.problem(template) ?? this.cache.problem(template.object);
      return problem ? `tenant template ${problemWith(template.object, problem)}` : [];
    });
  }

  async apply(tenant: TenantView): Promise<ProvisioningProgress> {
    const memo = this.memos.get(tenant.uid) ?? { verified: new Map<string, Verified>() };
    this.memos.set(tenant.uid, memo);
    if (this.isUpToDate(tenant, memo)) return DONE;
    memo.upToDateAt = undefined;
    await Promise.all([this.cache.open(), this.sources.answered]);
    // Live: the cache has no annotations, and the objects' watches can show a namespace's deletion as drift.
    const namespace = await this.read(tenant);
    if (!namespace || !this.context.scope.includes(namespace)) return OVERTAKEN;

    const upToDateAt = {
      namespace: Number(namespace.metadata.resourceVersion),
      sources: this.sources.version,
    };
    const before = readInventory(namespace, this.context.instance);
    const wanted = render(this.options.templates, namespace.metadata);
    const applied = await this.ensureAll(tenant.name, wanted, before, memo);
    const stage = applied.problems.length === 0 ? 'Applied' : await this.stageOf(namespace, before);
    if (this.options.holdPods && stage === 'Applied' && before.stage === 'Pending')
      await sleep(LIMIT_RANGE_LAG_MS, this.context.signal, this.context.api.clock);

    const marked = [...this.cache.in(tenant.name).values()].flatMap((seen) =>
      seen.marked ? ownedOf(seen, seen, false) : [],
    );
    const rest = [...before.objects, ...marked].filter((owned) => !applied.objects.has(identityOf(owned)));
    // A template that fails keeps what it made, even under a name that cannot be worked out now.
    const isSpared = (owned: Owned): boolean =>
      wanted.some(
        ({ object }) =>
          groupKindOf(object) === groupKindOf(owned) && couldBe(object.metadata.name, owned.metadata.name),
      );
    const pruned = await this.removeAll(
      tenant.name,
      rest.filter((owned) => !isSpared(owned)),
    );
    const objects = [...applied.objects.values(), ...rest.filter(isSpared), ...pruned.left];

    const unwatched = new Set(wanted.flatMap(({ object }) => this.cache.problem(object) ?? []));
    const problems = [...unwatched, ...applied.problems, ...pruned.problems];
    const inventory = this.changeTo({ stage, objects }, namespace);
    if (problems.length === 0 && !inventory) memo.upToDateAt = upToDateAt;
    return { pending: false, problems, inventory };
  }

  async postpone(tenant: TenantView): Promise<Condition | undefined> {
    const namespace = this.options.holdPods ? await this.read(tenant) : undefined;
    if (!namespace) return undefined;
    const before = readInventory(namespace, this.context.instance);
    return this.changeTo({ ...before, stage: await this.stageOf(namespace, before) }, namespace);
  }

  async withdraw(tenant: TenantView): Promise<ProvisioningProgress> {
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
    const { left, problems } = await this.removeAll(tenant.name, objects);
    const inventory = this.changeTo({ stage: 'Pending', objects: left }, namespace);
    return { pending: false, problems: [...unlisted, ...problems], inventory };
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

  private async ensureAll(
    namespace: string,
    wanted: readonly Rendered[],
    inventory: Inventory,
    memo: Memo,
  ): Promise<{ objects: Map<string, Owned>; problems: string[] }> {
    const { marks } = this;
    const seen = this.cache.in(namespace);
    const created = (live: KubeObject): boolean => {
      const listed = inventory.objects.find(({ metadata }) => metadata.uid === live.metadata.uid);
      if (marks.prove(live)) return true;
      if (listed) return !listed.adopted;
      const inherited = [...seen.values()].some((it) => it.marked && it.metadata.name === live.metadata.name);
      return inventory.stage !== 'Applied' && marks.suggest(live) && !inherited;
    };
    const objects = new Map<string, Owned>();
    const problems: string[] = [];
    const known = memo.verified;
    memo.verified = new Map();
    for (const { template, object: bare, problem = this.sources.problem(template) } of wanted) {
      const { adopt } = template;
      const object = this.sources.fill(template, bare);
      const identity = identityOf(object);
      try {
        if (problem) throw new Error(problem);
        const last = known.get(identity);
        const unchanged =
          last?.wanted === digestOf([object, adopt]) &&
          last.resourceVersion === seen.get(identity)?.metadata.resourceVersion;
        const verified = unchanged ? last : await this.objects.ensure(object, { adopt, created, last });
        memo.verified.set(identity, verified);
        objects.set(
          identity,
          ownedOf(object, { metadata: { ...object.metadata, uid: verified.uid } }, adopt),
        );
      } catch (error) {
        problems.push(problemWith(object, error));
      }
    }
    return { objects, problems };
  }

  private async removeAll(
    namespace: string,
    objects: Owned[],
  ): Promise<{ left: Owned[]; problems: string[] }> {
    const left: Owned[] = [];
    const problems: string[] = [];
    for (const owned of new Map(objects.map((it) => [it.metadata.uid, it])).values()) {
      await this.objects.remove(owned, namespace).catch((error: unknown) => {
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
    const current = conditionOf(namespace, this.context.instance, 'Provisioned');
    const next = inventoryCondition(inventory, this.context.instance);
    const needless =
      inventory.objects.length === 0 &&
      (inventory.stage === 'Pending' || this.options.templates.length === 0);
    if (current ? current.reason === next.reason && current.message === next.message : needless)
      return undefined;
    return {
      ...next,
      lastTransitionTime: current?.status === next.status ? current.lastTransitionTime : undefined,
    };
  }

  /** Undefined if this very namespace is gone, or being deleted. */
  private async read({ name, uid }: TenantView): Promise<Namespace | undefined> {
    const { api, signal } = this.context;
    const live = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    return live?.metadata.uid === uid && !live.metadata.deletionTimestamp ? live : undefined;
  }
}
