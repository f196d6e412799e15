import type { Config } from '../../config/schema.js';
import type { Installation } from '../../installation.js';
import type { Cluster } from '../../kube/cluster.js';
import { readLive } from '../../live/accepted.js';
import { describeRefusal, policiesInForce, inForceOptions } from '../../live/in-force.js';
import { sourcesIn } from '../../live/sources.js';
import { parseManifests, type Manifest } from '../../manifests/files.js';
import { messageOf } from '../../runtime/errors.js';
import { decodeText } from '../../runtime/text.js';

export const leftOutBecause = (why: string): string => `the live policies are left out, since ${why}`;

/** With the policy ConfigMaps, as a replica would take them. Local policy files stand in for the chart's. */
export async function withLivePolicies(
  installation: Installation,
  cluster: Cluster,
): Promise<{ installation: Installation; warnings: string[] }> {
  const { config } = installation;
  if (!config.live.policies) return { installation, warnings: [] };
  const stored = await readLive(cluster, config).catch(messageOf);
  if (typeof stored === 'string') return { installation, warnings: [leftOutBecause(stored)] };
  const charts = sourcesIn(stored, config.instance).filter(({ fromChart }) => fromChart);
  const replaced = config.policies.length > 0 ? charts.flatMap(({ parts }) => parts) : [];
  const { linked, refused } = await policiesInForce(
    inForceOptions(installation),
    stored.filter(({ metadata }) => !replaced.includes(metadata.name ?? '')),
  );
  return {
    installation: { ...installation, snapshot: installation.snapshotOf(linked) },
    warnings: refused.map(describeRefusal),
  };
}

/** The policies of the chart's values, which with `live.policies` are not among the installed files. */
export async function chartPolicies(cluster: Cluster, config: Config): Promise<Manifest[]> {
  if (!config.live.policies) return [];
  return sourcesIn(await readLive(cluster, config), config.instance)
    .flatMap(({ fromChart, files = [] }) => (fromChart ? files : []))
    .flatMap(([key, content]) => parseManifests(decodeText(content, key), key));
}
