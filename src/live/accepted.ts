import { Readable } from 'node:stream';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Cluster, Query, ReadOptions } from '../kube/cluster.js';
import { INSTANCE_LABEL, POLICIES_LABEL, type Home } from '../kube/names.js';
import { CONFIG_MAPS } from '../kube/resources.js';
import { InputError } from '../runtime/errors.js';
import { digestOf } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { filesDigest, type Files, type LiveSource } from './sources.js';

const DIGEST = 'scopegate.dev/digest';
const ORDER = 'scopegate.dev/order';
const KEY = 'files.json.gz';
const MAX_BYTES = 2 ** 20 - 1024;

/** The label value of accepted copies. It has a dot, so it cannot be an instance's name. */
const copyLabel = (instance: string): string => `accepted.${digestOf(instance)}`;

/** The sources and their accepted copies. One watch has both, so every replica sees their writes in one order. */
export const liveQuery = ({ instance, namespace }: Home): Query => ({
  namespace,
  labels: [{ key: POLICIES_LABEL, operator: 'In', values: [instance, copyLabel(instance)] }],
});

export async function readLive(
  cluster: Cluster,
  home: Home,
  { metadataOnly, ...options }: ReadOptions & Pick<Query, 'metadataOnly'> = {},
): Promise<KubeObject[]> {
  return Readable.from(cluster.list(CONFIG_MAPS, { ...liveQuery(home), metadataOnly }, options)).toArray();
}

export const isCopy = ({ metadata }: KubeObject, instance: string): boolean =>
  metadata.labels?.[POLICIES_LABEL] === copyLabel(instance);

/** By uid too, since a ConfigMap that is deleted and made again is another source. */
export const copyName = ({ name, head }: LiveSource): string =>
  `${name.slice(0, 200).replace(/[-.]+$/, '')}.accepted-${digestOf(head.metadata.uid ?? name).slice(0, 8)}`;

/** The last valid text of a source. The source owns it, so it is collected even when no replica runs. */
export function acceptedCopy({ instance, namespace }: Home, source: LiveSource, files: Files): KubeObject {
  // Latin-1 keeps every byte, whatever the file's own encoding.
  const packed = gzipSync(JSON.stringify(files.map(([key, content]) => [key, content.toString('latin1')])));
  if (packed.length > MAX_BYTES)
    throw new InputError(`ConfigMap ${source.name}: too large for its accepted copy to be stored; split it`);
  const { name, head, order } = source;
  return {
    metadata: {
      namespace,
      name: copyName(source),
      labels: { [POLICIES_LABEL]: copyLabel(instance), [INSTANCE_LABEL]: instance },
      annotations: { [DIGEST]: filesDigest(files), [ORDER]: String(order) },
      ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid: head.metadata.uid ?? '' }],
    },
    binaryData: { [KEY]: packed.toString('base64') },
  };
}

/** Undefined for a copy that somebody has damaged. */
export function readCopy(copy: KubeObject, current?: Files): { files: Files; order: number } | undefined {
  const { annotations = {} } = copy.metadata;
  const order = Number(annotations[ORDER]) || 0;
  if (current && annotations[DIGEST] === filesDigest(current)) return { files: current, order };
  try {
    const packed = Buffer.from((copy.binaryData as Record<string, string>)[KEY] ?? '', 'base64');
    const text = gunzipSync(packed, { maxOutputLength: 64 << 20 }).toString();
    const stored = JSON.parse(text) as [string, string][];
    return { files: stored.map(([key, content]) => [key, Buffer.from(content, 'latin1')]), order };
  } catch {
    return undefined;
  }
}
