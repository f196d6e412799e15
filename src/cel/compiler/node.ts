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
  /** The cost of the steps that always run. The caller charges it before `run`, which saves a charge for each step. */
  readonly cost: number;
  /** Its value, where that is known already. */
  readonly constant?: unknown;
  /** Whether the API server sees it as a literal. It refuses at compile time some calls that fail on one. */
  readonly literal?: boolean;
  /** For an optional: its content, or undefined, without building the optional. */
  readonly peek?: Run;
}

export function literal(type: Type, value: unknown): Node {
  return { type, run: () => value, cost: 0, constant: value, literal: true };
}
