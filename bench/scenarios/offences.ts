import { readPresets } from '../../src/rules/loading/presets.js';
import { inShop, occupied } from '../../test/rules/occupied.js';
import { container } from '../../test/support/workloads.js';
import { figure, median, ratios, table } from '../harness/figures.js';
import type { Scenario } from '../harness/scenario.js';
import { range } from '../harness/workload.js';

const SIZES = [10, 1000];

/** An update to a legacy Deployment, in process. Each container breaks five controls of the restricted preset. */
export const offences: Scenario = async (rig) => {
  const { write } = occupied(readPresets({ 'pod-security-restricted': 'Deny' }).map(({ object }) => object));
  async function microsEach(size: number): Promise<number> {
    const old = inShop('Deployment', 'web', {
      containers: range(size).map((at) => container(`c${at}`, true)),
    });
    const object = structuredClone(old);
    object.spec.template.spec.containers.reverse();
    const [times, before] = [3000 / size, process.cpuUsage()];
    for (let time = 0; time < times; time++) {
      // Reversed, it is tolerated only if every offence was found in both versions.
      const { allowed, findings } = await write(object, { old, timeoutMs: 60_000 });
      if (!allowed || !findings.every(({ fields }) => fields))
        throw new Error('the offences were not all found');
    }
    const { user, system } = process.cpuUsage(before);
    return (user + system) / times / size;
  }
  const [few, many]: [number[], number[]] = [[], []];
  for (let round = -1; round < rig.pick(7, 1); round++) {
    const [small, large] = [await microsEach(10), await microsEach(1000)];
    if (round >= 0) [few[round], many[round]] = [small, large];
  }
  const rows = [few, many].map((micros, at) => [SIZES[at] ?? 0, median(micros)].map(figure));
  const what = 'CPU for each container of a tolerated update, 1,000 against 10';
  return {
    blocks: [table(['violating containers', 'CPU for each, µs'], rows)],
    targets: [{ what, values: ratios(many, few), unit: '×', bound: 'at most', target: 1.5 }],
  };
};
