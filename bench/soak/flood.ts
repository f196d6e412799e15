// Noisy tenants. They are no excuse for anything that happens to the others meanwhile.
import { sleep } from '../../src/runtime/clock.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { now, type History } from './history.js';
import type { Random } from './random.js';
import { LABEL, write } from './workload.js';

const NOISY = { 'noisy-managed': true, 'noisy-unmanaged': false };

const SHAPES = [
  /** The rule `distinct-keys` runs into its cost limit on this. */
  { clients: 12, data: Object.fromEntries(Array.from({ length: 2000 }, (_, at) => [`key-${at}`, ''])) },
  { clients: 3, data: { padding: 'x'.repeat(900_000) } },
];

export async function createNoisyTenants(plane: ControlPlane, history: History): Promise<void> {
  for (const [name, on] of Object.entries(NOISY)) {
    const began = now();
    await plane.createNamespace(name, on ? { [LABEL]: 'true' } : {});
    history.labels[name] = [{ began, ended: now(), on }];
  }
}

/** One of them sends forbidden writes as fast as it can. These are checked like any other. */
export async function flood(plane: ControlPlane, history: History, random: Random): Promise<void> {
  const namespace = random.chance(0.75) ? 'noisy-managed' : 'noisy-unmanaged';
  const { clients, data } = random.pick(SHAPES);
  const until = now() + random.between(3000, 8000);
  async function client(): Promise<void> {
    for (let began = now(); began < until; began = now()) {
      const reply = await write(plane, namespace, 'forbidden', undefined, data);
      history.writes.push({ namespace, payload: 'forbidden', began, ended: now(), ...reply });
      if (reply.outcome === 'lost') await sleep(100);
    }
  }
  await Promise.all(Array.from({ length: clients }, client));
}
