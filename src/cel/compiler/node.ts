import type { Program } from '../program.js';
import type { Type } from '../typing/type.js';

/** What compiled code reads while it runs. */
export interface Frame {
  readonly inputs: Readonly<Record<string, unknown>>;
  variable(program: Program): unknown;
}

export type Run = (frame: Frame) => unknown;

/** A compiled expression. Its static type decides what is refused, but is never trusted at run time. */
export interface Node {
  readonly type: Type;
  readonly run: Run;
  /** The cost of its unconditional steps. Whoever decides to run it charges this, in one go. */
  readonly cost: number;
  /** Its value, where that is known already. */
  readonly constant?: unknown;
  /** Whether the API server knows that value too, and so refuses what it sees will fail. */
  readonly literal?: boolean;
  /** For an optional: its content, or undefined, without building the optional. */
  readonly peek?: Run;
}

export function literal(type: Type, value: unknown): Node {
  return { type, run: () => value, cost: 0, constant: value, literal: true };
}
