import { isDeepStrictEqual } from 'node:util';
import { ApiServer } from '../../kube/api-server.js';
import { LAST_APPLIED, lastApplied, type AppliedCluster } from '../../kube/applied-cluster.js';
import { hasStatus } from '../../kube/http.js';
import { builtIn, isPathSegment, resourceName, type Kind, type Resource } from '../../kube/resources.js';
import type { Written } from '../../manifests/files.js';
import type { Between } from '../../rules/admit.js';
import { messageOf } from '../../runtime/errors.js';
import { isObject } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import { Undecodable } from '../../schema/defaults/decode.js';
import { Defaults } from '../../schema/defaults/defaults.js';
import type { Lister } from '../../schema/defaults/plugins.js';
import { Schemas } from '../../schema/schema.js';
import { gather } from '../../scope/gather.js';

/** The objects of a write, as the first webhook gets them. */
export interface Versions {
  object: KubeObject;
  oldObject?: KubeObject | undefined;
  between?: Between;
  /** `kubectl apply` would send nothing. */
  unchanged?: boolean;
}

/** Does to a manifest what kubectl and the API server would, before it reaches the webhooks. */
export class SimulatedServer {
  private readonly kinds = new Map<string, Promise<Defaults>>();
  private readonly lists = new Map<string, Promise<KubeObject[]>>();
  private readonly completed = new WeakMap<object, KubeObject>();

  constructor(
    private readonly cluster: AppliedCluster,
    private readonly schemas: Schemas,
    private readonly options: { asNew: boolean; notes: Set<string> },
  ) {}

  /** With its defaults, for a rule that reads it from the cluster. */
  async complete(object: KubeObject): Promise<KubeObject> {
    // A cluster hands out copies, which share their metadata.
    const known = this.completed.get(object.metadata) ?? (await this.decoded(object));
    this.completed.set(object.metadata, known);
    return { ...known };
  }

  /** With its defaults, and nothing that admission or storage would add. */
  async decoded(object: KubeObject): Promise<KubeObject> {
    return this.decode(await this.defaultsOf(object), object);
  }

  /** What the cluster would hold once the manifest was created, or the object itself if it comes from a cluster. */
  async stored(object: KubeObject): Promise<KubeObject> {
    const defaults = await this.defaultsOf(object);
    const { uid, creationTimestamp } = object.metadata;
    const decoded = this.decode(defaults, object);
    if (creationTimestamp || decoded === object) return decoded;
    const admitted = await defaults.admit(decoded, undefined, this.lister(object));
    const made = defaults.prepare(admitted, undefined, this.cluster.clock.now());
    // A manifest of what exists may give its status, and its uid for others to refer to.
    const status = decoded.status && object.status ? { status: decoded.status } : {};
    return defaults.decode({ ...made, ...status, metadata: { ...made.metadata, ...(uid && { uid }) } });
  }

  /** The stored object of the same kind and name. Each is read once. */
  async existing(object: Written): Promise<KubeObject | undefined> {
    const { name, namespace } = object.metadata;
    if (this.options.asNew || !name || ![name, namespace || name].every(isPathSegment)) return undefined;
    const resource = await this.cluster.resolve(object);
    return this.cluster
      .before(resource, { name, namespace })
      .catch(this.ifForbidden(resource, 'so they are checked as new', undefined));
  }

  /** The write that applying `written` would be: it replaces `old`, or else is merged into the stored object. */
  async write(written: Written, old?: Written): Promise<Versions> {
    const defaults = await this.defaultsOf(written);
    if (!defaults.known)
      this.options.notes.add(
        `the schema of ${written.kind} in ${written.apiVersion} is unknown, so it gets no defaults; check the kind's spelling and case, or add its CRD to the input`,
      );
    const decoded = this.decode(defaults, written);
    if (decoded === written) return { object: written, oldObject: old ?? (await this.existing(written)) };

    const { oldObject, merged, unchanged } = await this.update(defaults, written, old);
    const list = this.lister(written);
    const decode = (it: KubeObject): KubeObject => this.decode(defaults, it);
    const prepare = async (object: KubeObject, mutated: boolean): Promise<KubeObject> => {
      const again = mutated ? decode(object) : object;
      if (mutated && again === object) return object;
      const admitted = mutated ? await defaults.admit(again, oldObject, list) : again;
      return defaults.prepare(admitted, oldObject, this.cluster.clock.now());
    };
    const object = await defaults.admit(merged ? decode(merged) : decoded, oldObject, list);
    return { object, oldObject, unchanged, between: { decode, prepare, written: decoded } };
  }

  private async update(
    defaults: Defaults,
    written: Written,
    old: Written | undefined,
  ): Promise<{ oldObject?: KubeObject; merged?: KubeObject; unchanged?: boolean }> {
    const found = old ?? (await this.existing(written));
    if (!found) return {};
    if (old || !(this.cluster.base instanceof ApiServer)) {
      const oldObject = await this.stored(found);
      // An object from a file is its own last applied manifest, unless it records one. A Namespace is only added to.
      const last = old ?? lastApplied(found) ?? (found.kind === 'Namespace' ? {} : found);
      return { oldObject, merged: defaults.apply(oldObject, last, written).object };
    }
    const last = lastApplied(found);
    if (!last && found.kind !== 'Namespace')
      this.options.notes.add(
        'some stored objects were not made by kubectl apply, so they keep the fields that their manifests leave out; --as-new checks the manifests alone',
      );
    const { object, sent } = defaults.apply(found, last, annotated(written, found, last));
    return { oldObject: found, merged: object, unchanged: !sent };
  }

  private defaultsOf(object: KubeObject): Promise<Defaults> {
    const key = `${object.apiVersion} ${object.kind}`;
    // The API server may fail to give a schema, as while an aggregated API is down.
    const defaults =
      this.kinds.get(key) ??
      Defaults.of(object as Kind, this.schemas).catch((error: unknown) => {
        this.options.notes.add(`could not read the schema of ${object.kind}: ${messageOf(error)}`);
        return Defaults.of(object as Kind, new Schemas());
      });
    this.kinds.set(key, defaults);
    return defaults;
  }

  /** The object itself, if it cannot be decoded. */
  private decode(defaults: Defaults, object: KubeObject): KubeObject {
    try {
      return defaults.decode(object);
    } catch (error) {
      if (!(error instanceof Undecodable)) throw error;
      const { name = object.metadata.generateName } = object.metadata;
      this.options.notes.add(
        `${object.kind} ${name} gets no defaults, and the API server would refuse it: ${String(error)}`,
      );
      return object;
    }
  }

  private lister({ metadata }: KubeObject): Lister {
    return (apiVersion, kind) => {
      const resource = builtIn(apiVersion, kind);
      const namespace = resource.namespaced ? metadata.namespace : undefined;
      if (namespace !== undefined && !isPathSegment(namespace)) return Promise.resolve([]);
      const key = `${kind} ${namespace}`;
      const found =
        this.lists.get(key) ??
        gather(this.cluster, resource, { namespace }).catch(
          this.ifForbidden(resource, 'so what they add to an object is left out', []),
        );
      this.lists.set(key, found);
      return found;
    };
  }

  private ifForbidden<T>(resource: Resource, consequence: string, fallback: T): (error: unknown) => T {
    return (error) => {
      if (!hasStatus(error, 403)) throw error;
      this.options.notes.add(`you may not read ${resourceName(resource)}, ${consequence}`);
      return fallback;
    };
  }
}

/** kubectl keeps a copy of the manifest in an annotation, so any edit of the manifest changes the object. */
function annotated(written: Written, live: KubeObject, last: unknown): KubeObject {
  const { [LAST_APPLIED]: _, ...annotations } = written.metadata.annotations ?? {};
  const copy = { ...written, metadata: { ...written.metadata, annotations } };
  const sorted = (_key: string, value: unknown): unknown =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  const text = `${JSON.stringify(copy, sorted)}\n`;
  const same = isDeepStrictEqual(JSON.parse(text), last) && live.metadata.annotations?.[LAST_APPLIED];
  return {
    ...copy,
    metadata: { ...copy.metadata, annotations: { ...annotations, [LAST_APPLIED]: same || text } },
  };
}
