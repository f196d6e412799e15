import { QUICK } from '../harness/load.js';
import type { Scenario } from '../harness/scenario.js';
import { LARGE } from '../harness/workload.js';
import { compareWithPeers } from './reviews.js';

export const large: Scenario = async (rig) => {
  const plan = rig.pick({ warmUpSeconds: 3, rounds: 7, seconds: 2, turns: 5 }, QUICK);
  const { blocks, opaOverOurs } = await compareWithPeers(rig, LARGE, plan);
  return {
    blocks,
    targets: [
      {
        what: "OPA's CPU over ours, 500 KB",
        values: opaOverOurs,
        unit: '×',
        bound: 'at least',
        target: 3.5,
        stretch: 5,
      },
    ],
  };
};
