import { readLiveStatus } from '../../src/live/wait.js';
import { sleep } from '../../src/runtime/clock.js';
import { Fleet, verdictOf } from '../../test/support/fleet.js';
import { clientFor, denyLabel, inForce, policyConfigMap } from '../../test/support/live.js';
import { changePolicies } from '../../test/support/policy-changes.js';
import { spread, table, type Target } from '../harness/figures.js';
import type { Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { range } from '../harness/workload.js';

const SOURCES = 10;
const EACH = 50;

async function startFleet(rig: Rig, instance: string): Promise<Parameters<typeof changePolicies>> {
  const plane = await rig.cluster();
  const client = await clientFor(plane.kubeconfig);
  const fleet = (await Fleet.create(plane, instance)).configure({ live: { policies: true } }, []);
  rig.defer(async () => client.close());
  rig.defer(() => fleet.stop());
  await fleet.add(3);
  return [plane, client, fleet, rig.pick(200, 9)];
}

/** How long a change takes to be in force, among 500 policies. */
export const live: Scenario = async (rig) => {
  const [plane, client, fleet] = await startFleet(rig, 'live');
  const path = `/api/v1/namespaces/${fleet.namespace}/configmaps`;
  const source = (index: number, edit = 'none', resource = 'configmaps'): object =>
    policyConfigMap(fleet, `source-${index}`, [
      ...denyLabel(`edited-${index}`, edit, [resource]),
      ...range(EACH - 1).flatMap((at) => denyLabel(`policy-${index}-${at}`, 'bad', ['pods'])),
    ]);
  for (const index of range(SOURCES)) await plane.must('POST', path, source(index));
  await inForce(client, fleet);

  async function measure(
    round: number,
    resource: string,
  ): Promise<Record<'served' | 'waited' | 'compiled', number>> {
    const before = await fleet.metric('scopegate_policy_compilations_total');
    const next = source(round % SOURCES, `${resource}-${round}`, resource);
    const began = performance.now();
    await plane.must('PUT', `${path}/source-${round % SOURCES}`, next);
    const behind = async (): Promise<unknown> =>
      (await readLiveStatus(client, fleet))?.pending.some((line) => !line.includes('registration'));
    const probe = { metadata: { name: 'probe', labels: { [`${resource}-${round}`]: 'yes' } } };
    const probePath = `/api/v1/namespaces/${fleet.namespace}/${resource}?dryRun=All`;
    while ((await behind()) || verdictOf(await plane.request('POST', probePath, probe)) !== 'denied')
      await sleep(20);
    const served = performance.now() - began;
    await inForce(client, fleet);
    const waited = performance.now() - began;
    return {
      served,
      waited,
      compiled: ((await fleet.metric('scopegate_policy_compilations_total')) - before) / 3,
    };
  }

  const series = async (resources: string[]): Promise<Awaited<ReturnType<typeof measure>>[]> => {
    const rounds = [];
    for (const [round, resource] of resources.entries()) rounds.push(await measure(round, resource));
    return rounds;
  };
  const edits = await series(range(rig.pick(20, 2)).map(() => 'configmaps'));
  const widenings = await series(
    ['secrets', 'resourcequotas', 'limitranges', 'endpoints', 'serviceaccounts'].slice(0, rig.pick(5, 1)),
  );
  const kinds = { 'an expression': edits, 'a new resource': widenings };
  return {
    blocks: [
      table(
        ['change', 'on all replicas and denying, ms', '`status --wait`, ms'],
        Object.entries(kinds).map(([what, rounds]) => [
          what,
          spread(rounds.map(({ served }) => served)),
          spread(rounds.map(({ waited }) => waited)),
        ]),
      ),
      `Three replicas with ${SOURCES * EACH} policies in ${SOURCES} ConfigMaps, timed from the start of the write. ` +
        'After a change of the registration, `status --wait` allows the API server 1.5 s to take it up.',
    ],
    targets: [
      ...Object.entries(kinds).map(([what, rounds]): Target => ({
        what: `in force on all replicas, among 500 policies: ${what}`,
        values: rounds.map(({ served }) => served),
        unit: ' ms',
        bound: 'at most',
        target: 1000,
      })),
      {
        what: 'sources that a replica compiles for one change',
        values: [...edits, ...widenings].map(({ compiled }) => compiled),
        unit: '',
        bound: 'at most',
        target: 1,
      },
    ],
  };
};

/** 200 changes under continuous writes, among them bad ones, a leader kill and a restart. */
export const policyChanges: Scenario = async (rig) => {
  const setting = await startFleet(rig, 'changes');
  const { refused, misses, disagreements } = await changePolicies(...setting);
  const none = { unit: '', bound: 'at most', target: 0 } as const;
  return {
    blocks: [`${setting[3]} changes, of which ${refused} were bad and refused.`, ...misses, ...disagreements],
    targets: [
      { ...none, what: 'failed calls, and misses by an unchanged rule', values: [misses.length] },
      {
        ...none,
        what: 'changes after which replicas differed or were wrong',
        values: [disagreements.length],
      },
    ],
  };
};
