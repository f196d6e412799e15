import type { Cluster } from '../../src/kube/cluster.js';
import type { ControlPlane } from './control-plane.js';
import { verdictOf, type Fleet } from './fleet.js';
import { denyLabel, inForce, policyConfigMap, withTypo } from './live.js';

const RESOURCES = ['secrets', 'services', 'serviceaccounts'];

export interface Outcome {
  refused: number;
  /** Writes that an unchanged rule should have denied, and what came of them instead. */
  misses: string[];
  /** Changes after which the replicas differed, or gave the wrong verdict. */
  disagreements: string[];
}

/**
 * Changes the policies of a fleet of three under continuous writes. Every fifth change is bad. The leader is
 * killed a third of the way through, and a replica is restarted at two thirds.
 */
export async function changePolicies(
  plane: ControlPlane,
  cluster: Cluster,
  fleet: Fleet,
  changes: number,
): Promise<Outcome> {
  const path = `/api/v1/namespaces/${fleet.namespace}/configmaps`;
  const outcome: Outcome = { refused: 0, misses: [], disagreements: [] };
  // The rule that never changes shares its source with one that does.
  const rules = (turn: number): object[] => [
    ...denyLabel('unchanged', 'bad'),
    ...denyLabel('changing', `turn-${turn}`),
    ...denyLabel('moving', 'bad', [RESOURCES[Math.floor(turn / 4) % RESOURCES.length]!]),
  ];
  await plane.must('POST', path, policyConfigMap(fleet, 'churn', rules(0)));
  await inForce(cluster, fleet);

  let accepted = 0;
  async function change(turn: number): Promise<void> {
    const bad = turn % 5 === 0;
    const next = policyConfigMap(fleet, 'churn', bad ? withTypo(rules(turn)) : rules(turn));
    const { status, body } = await plane.request('PUT', `${path}/churn`, next);
    if (status !== (bad ? 403 : 200)) outcome.disagreements.push(`${turn}: ${status} ${body.message}`);
    if (bad) outcome.refused++;
    const before = accepted;
    if (!bad) accepted = turn;

    await inForce(cluster, fleet);
    // One that is starting or stopping may not answer.
    const answers = await Promise.all(
      fleet.replicas.map((replica) => replica.report().catch(() => undefined)),
    );
    const digests = answers.flatMap((report) => (report?.ready ? report.digests.config : []));
    if (digests.length < 2 || new Set(digests).size > 1)
      outcome.disagreements.push(`${turn}: the digests differ`);
    const verdict = async (of: number): Promise<string> =>
      verdictOf(await fleet.write(fleet.namespace, { [`turn-${of}`]: 'yes' }));
    if ((await verdict(accepted)) !== 'denied' || (await verdict(bad ? turn : before)) !== 'admitted')
      outcome.disagreements.push(`${turn}: not in force`);
  }

  let turn = 1;
  async function third(number: number, meanwhile: () => Promise<unknown>): Promise<void> {
    const changing = async (): Promise<void> => {
      while (turn <= (changes * number) / 3) await change(turn++);
    };
    const work = async (): Promise<void> => void (await Promise.all([changing(), meanwhile()]));
    outcome.misses.push(...(await fleet.underTraffic(fleet.namespace, work)));
  }

  await third(1, async () => {});
  // A call that is inside a process when it dies is lost whatever the policies do, so the writes pause for the kill.
  await (await fleet.leader()).stop('SIGKILL');
  await fleet.balancer.probe();
  await third(2, () => fleet.add());
  await third(3, async () => {
    await fleet.replicas[0]?.stop('SIGTERM');
    await fleet.add();
  });
  return outcome;
}
