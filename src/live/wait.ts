import type { Cluster } from '../kube/cluster.js';
import { LEASES, type LeaseSpec } from '../kube/lease.js';
import type { Home } from '../kube/names.js';
import { sleep } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import { readLive } from './accepted.js';
import { LIVE_PROBLEM } from './policies.js';
import { reportsIn, rosterName, type Report } from './roster.js';
import { isSource, versionOf } from './sources.js';

const POLL_MS = 100;

export interface LiveStatus {
  /** The labelled ConfigMaps. */
  sources: string[];
  replicas: Report[];
  /** What keeps their current text from being in force everywhere. */
  pending: string[];
}

const readLease = (cluster: Cluster, { instance, namespace }: Home): Promise<KubeObject | undefined> =>
  cluster.get(LEASES, { namespace, name: instance });

/** Undefined where there are no live policies. */
export async function readLiveStatus(cluster: Cluster, home: Home): Promise<LiveStatus | undefined> {
  // Read the ConfigMaps first, so that the reports are at least as new as what they are compared with.
  const configMaps = await readLive(cluster, home, { metadataOnly: true });
  const sources = configMaps.flatMap((it) => (isSource(it, home.instance) ? (it.metadata.name ?? '') : []));
  const lease = await readLease(cluster, home);
  const roster = await cluster.get(LEASES, rosterName(home));
  const replicas = roster && lease && isAbandoned(roster, lease) ? [] : reportsIn(roster);
  if (sources.length + replicas.length === 0) return undefined;
  return { sources, replicas, pending: pendingIn(replicas, versionOf(configMaps, home.instance)) };
}

/** Turning live policies off takes away the permission to write the roster, so its last reports stay there for good. */
function isAbandoned(roster: KubeObject, lease: KubeObject): boolean {
  const writtenAt = ({ metadata: { managedFields = [] } }: KubeObject): number =>
    Math.max(...managedFields.map(({ time = '' }) => Date.parse(time)));
  const { leaseDurationSeconds = Infinity } = (lease.spec ?? {}) as LeaseSpec;
  return writtenAt(lease) - writtenAt(roster) > leaseDurationSeconds * 1000;
}

function pendingIn(replicas: Report[], version: string): string[] {
  if (replicas.length === 0) return ['no replica reads the policy ConfigMaps; is live.policies on?'];
  const behind = replicas.filter(({ sources }) => sources !== version);
  if (behind.length > 0) return behind.map(({ replica }) => `${replica} does not have the latest policies`);
  // A replica that is cut off from the API server drops off the roster, and goes on serving its old rules.
  const silent = [...new Set(replicas.flatMap(({ readyPods = [] }) => readyPods))].filter(
    (pod) => !replicas.some(({ replica }) => replica.startsWith(`${pod}_`)),
  );
  if (silent.length > 0)
    return silent.map((pod) => `the Pod ${pod} is Ready, but does not report its policies`);
  if (new Set(replicas.map(({ rules }) => rules)).size > 1) return ['the replicas have different rules'];
  return replicas.every(({ registered }) => registered)
    ? []
    : ['the registration does not have the rules yet'];
}

/** Polls until nothing is pending or `timeoutMs` has passed, and returns the last status. */
export async function untilInForce(
  cluster: Cluster,
  home: Home,
  timeoutMs: number,
): Promise<LiveStatus | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (; ; await sleep(POLL_MS)) {
    // A replica joins the roster before it leads, so a leader with no roster means that live policies are off.
    const lease = await readLease(cluster, home);
    const status = await readLiveStatus(cluster, home);
    const done = status
      ? status.pending.length === 0
      : (lease?.spec as LeaseSpec | undefined)?.holderIdentity;
    if (done || performance.now() >= deadline) return status;
  }
}

/** Takes the problems of live policies from the roster, since the leader's note is only as new as its last renewal. */
export function withLiveStatus<T extends { leader: { identity: string } | null; problems: string[] }>(
  status: T,
  live: LiveStatus | undefined,
  waitedSeconds?: number,
): T & { live?: LiveStatus } {
  if (!live) return status;
  // A leader that cannot write to the roster says so in its note.
  const onlyNoted =
    status.leader && !live.replicas.some(({ replica }) => replica === status.leader?.identity);
  const problems = [
    ...status.problems.filter((line) => onlyNoted || !line.startsWith(LIVE_PROBLEM)),
    ...live.replicas.flatMap((report) => report.problems ?? []),
    ...(waitedSeconds === undefined ? [] : live.pending.map((line) => `after ${waitedSeconds} s, ${line}`)),
  ];
  return { ...status, live, problems: [...new Set(problems)] };
}
