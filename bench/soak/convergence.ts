// What must be true once clients and faults have stopped.
import { INSTANCE_LABEL } from '../../src/kube/names.js';
import type { KubeObject } from '../../src/runtime/object.js';
import { digestOf } from '../../src/runtime/json.js';
import type { ScopeReport } from '../../src/ops/replica.js';
import type { Namespace } from '../../src/scope/namespace.js';
import { stateOf } from '../../src/tenants/states.js';
import { OWN, type Rig } from './rig.js';
import { ANCHOR } from './vendor.js';
import { LABEL, TEMPLATES } from './workload.js';

export interface Snapshot {
  reports: Pick<ScopeReport, 'leader' | 'ready' | 'digests' | 'watch' | 'license'>[];
  namespaces: Namespace[];
  provisioned: KubeObject[];
}

export async function snapshot({ plane, members }: Rig): Promise<Snapshot> {
  const list = async (path: string): Promise<Namespace[]> => (await plane.get(`/api/v1/${path}`)).items;
  const ours = `labelSelector=${INSTANCE_LABEL}`;
  return {
    reports: await Promise.all([...members].map(({ replica }) => replica.report())),
    namespaces: await list('namespaces'),
    provisioned: [...(await list(`serviceaccounts?${ours}`)), ...(await list(`configmaps?${ours}`))],
  };
}

/** The uids of the anchor's provisioned objects, which change if they are ever deleted. */
export const anchorOf = ({ provisioned }: Snapshot): string =>
  provisioned.flatMap(({ metadata }) => (metadata.namespace === ANCHOR ? [metadata.uid] : [])).join();

export function differences(seen: Snapshot, expected: { licensed: boolean; anchor?: string }): string[] {
  const { reports, namespaces, provisioned } = seen;
  const found: string[] = [];
  const managed = ({ metadata }: Namespace): boolean =>
    metadata.name === OWN || metadata.labels?.[LABEL] === 'true';
  const members = namespaces.filter(managed).map(({ metadata }) => [metadata.name, metadata.uid] as const);
  const digest = digestOf(members.sort(([a], [b]) => (a < b ? -1 : 1)));

  const leaders = reports.filter(({ leader }) => leader).length;
  if (leaders !== 1) found.push(`${leaders} replicas lead`);
  if (new Set(reports.map(({ digests }) => digests.config)).size > 1) found.push('config digests differ');
  for (const [index, { ready, watch, digests, license }] of reports.entries()) {
    if (!ready || watch.stale) found.push(`replica ${index} is ${ready ? 'stale' : 'not ready'}`);
    if (digests.scope !== digest) found.push(`replica ${index} has another scope than the API server`);
    if (license?.licensed !== expected.licensed) found.push(`replica ${index} is wrong about the licence`);
  }

  for (const namespace of namespaces) {
    const { name, deletionTimestamp } = namespace.metadata;
    if (name === OWN || deletionTimestamp) continue;
    const phase = stateOf(namespace, 'scopegate') ?? 'Removed';
    const mayWait = !expected.licensed && name !== ANCHOR;
    const wanted = !managed(namespace) ? 'Removed' : mayWait && phase === 'Paused' ? 'Paused' : 'Active';
    const objects = provisioned.filter(({ metadata }) => metadata.namespace === name).length;
    if (phase !== wanted) found.push(`${name} is ${phase}, not ${wanted}`);
    else if (objects !== (phase === 'Active' ? TEMPLATES.length : 0))
      found.push(`${name} is ${phase} with ${objects} provisioned objects`);
  }
  if (expected.anchor && anchorOf(seen) !== expected.anchor) found.push(`${ANCHOR} lost its first objects`);
  return found;
}
