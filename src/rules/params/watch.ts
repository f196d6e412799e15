import { project, type Read } from '../../cel/index.js';
import type { Cluster } from '../../kube/cluster.js';
import { keyOf, type Kind, type Resource } from '../../kube/resources.js';
import type { ScopedCache } from '../../kube/scoped-cache.js';
import { meetsAll, type Requirement } from '../../kube/selector.js';
import { identityOnly } from '../../kube/trim.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Scope } from '../../scope/scope.js';

const BYTES_PER_NAMESPACE = 256 << 10;
const BYTES_PER_KIND = 8 << 20;

/** What one binding looks for in the cluster. */
export interface ParamQuery {
  /** Equal for equal queries. */
  id: string;
  kind: Kind;
  name: string | undefined;
  namespace: string | undefined;
  labels: Requirement[];
  /** What its policy reads of `params`. */
  reads: readonly Read[];
}

export const fits = ({ name, namespace, labels }: ParamQuery, { metadata }: KubeObject): boolean =>
  (!name || metadata.name === name) &&
  (!namespace || metadata.namespace === namespace) &&
  meetsAll(labels, metadata.labels);

/** What `reads` look at, and the name by which results refer to it. */
export function trimParam(object: KubeObject, reads: readonly Read[]): KubeObject {
  const { name, namespace } = object.metadata;
  const kept = (project(object, reads) ?? {}) as Partial<KubeObject>;
  return { ...kept, metadata: { ...kept.metadata, name, ...(namespace && { namespace }) } };
}

export const sizeOf = (param: KubeObject): number => JSON.stringify(param).length;

interface Entry extends KubeObject {
  /** The queries that it fits. */
  queries?: string[];
  /** Left out when there was no room. */
  param?: KubeObject;
  size?: number;
}

/** The one watch of a kind. It keeps only what `queries` find and read, and only so much of that. */
export class ParamWatch {
  readonly cache: ScopedCache<Entry>;
  private readonly sizes = new Map<string, number>();
  private readonly used = new Map<string, number>();
  private total = 0;

  constructor(
    { cluster, scope, resource }: { cluster: Cluster; scope: Scope; resource: Resource },
    private readonly queries: readonly ParamQuery[],
    signal: AbortSignal,
  ) {
    // A watch of one namespace needs no permission outside it.
    const [namespace, another] = new Set(queries.map((query) => query.namespace ?? ''));
    const query = namespace && another === undefined ? { namespace } : {};
    const reads = queries.flatMap((it) => it.reads);
    this.cache = cluster.caches
      .get({ resource, query, scope, trim: (it) => this.trim(it, reads) })
      .use(signal);
    this.cache.subscribe((before, after) => {
      if (before && !after) this.charge(before, 0);
      if (after) this.charge(after, after.param ? (after.size ?? 0) : 0);
    }, signal);
  }

  /** Undefined if the watch cannot tell. */
  find({ id, name }: ParamQuery, namespace: string): { param: KubeObject; size: number }[] | undefined {
    const { cache } = this;
    if (cache.stale || !cache.holds(namespace) || !this.queries.some((it) => it.id === id)) return undefined;
    const all = name ? [cache.get(keyOf({ namespace, name }))] : cache.in(namespace);
    const found = all.filter((entry) => entry?.queries?.includes(id));
    const held = found.flatMap((entry) =>
      entry?.param ? { param: entry.param, size: entry.size ?? 0 } : [],
    );
    return held.length === found.length ? held : undefined;
  }

  private trim(object: KubeObject, reads: readonly Read[]): Entry {
    const { metadata } = identityOnly(object);
    const { namespace } = metadata;
    const queries = this.queries.filter((query) => fits(query, object)).map(({ id }) => id);
    this.charge(object, 0);
    if (queries.length === 0) return { metadata };
    const param = trimParam(object, reads);
    const size = sizeOf(param);
    // A namespace that a binding names is the administrator's choice, not a tenant's.
    const chosen = !namespace || this.queries.some((query) => query.namespace === namespace);
    const room = Math.min(
      BYTES_PER_KIND - this.total,
      chosen ? Infinity : BYTES_PER_NAMESPACE - (this.used.get(namespace) ?? 0),
    );
    if (size > room) return { metadata, queries };
    // A list is trimmed whole before any of it is put.
    this.charge(object, size);
    return { metadata, queries, param, size };
  }

  private charge({ metadata }: KubeObject, size: number): void {
    const [key, namespace] = [keyOf(metadata), metadata.namespace ?? ''];
    const more = size - (this.sizes.get(key) ?? 0);
    const set = (map: Map<string, number>, at: string, bytes: number): unknown =>
      bytes > 0 ? map.set(at, bytes) : map.delete(at);
    set(this.sizes, key, size);
    set(this.used, namespace, (this.used.get(namespace) ?? 0) + more);
    this.total += more;
  }
}
