import { differences, figure, ratios, spread, table, type Target } from '../harness/figures.js';
import { costTable, describe, FINE, interleave, QUICK, type Load, type Plan } from '../harness/load.js';
import { createNamespaces, tenantNames, type Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate, type Server } from '../harness/servers.js';
import { range, review, type Review } from '../harness/workload.js';

/** As many reviews whatever the size of the cluster, spread evenly over its namespaces. */
export function reviewsAcross(names: string[], count: number): Review[] {
  const stride = Math.ceil(names.length / count);
  return range(count).map((index) => review(names[(index * stride) % names.length] as string, index));
}

interface Cluster extends Load {
  readySeconds: number[];
}

async function clusterOf(rig: Rig, size: number): Promise<Cluster> {
  const plane = await rig.cluster();
  const names = tenantNames(size);
  await createNamespaces(plane, names);
  // Onboarding them all would take minutes, and its CPU would be charged to the reviews.
  const options = { name: `${figure(size)} namespaces`, config: { tenants: { enabled: false } } };
  const starts: Server[] = [];
  for (const _ of range(rig.pick(3, 1))) {
    await starts.at(-1)?.stop();
    starts.push(await startScopegate(rig, plane, options));
  }
  return {
    server: starts.at(-1) as Server,
    reviews: reviewsAcross(names, rig.pick(10_000, 500)),
    readySeconds: starts.map(({ readySeconds }) => readySeconds),
  };
}

/** Compares a cluster with one of ten times its size. `scale` multiplies the targets for memory and start-up. */
export async function compareSizes(rig: Rig, size: number, scale: number): ReturnType<Scenario> {
  const plan: Plan = rig.pick(FINE, QUICK);
  const clusters = [await clusterOf(rig, size), await clusterOf(rig, size * 10)] as const;
  const all = await interleave(clusters, plan);
  const [few, many] = all;
  const pair = `${figure(size * 10)} namespaces against ${figure(size)}`;
  const targets: Omit<Target, 'bound'>[] = [
    {
      what: `CPU per review, ${pair}`,
      values: ratios(many.of('cpu'), few.of('cpu')),
      unit: '×',
      target: 1.1,
    },
    {
      what: `more RSS, ${pair}`,
      values: differences(many.of('rss'), few.of('rss')),
      unit: ' MB',
      target: 30 * scale,
    },
    {
      what: `ready, ${many.load.server.name}`,
      values: clusters[1].readySeconds,
      unit: ' s',
      target: 5 * scale,
    },
  ];
  const starts = clusters.map(({ server, readySeconds }) => [server.name, spread(readySeconds)]);
  return {
    blocks: [costTable(all), describe(all, plan), table(['server', 'from start to ready, s'], starts)],
    targets: targets.map((target) => ({ ...target, bound: 'at most' })),
  };
}

export const namespaces: Scenario = (rig) => compareSizes(rig, rig.pick(1000, 50), 1);
