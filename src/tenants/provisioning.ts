import { createHash } from 'node:crypto';
import { INSTANCE_LABEL } from '../kube/names.js';
import { messageOf } from '../manifests/errors.js';
import type { KubeObject } from '../manifests/files.js';
import type { Subscriber, WorkContext } from './api.js';
import { render, type Template } from './templates.js';
import { fieldManager } from './term.js';

const NAME = 'provisioning';
/** Names the object it is on, so that a tenant's copy of that object is not taken for ours. */
const PROVISIONED = 'scopegate.dev/provisioned';
/** An apply with a resourceVersion creates a missing object, and conflicts with one that has appeared meanwhile. */
const CREATE_ONLY = { resourceVersion: '1' };

const nameOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;
const sameObject = (a: KubeObject, b: KubeObject): boolean =>
  a.apiVersion === b.apiVersion && nameOf(a) === nameOf(b);

/** The subscriber that applies `tenants.templates`. */
export function provisioning(
  instance: string,
  templates: readonly Template[],
  onRemoval: 'keep' | 'delete',
): Subscriber {
  const selector = { matchLabels: { [INSTANCE_LABEL]: instance } };
  const kinds = [
    ...new Map(
      templates.map(({ apiVersion, kind }) => [`${apiVersion} ${kind}`, { apiVersion, kind }]),
    ).values(),
  ];
  /** For each tenant, the digest of each object just after we applied it. */
  const applied = new Map<string, Map<string, string>>();

  const mark = ({ metadata }: KubeObject): string => `${instance}/${metadata.namespace}/${metadata.name}`;
  const ourFields = ({ metadata }: KubeObject): unknown =>
    metadata.managedFields?.find(({ manager }) => manager === fieldManager(instance, NAME))?.fieldsV1;
  const isOurs = (object: KubeObject): boolean =>
    object.metadata.annotations?.[PROVISIONED] === mark(object) || ourFields(object) !== undefined;
  // Whoever changes or removes a field takes it out of our managed fields, so metadata alone reveals drift.
  const digest = (object: KubeObject): string =>
    createHash('sha256')
      .update(JSON.stringify([object.metadata.uid, ourFields(object)]))
      .digest('base64');

  async function ensure(
    wanted: KubeObject & Template,
    live: KubeObject | undefined,
    known: Map<string, string>,
    { writer }: WorkContext,
  ): Promise<void> {
    if (live && !isOurs(live))
      throw new Error('it exists already and was not created by Scopegate; rename or delete it');
    if (live && known.get(nameOf(wanted)) === digest(live)) return;
    const metadata = {
      ...wanted.metadata,
      ...(live ? { uid: live.metadata.uid } : CREATE_ONLY),
      labels: { ...wanted.metadata.labels, ...selector.matchLabels },
      annotations: { ...wanted.metadata.annotations, [PROVISIONED]: mark(wanted) },
    };
    known.set(nameOf(wanted), digest(await writer.apply({ ...wanted, metadata })));
  }

  return {
    name: NAME,
    concurrency: 4,
    watches: kinds.map((kind) => ({ ...kind, selector, metadataOnly: true })),

    async enter({ name: namespace, uid }, context) {
      const { watched, reader, writer } = context;
      const known = applied.get(uid) ?? new Map<string, string>();
      applied.set(uid, known);
      const wanted = render(templates, namespace).map((object) => ({
        ...object,
        metadata: { ...object.metadata, namespace },
      }));
      const problems: string[] = [];
      for (const object of wanted) {
        try {
          const cached = watched.find((other) => sameObject(other, object));
          const live =
            cached ?? (await reader.find({ ...object, namespace, name: object.metadata.name ?? '' }));
          await ensure(object, live, known, context);
        } catch (error) {
          problems.push(`${nameOf(object)}: ${messageOf(error)}`);
        }
      }
      // By name alone: two versions of one kind show the same objects.
      const stale = watched.filter(
        (object) => isOurs(object) && !wanted.some((other) => nameOf(other) === nameOf(object)),
      );
      for (const object of stale) await writer.delete(object);
      if (problems.length > 0) throw new Error(problems.join('; '));
    },

    async leave({ name: namespace, uid, deleted }, { reader, writer }) {
      applied.delete(uid);
      if (onRemoval === 'keep' || deleted) return;
      for (const kind of kinds) {
        for (const object of await reader.list(kind, { namespace, selector })) {
          if (isOurs(object)) await writer.delete(object);
        }
      }
    },
  };
}
