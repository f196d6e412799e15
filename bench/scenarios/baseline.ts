import { join } from 'node:path';
import { ratios } from '../harness/figures.js';
import { costTable, describe, FINE, interleave, QUICK } from '../harness/load.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { mix, SMALL } from '../harness/workload.js';

/** This build beside an earlier one, to see what a change costs. */
export const baseline: Scenario = async (rig) => {
  const checkout = process.env.BASELINE;
  if (!checkout) throw new Error('set BASELINE to the folder of another checkout, built');
  const plan = rig.pick(FINE, QUICK);
  const reviews = mix('shop', SMALL);
  const plane = await rig.cluster();
  const earlier = {
    name: 'baseline',
    cli: join(checkout, 'dist/cli/main.js'),
    config: { instance: 'baseline' },
  };
  const all = await interleave(
    [
      { reviews, server: await startScopegate(rig, plane) },
      { reviews, server: await startScopegate(rig, plane, earlier) },
    ],
    plan,
  );
  const values = ratios(all[0].of('cpu'), all[1].of('cpu'));
  return {
    blocks: [costTable(all), describe(all, plan)],
    targets: [
      { what: "our CPU over the baseline's, 5 KB", values, unit: '×', bound: 'at most', target: 1.1 },
    ],
  };
};
