// The label race: label a namespace, and at once send an object that should be denied.
import { sleep } from '../../src/runtime/clock.js';
import { READ_BUDGET_MS } from '../../src/scope/scope.js';
import { eventually } from '../../test/support/eventually.js';
import { now } from './history.js';
import { PATIENCE_MS, Rig, type Consistency } from './rig.js';
import { forbid, LABEL, labelled, write } from './workload.js';

const CLIENTS = 4;
/** Taken in turn, so that each race starts from a namespace that every cache knows to be unmanaged. */
const NAMESPACES_EACH = 16;
const RACES_PER_SECOND = 56;
/** The key that each one denies. */
const KEYS = { scopegate: 'forbidden', native: 'native' };
type Contender = keyof typeof KEYS;

export interface Score {
  slips: number;
  /** Of the slips, those whose write outlasted a live read's budget. */
  overBudget: number;
  deniedAfterUnlabel: number;
  /** Writes that were neither admitted nor denied. */
  errors: number;
}

export interface Raced {
  races: number;
  seconds: number;
  fallbacks: number;
  scores: Record<Contender, Score>;
}

export async function race(races: number, consistency: Consistency): Promise<Raced> {
  // Onboarding after each label would cost many times the race itself.
  const config = { tenants: { enabled: false } };
  const rig = await Rig.start(consistency, config, { 'policies.yaml': forbid(KEYS.scopegate) });
  try {
    await prepare(rig);
    const blank: Score = { slips: 0, overBudget: 0, deniedAfterUnlabel: 0, errors: 0 };
    const scores = { scopegate: { ...blank }, native: { ...blank } };
    const began = now();
    let started = 0;
    const client = async (index: number): Promise<void> => {
      for (let turn = 0; started < races; turn++) {
        await sleep(Math.max(began + (started++ * 1000) / RACES_PER_SECOND - now(), 0));
        // They take turns to be sent first, and each namespace sees both orders.
        const order = Object.keys(KEYS) as Contender[];
        if ((turn + Math.floor(turn / NAMESPACES_EACH)) % 2) order.reverse();
        await raceOnce(rig, `race-${index * NAMESPACES_EACH + (turn % NAMESPACES_EACH)}`, order, scores);
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, (_, index) => client(index)));
    return { races, seconds: (now() - began) / 1000, fallbacks: await rig.fallbacks(), scores };
  } finally {
    await rig.stop();
  }
}

async function prepare(rig: Rig): Promise<void> {
  const { plane } = rig;
  const selected = { [LABEL]: 'true' };
  const [policy, binding] = forbid(KEYS.native, {
    matchResources: { namespaceSelector: { matchLabels: selected } },
  });
  await plane.must('POST', '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies', policy);
  await plane.must(
    'POST',
    '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings',
    binding,
  );
  await plane.createNamespace('labelled', selected);
  for (let index = 0; index < CLIENTS * NAMESPACES_EACH; index++)
    await plane.createNamespace(`race-${index}`);
  await Promise.all([rig.add(), rig.add(), rig.add()]);
  for (const key of Object.values(KEYS))
    await eventually(async () => (await write(plane, 'labelled', key)).outcome === 'denied', PATIENCE_MS);
}

/** Both contenders race the very same label. */
async function raceOnce(
  { plane }: Rig,
  name: string,
  order: Contender[],
  scores: Raced['scores'],
): Promise<void> {
  for (const on of [true, false]) {
    await plane.label(name, labelled(on));
    const began = now();
    const attempt = async (contender: Contender): Promise<void> => {
      const { outcome } = await write(plane, name, KEYS[contender]);
      const score = scores[contender];
      if (outcome === 'failed' || outcome === 'lost') score.errors++;
      else if (!on && outcome === 'denied') score.deniedAfterUnlabel++;
      else if (on && outcome !== 'denied') {
        score.slips++;
        if (now() - began >= READ_BUDGET_MS) score.overBudget++;
      }
    };
    await Promise.all(order.map(attempt));
  }
}
