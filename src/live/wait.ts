import type { Cluster } from '../kube/cluster.js';
import { LEASES, type LeaseSpec } from '../kube/lease.js';
import { CONFIG_MAPS } from '../kube/resources.js';
import { sleep } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import { liveQuery, type Home } from './accepted.js';
import { LIVE_PROBLEM } from './policies.js';
import { reportsIn, rollName, type Report } from './roll.js';
import { isSource, versionOf } from './sources.js';

const POLL_MS = 100;

export interface LiveStatus {
  /** The labelled ConfigMaps. */
  sources: string[];
  replicas: Report[];
  /** What keeps their current text from being in force everywhere. */
  pending: string[];
}

/** Undefined where there are no live policies. */
export async function readLiveStatus(cluster: Cluster, home: Home): Promise<LiveStatus | undefined> {
  // The sources first, so that no report can be taken for one of a change that it does not have.
  const configMaps: KubeObject[] = [];
  for await (const object of cluster.list(CONFIG_MAPS, { ...liveQuery(home), metadataOnly: true }))
    if (isSource(object, home.instance)) configMaps.push(object);
  const replicas = reportsIn(await cluster.get(LEASES, rollName(home)));
  if (configMaps.length + replicas.length === 0) return undefined;
  const sources = configMaps.map(({ metadata }) => metadata.name ?? '');
  return { sources, replicas, pending: pendingIn(replicas, versionOf(configMaps, home.instance)) };
}

function pendingIn(replicas: Report[], version: string): string[] {
  if (replicas.length === 0) return ['no replica reads the policy ConfigMaps; is live.policies on?'];
  const behind = replicas.filter(({ sources }) => sources !== version);
  if (behind.length > 0) return behind.map(({ replica }) => `${replica} does not have the latest policies`);
  if (new Set(replicas.map(({ rules }) => rules)).size > 1) return ['the replicas have different rules'];
  return replicas.every(({ registered }) => registered)
    ? []
    : ['the registration does not have the rules yet'];
}

/** Returns when nothing is pending, or else what is after `timeoutMs`. */
export async function untilInForce(
  cluster: Cluster,
  home: Home,
  timeoutMs: number,
): Promise<LiveStatus | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (; ; await sleep(POLL_MS)) {
    // A replica is on the roll before it leads, so with a leader an empty roll means that there is none to keep.
    const lease = await cluster.get(LEASES, { namespace: home.namespace, name: home.instance });
    const status = await readLiveStatus(cluster, home);
    const done = status
      ? status.pending.length === 0
      : (lease?.spec as LeaseSpec | undefined)?.holderIdentity;
    if (done || performance.now() >= deadline) return status;
  }
}

/** The roll is written at once, where the leader's note waits for its next renewal, and needs a leader. */
export function withLiveStatus<T extends { problems: string[] }>(
  status: T,
  live: LiveStatus | undefined,
  waitedSeconds?: number,
): T & { live?: LiveStatus } {
  if (!live) return status;
  const problems = [
    ...status.problems.filter((line) => !line.startsWith(LIVE_PROBLEM)),
    ...new Set(live.replicas.flatMap((report) => report.problems ?? [])),
    ...(waitedSeconds === undefined ? [] : live.pending.map((line) => `after ${waitedSeconds} s, ${line}`)),
  ];
  return { ...status, live, problems };
}
