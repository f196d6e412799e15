import type { Kind } from '../../kube/resources.js';
import type { ScopedCache } from '../../kube/scoped-cache.js';
import { requirementsOf } from '../../kube/selector.js';
import { identityOnly } from '../../kube/trim.js';
import type { KubeObject } from '../../runtime/object.js';
import type { ControllerContext } from '../controller-context.js';
import type { Marks } from './ownership.js';
import { couldMake, identityOf, type Template } from './templates.js';

/** All that is kept of an object with our label, since tenants can put that on anything. */
interface CachedObject extends KubeObject {
  apiVersion: string;
  kind: string;
  /** Its marks prove that Scopegate created it, and it is not being deleted. */
  marked: boolean;
}

const keyOf = ({ apiVersion, kind }: Kind): string => `${apiVersion} ${kind}`;

/** One watch for each kind in the templates. It tells when to look at a tenant, and what has not changed. */
export class ObjectCache {
  readonly kinds: Kind[];
  private readonly caches = new Map<string, ScopedCache<CachedObject>>();
  private readonly opening = new Map<string, Promise<void>>();

  constructor(
    private readonly templates: readonly Template[],
    private readonly context: ControllerContext,
    private readonly marks: Marks,
    private readonly changed: (namespace?: string) => void,
  ) {
    const kinds = templates.map(({ object: { apiVersion, kind } }) => ({ apiVersion, kind }));
    this.kinds = [...new Map(kinds.map((kind) => [keyOf(kind), kind])).values()];
  }

  /** Starts the watches that are not running yet. One for a kind that is not served is tried again next time. */
  async open(): Promise<void> {
    for (const kind of this.kinds) {
      if (this.opening.has(keyOf(kind))) continue;
      const opened = this.watch(kind).catch(() => void this.opening.delete(keyOf(kind)));
      this.opening.set(keyOf(kind), opened);
    }
    await Promise.all(this.opening.values());
  }

  /** By `identityOf`. */
  in(namespace: string): Map<string, CachedObject> {
    const objects = [...this.caches.values()].flatMap((cache) => cache.in(namespace));
    return new Map(objects.map((object) => [identityOf(object), object]));
  }

  /** Why the kind has never been listed. */
  problem(kind: Kind): string | undefined {
    const cache = this.caches.get(keyOf(kind));
    return cache?.hasSynced ? undefined : cache?.problem;
  }

  private async watch(kind: Kind): Promise<void> {
    const { api: cluster, scope, signal } = this.context;
    const resource = await cluster.resolve(kind);
    const query = { labels: requirementsOf({ matchLabels: this.marks.labels }), metadataOnly: true };
    const trim = (object: KubeObject): CachedObject => ({
      ...identityOnly(object),
      ...kind,
      marked: !object.metadata.deletionTimestamp && this.marks.prove(object),
    });
    const cache = cluster.caches.get({ resource, query, scope, trim });
    this.caches.set(keyOf(kind), cache);
    cache.subscribe((before, after) => {
      const seen = (after ?? before) as CachedObject;
      if (seen.marked || this.templates.some(({ object }) => couldMake(object, seen)))
        this.changed(seen.metadata.namespace ?? '');
    }, signal);
    // An object that came and went while the watch was down has left no event.
    let down = true;
    cache.health.subscribe(() => {
      const wasDown = down;
      down = !cache.hasSynced || cache.problem !== undefined;
      if (wasDown && !down) this.changed();
    }, signal);
    await cache.use(signal).answered(signal);
  }
}
