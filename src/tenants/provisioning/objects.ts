import type { ApiServer } from '../../kube/api-server.js';
import type { ReadOptions } from '../../kube/cluster.js';
import { ApiError, hasStatus } from '../../kube/http.js';
import { INSTANCE_LABEL } from '../../kube/names.js';
import { isSecret } from '../../kube/redact.js';
import type { Kind, Resource } from '../../kube/resources.js';
import { InputError, messageOf } from '../../runtime/errors.js';
import { digestOf } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import { canRecreate, withoutAdditions } from './kinds.js';
import { ADOPT, ownedOf, PROVISIONED, type Marks, type Owned } from './ownership.js';
import type { Named } from './templates.js';

/** An apply with a resourceVersion creates a missing object, and conflicts with one that has appeared meanwhile. */
const CREATE_ONLY = { resourceVersion: '1' };

/** An object as it was when it last agreed with its template. It holds digests, and no content. */
export interface Verified {
  owned: Owned;
  resourceVersion: string | undefined;
  wanted: string;
  values: string;
}

interface Claim {
  adopt: boolean;
  /** Whether Scopegate created this object. */
  created(live: KubeObject): boolean;
  last: Verified | undefined;
  /** The object as the watch has it. */
  seen: KubeObject | undefined;
}

function valuesOf(object: KubeObject): string {
  const { uid, labels, annotations } = object.metadata;
  return digestOf({ ...object, metadata: { uid, labels, annotations }, status: undefined });
}

/** Writes the provisioned objects, one at a time. */
export class Objects {
  constructor(
    private readonly api: ApiServer,
    private readonly marks: Marks,
    private readonly options: ReadOptions,
  ) {}

  /** Makes the object agree with `wanted`. It reads first, since no watch of ours shows a foreign object. */
  async ensure(wanted: Named, { adopt, created, last, seen }: Claim): Promise<Verified> {
    const digest = digestOf([wanted, adopt]);
    if (last?.wanted === digest && last.resourceVersion === seen?.metadata.resourceVersion) return last;
    const resource = await this.resolve(wanted);
    const live = await this.api.get(resource, wanted.metadata, this.options);
    if (live && !adopt && !created(live)) {
      const remedy = `rename or delete it, or give the template the annotation ${ADOPT}: "true"`;
      throw new Error(`it exists already and was not created by Scopegate; ${remedy}`);
    }
    // Two instances that both provision it would overwrite each other's label for ever.
    const other = live?.metadata.labels?.[INSTANCE_LABEL] ?? this.marks.labels[INSTANCE_LABEL];
    if (adopt && other !== this.marks.labels[INSTANCE_LABEL] && !this.marks.fieldsOf(live ?? wanted))
      throw new Error(`its label ${INSTANCE_LABEL} gives it to the instance "${other}"`);

    const agrees = live && last?.wanted === digest && last.values === valuesOf(live);
    let stored = agrees ? live : await this.write(resource, wanted, live, adopt);
    // Something may have been added between the read and the write.
    const grown = digestOf(withoutAdditions(wanted, stored)) !== digestOf(withoutAdditions(wanted));
    if (grown && !adopt && !agrees) stored = await this.write(resource, wanted, stored, adopt);
    const { resourceVersion } = stored.metadata;
    const owned = ownedOf(wanted, stored, adopt);
    return { owned, resourceVersion, wanted: digest, values: valuesOf(stored) };
  }

  /** Deletes what Scopegate created. From what it adopted, it takes back the fields that it set. */
  async remove({ adopted, ...owned }: Owned, namespace: string): Promise<void> {
    const object = { ...owned, metadata: { ...owned.metadata, namespace } };
    try {
      const resource = await this.resolve(object);
      if (adopted) return void (await this.api.apply(resource, object, this.marks.manager, this.options));
      await this.api.delete(resource, object, this.options);
      // A leader may have restored it, and stopped before it had listed the new one.
      const restored = await this.api.get(resource, object.metadata, this.options);
      if (restored && !restored.metadata.deletionTimestamp && this.marks.prove(restored))
        await this.api.delete(resource, restored, this.options);
    } catch (error) {
      // The kind or the object is gone, or the object cannot do without those fields.
      if (!(error instanceof InputError || (adopted && hasStatus(error, 404, 409, 422)))) throw error;
    }
  }

  private async resolve(kind: Kind): Promise<Resource> {
    const resource = await this.api.resolve(kind);
    if (!resource.namespaced)
      throw new InputError(`${kind.kind} is cluster-scoped, so it cannot be in a namespace`);
    return resource;
  }

  private async write(
    resource: Resource,
    wanted: Named,
    live: KubeObject | undefined,
    adopt: boolean,
  ): Promise<KubeObject> {
    const { api, marks, options } = this;
    const stamped = (existing: KubeObject | undefined, precondition: object): KubeObject => ({
      ...(adopt ? wanted : withoutAdditions(wanted, existing)),
      metadata: {
        ...wanted.metadata,
        ...precondition,
        labels: { ...wanted.metadata.labels, ...marks.labels },
        annotations: { ...wanted.metadata.annotations, ...(!adopt && { [PROVISIONED]: marks.for(wanted) }) },
      },
    });
    const apply = (existing?: KubeObject): Promise<KubeObject> => {
      const precondition = adopt ? {} : existing ? { uid: existing.metadata.uid } : CREATE_ONLY;
      return api.apply(resource, stamped(existing, precondition), marks.manager, options);
    };
    try {
      return await apply(live);
    } catch (error) {
      if (!live || adopt || !hasStatus(error, 422) || !canRecreate(wanted, live, marks)) throw error;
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
