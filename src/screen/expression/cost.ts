import { loopVariables } from '../../cel/compiler/comprehensions.js';
import { EXPRESSION_BUDGET, WORK_BUDGET } from '../../cel/cost.js';
import { childrenOf, type Expr } from '../../cel/index.js';

/** Work is counted as cost at this rate, so that one sum stays inside both of Scopegate's budgets. */
export const WORK_PER_COST = WORK_BUDGET / EXPRESSION_BUDGET;

/** The most that Scopegate charges for a node itself, and for one round of a loop. */
const OWN = { literal: 0, name: 1, select: 2, index: 2, call: 4, list: 10, map: 30, message: 40 };
const ROUND = 14;

/** An upper bound on what one rule costs Scopegate, for any request that has the shape. */
export class CostBound {
  private readonly charges = new Map<Expr, number>();
  private readonly rounds = new Map<Expr, number>();
  private readonly expressions = new Set<Expr>();

  /** Scopegate evaluates each of a rule's expressions, and each variable, at most once. */
  add(whole: Expr): void {
    this.expressions.add(whole);
  }

  /** What one evaluation of the node may cost, by the size of its operands. */
  charge(expr: Expr, cost: number): void {
    this.charges.set(expr, Math.max(cost, this.charges.get(expr) ?? 0));
  }

  repeat(loop: Expr, rounds: number): void {
    this.rounds.set(loop, Math.max(rounds, this.rounds.get(loop) ?? 0));
  }

  get total(): number {
    return this.sum([...this.expressions]);
  }

  private sum(exprs: readonly Expr[]): number {
    return exprs.reduce((sum, expr) => sum + this.costOf(expr), 0);
  }

  private costOf(expr: Expr): number {
    const own = OWN[expr.op] + (this.charges.get(expr) ?? 0);
    if (expr.op !== 'call' || !expr.target) return own + this.sum(childrenOf(expr));
    const [target, args] = [this.costOf(expr.target), this.sum(expr.args)];
    if (loopVariables(expr)) return own + target + (this.rounds.get(expr) ?? 0) * (ROUND + args);
    return own + args + target * (/^opt(?:Flat)?Map$/.test(expr.name) ? 2 : 1);
  }
}
