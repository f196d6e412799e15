import { ratios, spread, table } from '../harness/figures.js';
import { describe, drive, interleave, type Load, type Series } from '../harness/load.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { mix } from '../harness/workload.js';

export const MODES = ['watch', 'confirm', 'exact'] as const;

interface Case extends Load {
  mode: (typeof MODES)[number];
  membership: 'managed' | 'unmanaged';
}

const readsPerReview = (series: Series): number[] => ratios(series.of('liveReads'), series.of('count'));

export const consistency: Scenario = async (rig) => {
  const plane = await rig.cluster();
  await plane.createNamespace('playground');
  const reviews = {
    managed: mix('shop'),
    unmanaged: mix('playground').map((review) => ({ ...review, deniedBy: undefined })),
  };
  const cases: Case[] = [];
  for (const mode of MODES) {
    const server = await startScopegate(rig, plane, {
      config: { instance: mode, scope: { consistency: mode } },
    });
    await drive({ server, reviews: [...reviews.managed, ...reviews.unmanaged] }, rig.pick(1.5, 0.2));
    for (const membership of ['managed', 'unmanaged'] as const) {
      for (const connections of [1, 64])
        cases.push({ mode, membership, server, connections, reviews: reviews[membership] });
    }
  }
  const plan = rig.pick(
    { warmUpSeconds: 0.4, rounds: 5, seconds: 0.3 },
    { warmUpSeconds: 0.1, rounds: 1, seconds: 0.2 },
  );
  const all = await interleave(cases, plan);
  const rows = cases.map((it, index) => ({ ...it, series: all[index] as Series }));
  const confirming = (wanted: Case['membership'], clients: number): Series =>
    rows.find((it) => it.mode === 'confirm' && it.membership === wanted && it.connections === clients)
      ?.series as Series;
  return {
    blocks: [
      table(
        ['mode', 'namespace', 'clients', 'p50, ms', 'p99, ms', 'CPU per review, µs', 'reads per review'],
        rows.map(({ mode, membership, connections, series }) => [
          `\`${mode}\``,
          membership,
          `${connections}`,
          ...[series.of('p50'), series.of('p99'), series.of('cpu'), readsPerReview(series)].map((it) =>
            spread(it),
          ),
        ]),
      ),
      describe(all, plan),
    ],
    targets: [
      {
        what: 'live reads per review: `confirm`, unmanaged, 64 clients',
        values: readsPerReview(confirming('unmanaged', 64)),
        unit: '',
        bound: 'at most',
        target: 1 / 5,
      },
      {
        what: 'CPU with a live read over without: `confirm`, 1 client',
        values: ratios(confirming('unmanaged', 1).of('cpu'), confirming('managed', 1).of('cpu')),
        unit: '×',
        bound: 'at most',
        target: 4,
        stretch: 3,
      },
    ],
  };
};
