import { CelCostError } from './errors.js';

/** The API server's limits, in its cost units: for one expression, and for one evaluation of a policy. */
export const EXPRESSION_BUDGET = 1_000_000;
export const POLICY_BUDGET = 10_000_000;
/** A policy's match conditions have a budget of their own. */
export const CONDITIONS_BUDGET = 2_500_000;

/**
 * The API server charges 1 for some operations that take time or memory in proportion to their operands, such
 * as joining lists. Charging more would change its verdicts, so those draw on a second, looser budget.
 * A unit is about one list item, or eight characters.
 */
export const WORK_BUDGET = 20_000_000;

/** What the running expression has left. Evaluation is synchronous, so one meter serves all. */
export const meter = {
  cost: 0,
  work: 0,
  /** The regexes and time zones that this evaluation of a policy has already paid for. */
  prepared: undefined as Map<string, unknown> | undefined,
};

export function charge(cost: number): void {
  if ((meter.cost -= cost) < 0) throw new CelCostError('operation cancelled: actual cost limit exceeded');
}

export function work(units: number): void {
  if ((meter.work -= units) < 0) throw new CelCostError('operation cancelled: too much data processed');
}

export function workOnText(length: number): void {
  work(Math.ceil(length / 8));
}

/** The API server's price for one pass over this many characters. */
export function traversal(length: number): number {
  return Math.ceil(length * 0.1);
}

export function scanCost(text: string): number {
  return traversal(text.length);
}
