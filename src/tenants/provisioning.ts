import { createHash } from 'node:crypto';
import { INSTANCE_LABEL } from '../kube/names.js';
import { NAMESPACES } from '../kube/resources.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Subscriber } from './api.js';
import { fieldManager } from './controller-context.js';
import { identityOf, render, type Template } from './templates.js';

const NAME = 'provisioning';
/** Names the object it is on, so that a tenant's copy of that object is not taken for ours. */
const PROVISIONED = 'scopegate.dev/provisioned';
/** An apply with a resourceVersion creates a missing object, and conflicts with one that has appeared meanwhile. */
const CREATE_ONLY = { resourceVersion: '1' };

const nameOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;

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
  const markOn = ({ metadata }: KubeObject): string | undefined => metadata.annotations?.[PROVISIONED];
  // A copy can carry our managed fields too, so they count only under a template's own name, to restore a lost mark.
  const isOurs = (object: KubeObject): boolean =>
    markOn(object) === undefined ? ourFields(object) !== undefined : markOn(object) === mark(object);
  const isRemovable = (object: KubeObject): boolean =>
    markOn(object) === mark(object) && !object.metadata.deletionTimestamp;
  // Whoever changes or removes a field takes it out of our managed fields, so metadata alone reveals drift.
  const digest = (object: KubeObject): string =>
    createHash('sha256')
      .update(JSON.stringify([object.metadata.uid, ourFields(object)]))
      .digest('base64');

  function stamped(wanted: KubeObject, live: KubeObject | undefined): KubeObject {
    const metadata = {
      ...wanted.metadata,
      ...(live ? { uid: live.metadata.uid } : CREATE_ONLY),
      labels: { ...wanted.metadata.labels, ...selector.matchLabels },
      annotations: { ...wanted.metadata.annotations, [PROVISIONED]: mark(wanted) },
    };
    return { ...wanted, metadata };
  }

  return {
    name: NAME,
    concurrency: 4,
    watches: kinds.map((kind) => ({ ...kind, selector, metadataOnly: true })),

    async enter({ name: namespace, uid }, { watched, reader, writer }) {
      const known = applied.get(uid) ?? new Map<string, string>();
      applied.set(uid, known);
      const cached = new Map(watched.map((object) => [identityOf(object), object]));
      const wanted = render(templates, namespace).map((object) => ({
        ...object,
        metadata: { ...object.metadata, namespace },
      }));
      const due = wanted.filter((object) => {
        const seen = cached.get(identityOf(object));
        cached.delete(identityOf(object));
        return !seen || known.get(identityOf(object)) !== digest(seen);
      });
      const stale = [...cached.values()].filter(isRemovable);
      if (due.length + stale.length === 0) return;

      // The objects' watches can run ahead of the namespaces', and show a namespace's deletion as drift.
      const { metadata: home } = await reader.get({ ...NAMESPACES, name: namespace });
      if (home.uid !== uid || home.deletionTimestamp) return;

      const problems: string[] = [];
      const failed = (object: KubeObject) => (error: unknown) =>
        void problems.push(`${nameOf(object)}: ${messageOf(error)}`);
      const ensure = async (object: KubeObject & Template): Promise<void> => {
        // Live, since the cache holds no foreign object and may not show our last write.
        const live = await reader.find({ ...object, namespace, name: object.metadata.name ?? '' });
        if (live && !isOurs(live))
          throw new Error('it exists already and was not created by Scopegate; rename or delete it');
        if (live && known.get(identityOf(object)) === digest(live)) return;
        known.set(identityOf(object), digest(await writer.apply(stamped(object, live))));
      };
      for (const object of due) await ensure(object).catch(failed(object));
      for (const object of stale) await writer.delete(object).catch(failed(object));
      if (problems.length > 0) throw new Error(problems.join('; '));
    },

    async leave({ name: namespace, uid, deleted }, { reader, writer }) {
      applied.delete(uid);
      if (onRemoval === 'keep' || deleted) return;
      for (const kind of kinds) {
        for (const object of await reader.list(kind, { namespace, selector })) {
          if (isRemovable(object)) await writer.delete(object);
        }
      }
    },
  };
}
