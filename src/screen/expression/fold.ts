import { equals } from '../../cel/compare.js';
import { meter } from '../../cel/cost.js';
import { CelError } from '../../cel/index.js';
import { FUNCTIONS } from '../../cel/library/index.js';
import { Opaque, Optional } from '../../cel/values.js';
import { cannot } from '../unsupported.js';
import { WORK_PER_COST } from './cost.js';

const BUDGET = 100_000;

interface Folded {
  value: unknown;
  cost: number;
}

/** Runs Scopegate's own function on constants, such as params. Undefined if there is no such function. */
export function fold(name: string, member: boolean, args: unknown[]): Folded | undefined {
  const overload = FUNCTIONS.get(name)?.find(
    (it) => it.member === member && it.params.length === args.length && it.accepts(...args),
  );
  return (
    overload &&
    metered(() => {
      meter.cost -= overload.cost?.(...args) ?? 1;
      return overload.run(...args);
    })
  );
}

export const foldEquality = (a: unknown, b: unknown): Folded =>
  metered(() => (a instanceof Opaque ? cannot('compares values of a library') : equals(a, b)));

function metered(work: () => unknown): Folded {
  Object.assign(meter, { cost: BUDGET, work: BUDGET * WORK_PER_COST, prepared: undefined });
  try {
    const value = work();
    if (value instanceof Optional) cannot('calls a function that gives an optional');
    return { value, cost: 2 * BUDGET - meter.cost - meter.work / WORK_PER_COST };
  } catch (error) {
    if (error instanceof CelError) cannot(`can fail with "${error.message}"`);
    throw error;
  } finally {
    meter.prepared = undefined;
  }
}
