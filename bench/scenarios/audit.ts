import { eventually } from '../../test/support/eventually.js';
import { figure, table } from '../harness/figures.js';
import { cpuMicros, peakRssMb } from '../harness/proc.js';
import { inParallel, type Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { flawOf, pod, range } from '../harness/workload.js';

/** From a ready replica until its metric counts every violator among `size` Pods. */
async function auditOf(
  rig: Rig,
  size: number,
): Promise<{ size: number; seconds: number; cpu: number; rss: number }> {
  const plane = await rig.cluster();
  plane.startControllerManager();
  await plane.takesPods('shop');
  await inParallel(range(size), (index) =>
    plane.must('POST', '/api/v1/namespaces/shop/pods', pod('shop', index)),
  );
  const violators = range(size).filter((index) => flawOf(index)).length;
  const server = await startScopegate(rig, plane);
  const { pid } = server.process;
  const [began, used] = [performance.now(), cpuMicros(pid)];
  await eventually(async () => (await server.metric('scopegate_open_violations')) === violators, 600_000);
  const measured = {
    seconds: (performance.now() - began) / 1000,
    cpu: (cpuMicros(pid) - used) / size,
    rss: peakRssMb(pid),
  };
  await server.stop();
  await plane.stop();
  return { size, ...measured };
}

export const audit: Scenario = async (rig) => {
  const [few, many] = [await auditOf(rig, rig.pick(2000, 100)), await auditOf(rig, rig.pick(20_000, 1000))];
  const rows = [few, many].map(({ size, seconds, cpu, rss }) => [size, seconds, cpu, rss].map(figure));
  const what = `audit time for each Pod, ${figure(many.size)} against ${figure(few.size)}`;
  const values = [many.seconds / many.size / (few.seconds / few.size)];
  return {
    blocks: [table(['Pods', 'seconds', 'CPU for each, µs', 'peak RSS, MB'], rows)],
    targets: [{ what, values, unit: '×', bound: 'at most', target: 1.25 }],
  };
};
