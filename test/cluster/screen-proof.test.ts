import { afterAll, beforeAll, expect, test } from 'vitest';
import { Proof } from '../screen/proof.js';
import { ControlPlane } from '../support/control-plane.js';

let plane: ControlPlane;
let proof: Proof;

beforeAll(async () => {
  plane = await ControlPlane.start();
  proof = await Proof.start(plane, Number(process.env.SCREEN_SEED ?? 1));
});

afterAll(async () => {
  await proof?.stop();
  await plane?.stop();
});

test.each([
  ['generated rules on a custom resource', 'things', 50, 50, 1200],
  ['generated rules on Pods and their templates', 'pods', 20, 50, 600],
  ['the examples and the presets', 'shipped', 2, 120, 120],
] as const)(
  'no condition fails, and none hides what Scopegate would say: %s',
  async (_, kind, installations, writes, atLeast) => {
    const before = { ...proof.counts };
    await proof.round(kind, { installations, writes });
    expect(proof.faults.splice(0).slice(0, 2)).toEqual([]);
    const [pairs, screened] = [proof.counts.pairs - before.pairs, proof.counts.screened - before.screened];
    expect(pairs).toBeGreaterThan(atLeast);
    // A screen that sent everything would pass too.
    expect(screened / pairs).toBeGreaterThan(0.15);
  },
  240_000,
);
