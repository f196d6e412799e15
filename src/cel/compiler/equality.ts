import { equals } from '../compare.js';
import { charge, traversal } from '../cost.js';
import { CelCompileError } from '../errors.js';
import type { ExprOf } from '../syntax/expr.js';
import { BOOL } from '../typing/type.js';
import { Bytes, Opaque, noOverload } from '../values.js';
import type { Compiler } from './compiler.js';
import type { Node, Run } from './node.js';

/** `==` and `!=`; undefined for any other call. */
export function compileEquality(
  compiler: Compiler,
  { name, args, offset }: ExprOf<'call'>,
): Node | undefined {
  const [first, second] = args;
  if ((name !== '==' && name !== '!=') || !first || !second) return undefined;
  const [left, right] = [compiler.compile(first), compiler.compile(second)];
  const type = compiler.types.fresh();
  if (!compiler.types.unify([left.type, right.type], [type, type])) {
    const both = `${compiler.show(left.type)} with ${compiler.show(right.type)}`;
    throw new CelCompileError(`"${name}" cannot compare ${both}; convert one of them`, offset);
  }
  const wanted = name === '==';
  const cost = left.cost + right.cost;
  const [runLeft, runRight] = [left.run, right.run];
  const { constant } = right;

  // Most comparisons are with null, a bool or a short string, for which `===` is enough.
  if (
    constant === null ||
    typeof constant === 'boolean' ||
    (typeof constant === 'string' && constant.length < 64)
  ) {
    const run: Run = (frame) => {
      const value = runLeft(frame);
      if (value === constant) return wanted;
      return value instanceof Opaque ? test(value, constant, wanted) : !wanted;
    };
    return { type: BOOL, cost: cost + traversal(sizeOf(constant)), run };
  }
  const run: Run = (frame) => {
    const a = runLeft(frame);
    const b = runRight(frame);
    charge(traversal(Math.min(sizeOf(a), sizeOf(b))));
    return test(a, b, wanted);
  };
  return { type: BOOL, cost, run };
}

function test(a: unknown, b: unknown, wanted: boolean): boolean {
  if (wanted && a instanceof Opaque && a.rejects(b)) noOverload('==', a, b);
  return equals(a, b) === wanted;
}

function sizeOf(value: unknown): number {
  if (typeof value === 'string' || Array.isArray(value)) return value.length;
  return value instanceof Bytes ? value.value.length : 1;
}
