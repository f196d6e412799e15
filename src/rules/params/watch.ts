import { project, type Read } from '../../cel/index.js';
import { Budget } from '../../kube/budget.js';
import type { Cluster } from '../../kube/cluster.js';
import { keyOf, type Kind, type Resource } from '../../kube/resources.js';
import type { ScopedCache } from '../../kube/scoped-cache.js';
import { meetsAll, type Requirement } from '../../kube/selector.js';
import { identityOnly } from '../../kube/trim.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Scope } from '../../scope/scope.js';

const BYTES_PER_NAMESPACE = 1 << 20;
const BYTES_PER_KIND = 32 << 20;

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

interface Entry extends KubeObject {
  /** The queries that it fits. */
  queries?: string[];
  param?: KubeObject;
  /** The length of its JSON, on which there is a documented limit. */
  size?: number;
}

/** The one watch of a kind. It keeps only what `queries` find and read, and only so much of that. */
export class ParamWatch {
  readonly cache: ScopedCache<Entry>;

  constructor(
    { cluster, scope, resource }: { cluster: Cluster; scope: Scope; resource: Resource },
    private readonly queries: readonly ParamQuery[],
    signal: AbortSignal,
  ) {
    // A watch of one namespace needs no permission outside it.
    const [namespace, another] = new Set(queries.map((query) => query.namespace ?? ''));
    const query = namespace && another === undefined ? { namespace } : {};
    const reads = queries.flatMap((it) => it.reads);
    // A namespace that a binding names is the administrator's choice, not a tenant's.
    const isChosen = (name: string): boolean => !name || queries.some((it) => it.namespace === name);
    const budget = new Budget(BYTES_PER_KIND, (name) => (isChosen(name) ? Infinity : BYTES_PER_NAMESPACE));
    const trim = (object: KubeObject): Entry => this.trim(object, reads);
    this.cache = cluster.caches.get({ resource, query, scope, trim, budget }).use(signal);
  }

  /** Whether a query finds it, or might: that is not known of one for which there was no room. */
  matters(entry: Entry | undefined): boolean {
    return entry !== undefined && (entry.queries !== undefined || this.cache.omittedBytes(entry) > 0);
  }

  /** Undefined if the watch cannot tell. */
  find({ id, name }: ParamQuery, namespace: string): { param: KubeObject; size: number }[] | undefined {
    const { cache } = this;
    if (cache.stale || !cache.holds(namespace) || !this.queries.some((it) => it.id === id)) return undefined;
    const all = name ? [cache.get(keyOf({ namespace, name }))] : cache.in(namespace);
    if (all.some((entry) => entry && cache.omittedBytes(entry) > 0)) return undefined;
    return all.flatMap((entry) =>
      entry?.param && entry.queries?.includes(id) ? { param: entry.param, size: entry.size ?? 0 } : [],
    );
  }

  private trim(object: KubeObject, reads: readonly Read[]): Entry {
    const queries = this.queries.filter((query) => fits(query, object)).map(({ id }) => id);
    if (queries.length === 0) return identityOnly(object);
    const param = trimParam(object, reads);
    return { ...identityOnly(object), queries, param, size: JSON.stringify(param).length };
  }
}
