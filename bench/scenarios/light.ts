import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { describePod, podOn } from '../../test/support/pod.js';
import type { Pod } from '../../test/support/processes.js';
import { ROOT } from '../../test/support/tools.js';
import { figure, ratios, spread, table, type Target } from '../harness/figures.js';
import { interleave, LONG, QUICK } from '../harness/load.js';
import { cpuMicros, rssMb } from '../harness/proc.js';
import { createNamespaces, tenantNames, type Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate, type ScopegateOptions } from '../harness/servers.js';
import { mix, range, SMALL } from '../harness/workload.js';

interface Start {
  name: string;
  cpuMs: number[];
  rss: number[];
}

/** Each build starts several times, by turns. Its memory is read a moment after it is ready, with no collection forced. */
async function starts(
  rig: Rig,
  plane: ControlPlane,
  builds: ScopegateOptions[],
  rounds: number,
): Promise<Start[]> {
  const all = builds.map((build): Start => ({ name: build.name ?? '', cpuMs: [], rss: [] }));
  for (const _ of range(rounds)) {
    for (const [index, build] of builds.entries()) {
      const server = await startScopegate(rig, plane, build);
      all[index]?.cpuMs.push(cpuMicros(server.process.pid) / 1000);
      await sleep(rig.pick(3000, 0));
      all[index]?.rss.push(rssMb(server.process.pid));
      // It hands over the Lease, so that the next one leads too.
      await server.process.stop('SIGINT');
    }
  }
  return all;
}

const without = (pod: Pod, ...variables: string[]): Pod => ({
  ...pod,
  env: { ...pod.env, ...Object.fromEntries(variables.map((name) => [name, undefined])) },
});

/** What a replica costs before its first review. */
export const light: Scenario = async (rig) => {
  const plane = await rig.cluster();
  const pod = await podOn(plane);
  const ours = { name: 'Scopegate', pod };
  const checkout = process.env.BASELINE;
  const earlier = checkout
    ? [
        {
          name: 'baseline',
          pod: without(pod, 'NODE_OPTIONS', 'MALLOC_ARENA_MAX'),
          cli: join(checkout, 'dist/cli/main.js'),
        },
      ]
    : [];

  const issuing = await starts(rig, plane, [ours], 1);
  const values = parse(readFileSync(join(ROOT, 'examples/values.yaml'), 'utf8'));
  // Nothing calls it, since the benchmark writes no Pod.
  const registration = { ...values.registration, url: 'https://127.0.0.1:1' };
  const recommended = {
    name: 'with examples/values.yaml',
    pod,
    config: { ...values, registration },
    documents: [],
  };
  const idle = await starts(rig, plane, [ours, recommended, ...earlier], rig.pick(5, 1));

  const reviews = mix('shop', SMALL);
  // An instance of its own, so that both lead: a leader's reviews cost a few percent more.
  const unlimited = { pod: without(pod, 'NODE_OPTIONS'), config: { instance: 'unlimited' } };
  const [sized, unsized] = await interleave(
    [
      { reviews, server: await startScopegate(rig, plane, ours) },
      { reviews, server: await startScopegate(rig, plane, unlimited) },
    ],
    rig.pick(LONG, QUICK),
  );
  for (const { load } of [sized, unsized])
    if ((await load.server.metric('scopegate_leader')) !== 1) throw new Error('a replica does not lead');
  for (const { load } of [sized, unsized]) await load.server.process.stop('SIGINT');

  const count = rig.pick(10_000, 500);
  await createNamespaces(plane, tenantNames(count));
  // Onboarding them all would take minutes.
  const config = { tenants: { enabled: false } };
  const builds = [ours, ...earlier].map((build) => ({ ...build, config }));
  const many = await starts(rig, plane, builds, rig.pick(3, 1));

  const rows = (when: string, all: Start[]): string[][] =>
    all.map(({ name, cpuMs, rss }) => [`${name}, ${when}`, spread(cpuMs), spread(rss)]);
  const target = (what: string, values: number[], unit: string, most: number): Target => ({
    what,
    values,
    unit,
    bound: 'at most',
    target: most,
  });
  const [now, withValues, before] = idle as [Start, Start, Start?];
  return {
    blocks: [
      `With ${describePod(pod)}.${before ? " The baseline has the same credentials and its own image's settings." : ''}`,
      table(
        ['replica', 'CPU from start to ready, ms', 'RSS, MB'],
        [
          ...rows('issuing the first certificate', issuing),
          ...rows('idle', idle),
          ...rows(`${figure(count)} namespaces, tenants off`, many),
        ],
      ),
    ],
    targets: [
      target('RSS, idle', now.rss, ' MB', 110),
      target('RSS, idle, with `examples/values.yaml`', withValues.rss, ' MB', 110),
      target(`RSS, ${figure(count)} namespaces`, many[0]?.rss ?? [], ' MB', 150),
      target(
        "CPU per review, over that with Node's own heap",
        ratios(sized.of('cpu'), unsized.of('cpu')),
        '×',
        1.1,
      ),
      ...(before
        ? [target("CPU from start to ready, over the baseline's", ratios(now.cpuMs, before.cpuMs), '×', 0.5)]
        : []),
    ],
  };
};
