import type { Scenario } from '../harness/scenario.js';
import { compareSizes } from './namespaces.js';

/** Growth is linear if ten times the namespaces stay within ten times the targets for memory and start-up. */
export const namespaces100k: Scenario = (rig) => compareSizes(rig, rig.pick(10_000, 100), 10);
