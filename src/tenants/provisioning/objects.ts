import type { ApiServer } from '../../kube/api-server.js';
import type { ReadOptions } from '../../kube/cluster.js';
import { ApiError, hasStatus } from '../../kube/http.js';
import { INSTANCE_LABEL } from '../../kube/names.js';
import { isSecret } from '../../kube/redact.js';
import type { Kind, Resource } from '../../kube/resources.js';
import { InputError, messageOf } from '../../runtime/errors.js';
import { digestOf } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import { Adoption, type Written } from './adoption.js';
import { pathsIn, valueAt } from './fields.js';
import type { Fights } from './fights.js';
import { canRecreate, withoutAdditions } from './kinds.js';
import { ADOPT, ownedOf, PROVISIONED, type Marks, type Owned } from './ownership.js';
import { identityOf, type Named } from './templates.js';

/** An apply with a resourceVersion creates a missing object, and conflicts with one that has appeared meanwhile. */
const CREATE_ONLY = { resourceVersion: '1' };
/** The API versions that are sure to honour that. An aggregated API's server may not. */
const KUBERNETES_OWN = /^(?:(?:\w+|[^/]+\.k8s\.io)\/)?\w+$/;

/** An object as it was when it last agreed with its template. It holds digests, and no content. */
export interface Verified {
  owned: Owned;
  wanted: string;
  /** These two are left out if the write was undone before it was complete. */
  resourceVersion?: string | undefined;
  values?: string;
}

interface EnsureOptions {
  adopt: boolean;
  /** The namespace has only just entered the scope, so it seldom has the object. */
  isNewcomer: boolean;
  /** Whether Scopegate created this object. */
  created(live: KubeObject): boolean;
  last: Verified | undefined;
  /** The object as the watch has it. */
  seen: KubeObject | undefined;
  fights: Fights;
  /** Told of an adopted object as soon as it has something of ours. */
  adopted(owned: Owned): void;
}

function valuesOf(object: KubeObject): string {
  const { uid, labels, annotations } = object.metadata;
  return digestOf({ ...object, metadata: { uid, labels, annotations }, status: undefined });
}

/** Whether a write changed any of the fields that it sets. Others' edits to other fields may have come in between. */
function changesOurFields(before: KubeObject, after: KubeObject, marks: Marks): boolean {
  // An apply with no annotations is listed as the owner of the map itself.
  const paths = pathsIn(marks.fieldsOf(after)).filter((path) => path.join() !== 'metadata,annotations');
  const ours = (object: KubeObject): string => digestOf(paths.map((path) => valueAt(object, path)));
  return ours(before) !== ours(after);
}

/** The field manager that lost fields to our write. One that only removes things leaves no name. */
function rivalIn(before: KubeObject | undefined, after: KubeObject, marks: Marks): string | undefined {
  const kept = new Set(after.metadata.managedFields?.map((it) => digestOf([it.manager, it.fieldsV1])));
  return before?.metadata.managedFields?.find(
    ({ manager, fieldsV1 }) =>
      manager !== marks.manager && manager !== marks.listManager && !kept.has(digestOf([manager, fieldsV1])),
  )?.manager;
}

/** Writes the provisioned objects, one at a time. */
export class Objects {
  private readonly adoption: Adoption;

  constructor(
    private readonly api: ApiServer,
    private readonly marks: Marks,
    private readonly options: ReadOptions,
  ) {
    this.adoption = new Adoption(api, marks, options);
  }

  /**
   * Makes the object agree with `wanted`. It reads before it updates, since no watch of ours shows a foreign object.
   * During a pause in a fight it writes nothing, and gives the last result.
   */
  async ensure(wanted: Named, options: EnsureOptions): Promise<Verified | undefined> {
    const { adopt, created, seen, fights } = options;
    const identity = identityOf(wanted);
    const digest = digestOf([wanted, adopt]);
    const last = options.last?.wanted === digest ? options.last : undefined;
    const paused = fights.mustWait(identity, digest);
    if (last?.resourceVersion && last.resourceVersion === seen?.metadata.resourceVersion) {
      fights.held(identity);
      return last;
    }
    if (paused) return last;
    const resource = await this.resolve(wanted);
    const made = options.isNewcomer && !seen ? await this.createUnread(resource, wanted, options) : undefined;
    const live = made ? undefined : await this.api.get(resource, wanted.metadata, this.options);
    if (live && !adopt && !created(live)) {
      const remedy = `rename or delete it, or give the template the annotation ${ADOPT}: "true"`;
      throw new Error(`it exists already and was not created by Scopegate; ${remedy}`);
    }
    const other = live && adopt ? this.adoption.rivalInstance(live) : undefined;
    if (other !== undefined)
      throw new Error(`its label ${INSTANCE_LABEL} gives it to the instance "${other}"`);

    const { stored, added, undone }: Written =
      made ??
      (live && last?.values === valuesOf(live)
        ? { stored: live }
        : await this.write(resource, wanted, live, options).catch((error: unknown) => {
            // Losing the race for an object time after time is a fight too.
            if (live && hasStatus(error, 409)) fights.repaired(identity, digest);
            throw error;
          }));
    const changed = !live || added || undone || changesOurFields(live, stored, this.marks);
    if (!changed) fights.held(identity);
    else if (last || fights.problem(identity))
      fights.repaired(identity, digest, rivalIn(live, stored, this.marks));
    const verified = !undone && {
      resourceVersion: stored.metadata.resourceVersion,
      values: valuesOf(stored),
    };
    return { owned: ownedOf(wanted, stored, adopt), wanted: digest, ...verified };
  }

  /** Deletes what Scopegate created. From what it adopted, it takes back the fields and items that it set. */
  async remove({ adopted, ...owned }: Owned, namespace: string, template?: Named): Promise<void> {
    const object = { ...owned, metadata: { ...owned.metadata, namespace } };
    try {
      const resource = await this.resolve(object);
      if (adopted) return await this.adoption.release(resource, object, template);
      await this.api.delete(resource, object, this.options);
      // A leader may have restored it, and stopped before it had listed the new one.
      const restored = await this.api.get(resource, object.metadata, this.options);
      if (restored && !restored.metadata.deletionTimestamp && this.marks.prove(restored))
        await this.api.delete(resource, restored, this.options);
    } catch (error) {
      // The kind or the object is gone, or the object cannot do without those fields.
      if (!(error instanceof InputError || (adopted && hasStatus(error, 404, 422)))) throw error;
    }
  }

  private async resolve(kind: Kind): Promise<Resource> {
    const resource = await this.api.resolve(kind);
    if (!resource.namespaced)
      throw new InputError(`${kind.kind} is cluster-scoped, so it cannot be in a namespace`);
    return resource;
  }

  /** Saves a read. A refusal gives undefined, since reading the object then gives a better reason. */
  private async createUnread(
    resource: Resource,
    wanted: Named,
    options: EnsureOptions,
  ): Promise<Written | undefined> {
    if (options.adopt || !KUBERNETES_OWN.test(wanted.apiVersion)) return undefined;
    try {
      return await this.write(resource, wanted, undefined, options);
    } catch (error) {
      if (error instanceof ApiError) return undefined;
      throw error;
    }
  }

  private async write(
    resource: Resource,
    wanted: Named,
    live: KubeObject | undefined,
    { adopt, adopted }: EnsureOptions,
  ): Promise<Written> {
    if (adopt) {
      const { api, marks, options } = this;
      const marked = (object: KubeObject): void => adopted(ownedOf(wanted, object, true));
      if (live) return this.adoption.adopt(resource, wanted, live, marked);
      const labels = { ...wanted.metadata.labels, ...marks.labels };
      const whole = { ...wanted, metadata: { ...wanted.metadata, ...CREATE_ONLY, labels } };
      const made = await api.apply(resource, whole, marks.manager, options);
      marked(made);
      return this.adoption.adopt(resource, wanted, made, marked);
    }
    const stored = await this.apply(resource, wanted, live);
    // Something may have been added between the read and the write.
    const grown = digestOf(withoutAdditions(wanted, stored)) !== digestOf(withoutAdditions(wanted));
    return { stored: grown ? await this.apply(resource, wanted, stored) : stored };
  }

  private async apply(resource: Resource, wanted: Named, live: KubeObject | undefined): Promise<KubeObject> {
    const { api, marks, options } = this;
    const stamped = (existing: KubeObject | undefined, precondition: object): KubeObject => ({
      ...withoutAdditions(wanted, existing),
      metadata: {
        ...wanted.metadata,
        ...precondition,
        labels: { ...wanted.metadata.labels, ...marks.labels },
        annotations: { ...wanted.metadata.annotations, [PROVISIONED]: marks.for(wanted) },
      },
    });
    const apply = (existing?: KubeObject): Promise<KubeObject> => {
      const precondition = existing ? { uid: existing.metadata.uid } : CREATE_ONLY;
      return api.apply(resource, stamped(existing, precondition), marks.manager, options);
    };
    try {
      return await apply(live);
    } catch (error) {
      if (!live || !hasStatus(error, 422) || !canRecreate(wanted, live, marks)) throw error;
      // The API server checks for a duplicate name last. If a create fails only for that, the update hit an immutable field.
      const trial = api.create(resource, stamped(undefined, {}), { ...options, dryRun: true });
      const refusal: unknown = await trial.catch((cause: unknown) => cause);
      if (!hasStatus(refusal, 409)) throw refusal instanceof Error ? refusal : error;
      await api.delete(resource, live, options);
      return apply();
    }
  }
}

const ABOUT_THE_CALLER =
  /^secrets "[^"]*" is forbidden: (?:User "|exceeded quota|unable to create new content)/;

/** For a condition, an Event or the log. An error about a Secret may quote its data. */
export function problemWith({ kind, metadata }: KubeObject, error: unknown): string {
  let message = messageOf(error);
  if (isSecret({ kind }) && error instanceof ApiError && !ABOUT_THE_CALLER.test(message)) {
    const by =
      /^admission webhook "[^"]*"|ValidatingAdmissionPolicy '[^']*'/.exec(message)?.[0] ?? 'the API server';
    message = `${by} refused it with status ${error.status}; the message is withheld, since it may quote the Secret`;
  }
  return `${kind}/${metadata.name}: ${message}`;
}
