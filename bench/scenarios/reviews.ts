import { figure, median, ratios } from '../harness/figures.js';
import { costTable, describe, interleave, LONG, QUICK, type Plan } from '../harness/load.js';
import type { Rig } from '../harness/rig.js';
import type { Findings, Scenario } from '../harness/scenario.js';
import { opaVersion, PEPR, startFloor, startOpa, startPepr } from '../harness/peers.js';
import { startScopegate } from '../harness/servers.js';
import { mix, SMALL, type Shape } from '../harness/workload.js';

interface Comparison extends Omit<Findings, 'targets'> {
  /** CPU per review: that of the cheaper OPA over Scopegate's, and Scopegate's over the floor's. */
  opaOverOurs: number[];
  oursOverFloor: number[];
}

/** The same reviews at Scopegate and at each peer. */
export async function compareWithPeers(rig: Rig, shape: Shape, plan: Plan): Promise<Comparison> {
  const reviews = mix('shop', shape);
  const plane = await rig.cluster();
  const all = await interleave(
    [
      { reviews, server: await startScopegate(rig, plane) },
      { reviews, server: await startFloor(rig) },
      { reviews, server: await startOpa(rig) },
      { reviews, server: await startOpa(rig, { oneThread: true }) },
      { reviews, server: await startPepr(rig, plane) },
    ],
    plan,
  );
  const [ours, floor, threaded, single] = all;
  const opa = median(single.of('cpu')) < median(threaded.of('cpu')) ? single : threaded;
  const size = `${figure(median(reviews.map(({ body }) => body.length)) / 1000)} KB`;
  return {
    blocks: [
      costTable(all),
      `Reviews of ${size}; OPA ${await opaVersion()}; ${PEPR}; ${describe(all, plan)}`,
    ],
    published: costTable(all),
    chart: {
      title: `Server CPU per review of ${size}, in µs (less is better)`,
      bars: all.map((series) => ({ label: series.load.server.name, values: series.of('cpu') })),
    },
    opaOverOurs: ratios(opa.of('cpu'), ours.of('cpu')),
    oursOverFloor: ratios(ours.of('cpu'), floor.of('cpu')),
  };
}

export const reviews: Scenario = async (rig) => {
  const plan = rig.pick(LONG, QUICK);
  const { opaOverOurs, oursOverFloor, ...findings } = await compareWithPeers(rig, SMALL, plan);
  return {
    ...findings,
    targets: [
      {
        what: "OPA's CPU over ours, 5 KB",
        values: opaOverOurs,
        unit: '×',
        bound: 'at least',
        target: 2,
        stretch: 3,
      },
      {
        what: "our CPU over the floor's, 5 KB",
        values: oursOverFloor,
        unit: '×',
        bound: 'at most',
        target: 1.3,
      },
    ],
  };
};
