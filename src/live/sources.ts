import { createHash } from 'node:crypto';
import { POLICIES_LABEL } from '../kube/names.js';
import { groupBy } from '../runtime/group-by.js';
import { digestOf } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';

/** The chart spreads its policies over ConfigMaps that are small enough for a client-side apply. */
const REVISION = 'scopegate.dev/revision';
const PARTS = 'scopegate.dev/parts';
/** Lists the keys that count, since Helm never removes a key that a failed upgrade added. */
const KEYS = 'scopegate.dev/keys';
const CONTINUES = 'scopegate.dev/continues';

export type Files = [key: string, content: Buffer][];

/** A labelled ConfigMap, with any that continue it. */
export interface LiveSource {
  name: string;
  head: KubeObject;
  parts: string[];
  /** The resourceVersion of its latest write, by which every replica decides a race alike. */
  order: number;
  /** Left out while its parts are of different revisions. */
  files: Files | undefined;
  fromChart: boolean;
}

export const isSource = (object: Partial<KubeObject> | null | undefined, instance: string): boolean =>
  object?.metadata?.labels?.[POLICIES_LABEL] === instance;

const nameOf = ({ metadata }: KubeObject): string => metadata.name ?? '';
const annotation = ({ metadata }: KubeObject, key: string): string | undefined => metadata.annotations?.[key];
const byKey = <T>([a]: [string, T], [b]: [string, T]): number => (a < b ? -1 : 1);

/** In order of name. One that waits for a finalizer counts as deleted. */
export function sourcesIn(configMaps: readonly KubeObject[], instance: string): LiveSource[] {
  const present = configMaps.filter((it) => isSource(it, instance) && !it.metadata.deletionTimestamp);
  const byName = new Map(present.map((it): [string, KubeObject] => [nameOf(it), it]).sort(byKey));
  return [...byName].flatMap(([name, head]) => {
    if (annotation(head, CONTINUES)) return [];
    const revision = annotation(head, REVISION);
    const names = annotation(head, PARTS)?.split(',') ?? [name];
    const parts = names
      .flatMap((part) => byName.get(part) ?? [])
      .filter((part) => annotation(part, REVISION) === revision);
    return {
      name,
      head,
      parts: names,
      order: Math.max(0, ...parts.map(({ metadata }) => Number(metadata.resourceVersion) || 0)),
      files: parts.length === names.length ? filesIn(parts) : undefined,
      fromChart: revision !== undefined,
    };
  });
}

/** A file may be split across parts, under the same key in each. */
function filesIn(parts: KubeObject[]): Files {
  const pieces = parts.flatMap((part) => {
    const keys = annotation(part, KEYS)?.split(',');
    const all = [...decoded(part.data, 'utf8'), ...decoded(part.binaryData, 'base64')];
    return all.filter(([key]) => keys?.includes(key) ?? true);
  });
  const files = [...groupBy(pieces, ([key]) => key)].sort(byKey);
  return files.map(([key, ofKey]) => [key, Buffer.concat(ofKey.map(([, content]) => content))]);
}

const decoded = (data: unknown, encoding: BufferEncoding): Files =>
  Object.entries(data ?? {}).map(([key, text]) => [key, Buffer.from(String(text), encoding)]);

export const contentDigest = (content: Buffer): string => createHash('sha256').update(content).digest('hex');

export const filesDigest = (files: Files): string =>
  digestOf(files.map(([key, content]) => [key, contentDigest(content)]));

/** Changes with every write to a source, and needs only metadata. */
export function versionOf(configMaps: readonly KubeObject[], instance: string): string {
  const sources = configMaps.filter((it) => isSource(it, instance));
  return digestOf(sources.map(({ metadata }) => `${metadata.uid} ${metadata.resourceVersion}`).sort());
}

/** The name less the hash that kustomize's generator appends, which is written in an alphabet of its own. */
export const stemOf = (name: string): string => name.replace(/-[2456789bcdfghkmt]{10}$/, '');
