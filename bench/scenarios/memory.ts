import { podOn } from '../../test/support/pod.js';
import { figure, spread, table } from '../harness/figures.js';
import { drive, interleave, QUICK } from '../harness/load.js';
import { peakRssMb, rssMb } from '../harness/proc.js';
import { createNamespaces, tenantNames } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { review, SMALL } from '../harness/workload.js';
import { reviewsAcross } from './namespaces.js';

/** The chart's 512Mi. */
const LIMIT_MB = (512 * 2 ** 20) / 1e6;
const BURST_CONNECTIONS = 32;
const HUGE_BYTES = 20e6;

/** The worst placed replica: the leader, with every namespace still to onboard. Its heap is sized as the chart does. */
export const memory: Scenario = async (rig) => {
  const plane = await rig.cluster();
  const names = tenantNames(rig.pick(10_000, 300));
  await createNamespaces(plane, names);
  const server = await startScopegate(rig, plane, { pod: await podOn(plane) });
  const { pid } = server.process;
  const rows = [['ready', figure(rssMb(pid)), figure(peakRssMb(pid))]];

  const reviews = reviewsAcross(names, rig.pick(10_000, 500));
  const plan = rig.pick({ warmUpSeconds: 3, rounds: 5, seconds: 1 }, QUICK);
  const [loaded] = await interleave([{ server, reviews }], plan);
  rows.push(['under 5 KB reviews', spread(loaded.of('rss')), figure(peakRssMb(pid))]);

  const fillings = { 'escaped text': '<'.repeat(HUGE_BYTES / 6), 'plain text': 'x'.repeat(HUGE_BYTES) };
  for (const [kind, annotation] of Object.entries(fillings)) {
    const huge = [0, 1, 9].map((index) => review('shop', index, { ...SMALL, annotation }));
    const burst = { server, reviews: huge, connections: rig.pick(BURST_CONNECTIONS, 4), mayShed: true };
    const { count, shed, rss } = await drive(burst, rig.pick(4, 0.5));
    const state = `${burst.connections} clients sending 20 MB of ${kind}: ${count} judged, ${shed} shed`;
    rows.push([state, figure(rss), figure(peakRssMb(pid))]);
  }
  const size = `${figure(names.length)} namespaces`;
  return {
    blocks: [table([`the leader, with ${size}`, 'RSS, MB', 'peak so far, MB'], rows)],
    targets: [
      {
        what: `RSS under load, ${size}`,
        values: loaded.of('rss'),
        unit: ' MB',
        bound: 'at most',
        target: 220,
        stretch: 150,
      },
      {
        what: 'peak RSS with 20 MB reviews, against 512Mi',
        values: [peakRssMb(pid)],
        unit: ' MB',
        bound: 'at most',
        target: LIMIT_MB,
      },
    ],
  };
};
