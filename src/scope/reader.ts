import type { Cluster, ReadOptions } from '../kube/cluster.js';
import {
  isNamespace,
  isPathSegment,
  keyOf,
  type Kind,
  type ObjectName,
  type Resource,
} from '../kube/resources.js';
import { requirementsOf, type LabelSelector } from '../kube/selector.js';
import type { KubeObject } from '../runtime/object.js';
import { gather } from './gather.js';
import type { Scope } from './scope.js';

/** There is no such object, or it is outside the scope. Callers are not told which. */
export class NotFoundError extends Error {
  override name = 'NotFoundError';
}

export interface ListOptions {
  namespace?: string | undefined;
  selector?: LabelSelector | undefined;
}

/**
 * Reads objects as if unmanaged namespaces did not exist. It cannot write.
 * `T` is the caller's word for the content, and is not checked. The plain signatures let a stand-in do without it.
 */
export interface ScopedReader {
  /** Rejects with NotFoundError. */
  get<T = unknown>(reference: Kind & ObjectName): Promise<KubeObject & T>;
  get(reference: Kind & ObjectName): Promise<KubeObject>;
  /** Like `get`, with undefined for NotFound. */
  find<T = unknown>(reference: Kind & ObjectName): Promise<(KubeObject & T) | undefined>;
  find(reference: Kind & ObjectName): Promise<KubeObject | undefined>;
  list<T = unknown>(kind: Kind, options?: ListOptions): Promise<(KubeObject & T)[]>;
  list(kind: Kind, options?: ListOptions): Promise<KubeObject[]>;
  /** Whether the namespace exists and is managed. */
  inScope(namespace: string): Promise<boolean>;
}

export function scopedReader(
  cluster: Pick<Cluster, 'resolve' | 'get' | 'list'>,
  scope: Scope,
  options: ReadOptions & { alsoVisible?: string | undefined } = {},
): ScopedReader {
  const visible = async (resource: Resource, { namespace, name }: Partial<ObjectName>): Promise<boolean> => {
    if (!resource.namespaced && !isNamespace(resource)) return true;
    const home = (resource.namespaced ? namespace : name) ?? '';
    return home === options.alsoVisible || (await scope.check(home, 'verdict', 'reader')).managed;
  };

  const reader: ScopedReader = {
    async find(reference: Kind & ObjectName) {
      const resource = await cluster.resolve(reference);
      if (resource.namespaced && !reference.namespace) {
        throw new TypeError(`${reference.kind} is namespaced, so reading one takes a namespace`);
      }
      if (!isPathSegment(reference.name) || !(await visible(resource, reference))) return undefined;
      return cluster.get(resource, reference, options);
    },

    async get(reference: Kind & ObjectName) {
      const object = await reader.find(reference);
      if (!object) throw new NotFoundError(`${reference.kind} ${JSON.stringify(keyOf(reference))} not found`);
      return object;
    },

    async list(kind: Kind, { namespace, selector }: ListOptions = {}) {
      const resource = await cluster.resolve(kind);
      if (resource.namespaced && namespace !== undefined && !(await visible(resource, { namespace })))
        return [];
      const verdicts = new Map<string | undefined, boolean>();
      const trim = async (item: KubeObject): Promise<KubeObject | undefined> => {
        const home = item.metadata.namespace ?? item.metadata.name;
        if (!verdicts.has(home)) verdicts.set(home, await visible(resource, item.metadata));
        return verdicts.get(home) ? item : undefined;
      };
      return gather(cluster, resource, { namespace, labels: requirementsOf(selector) }, { ...options, trim });
    },

    async inScope(name) {
      const { managed, namespace } = await scope.check(name, 'existence', 'reader');
      return managed && namespace !== undefined;
    },
  };
  return reader;
}
