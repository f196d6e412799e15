import { project, showRead, type Read } from '../cel/index.js';
import type { Labels } from '../kube/selector.js';
import { identityOnly, withoutManagedFields } from '../kube/trim.js';
import { digestOf } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { sizeOf } from '../runtime/size.js';

/** Well above any condition that Scopegate writes. */
const MAX_CONDITION_BYTES = 8192;

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Namespace extends KubeObject {
  metadata: KubeObject['metadata'] & { name: string; uid: string };
  status?: { phase?: string; conditions?: Condition[] } | undefined;
}

export const conditionType = (instance: string): string =>
  instance === 'scopegate' ? 'scopegate.dev/Ready' : `${instance}.scopegate.dev/Ready`;

const pick = (labels: Labels | undefined, keys: readonly string[]): Record<string, string> =>
  Object.fromEntries(
    keys.flatMap((key) => (labels && Object.hasOwn(labels, key) ? [[key, labels[key] ?? '']] : [])),
  );

/** What every replica holds of every namespace: its identity, the given labels, and this instance's condition. */
export function trimNamespace(object: KubeObject, labelKeys: readonly string[], instance: string): Namespace {
  const { metadata, status } = object as Namespace;
  const { labels, deletionTimestamp } = metadata;
  const own = status?.conditions?.find(({ type }) => type === conditionType(instance));
  return {
    metadata: {
      ...(identityOnly(object) as Namespace).metadata,
      labels: pick(labels, labelKeys),
      deletionTimestamp,
    },
    status: own && sizeOf(own) <= MAX_CONDITION_BYTES ? { conditions: [own] } : undefined,
  };
}

/** A Namespace as rules see it. */
export function contentOf(object: KubeObject): Namespace {
  const { metadata, spec, status } = withoutManagedFields(object) as Namespace;
  return { metadata, spec, status };
}

/** What a set of rules reads of a Namespace: the labels that their selectors name, and their expressions' paths. */
export class NamespaceView {
  static readonly WHOLE = new NamespaceView([], undefined);
  /** Equal for views that keep the same. */
  readonly digest: string;

  /** With `reads` undefined, anything may be read. */
  constructor(
    private readonly labelKeys: readonly string[],
    private readonly reads: readonly Read[] | undefined,
  ) {
    const paths = reads?.map((read) => `${showRead(read)} ${read.use}`);
    this.digest = digestOf(paths ? [labelKeys, paths].map((all) => [...new Set(all)].sort()) : 'whole');
  }

  /** Drops what those rules do not read, so their verdicts stay the same. */
  of(content: Namespace): Namespace {
    if (!this.reads) return content;
    const kept = project(content, this.reads) as Partial<Namespace> | null;
    const { name, uid, labels } = content.metadata;
    const selected = labels && { labels: { ...kept?.metadata?.labels, ...pick(labels, this.labelKeys) } };
    return { ...kept, metadata: { ...kept?.metadata, name, uid, ...selected } };
  }
}
