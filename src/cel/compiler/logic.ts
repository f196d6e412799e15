import { charge } from '../cost.js';
import { CelCompileError, CelError, absorb } from '../errors.js';
import type { Expr, ExprOf } from '../syntax/expr.js';
import { BOOL } from '../typing/type.js';
import { kindOf } from '../values.js';
import { compileAccess } from './access.js';
import type { Compiler } from './compiler.js';
import type { Node } from './node.js';

/** `&&`, `||`, `!`, `? :` and `has`; undefined for any other call. */
export function compileLogic(compiler: Compiler, { name, target, args }: ExprOf<'call'>): Node | undefined {
  const [first, second, third] = args;
  if (target || !first) return undefined;
  if (name === '&&' || name === '||') {
    const operands = args.map((arg) => compiler.expect(arg, BOOL, `an operand of "${name}"`));
    return junction(operands, name === '||');
  }
  if (name === '!') {
    const { run, cost } = compiler.expect(first, BOOL, 'the operand of "!"');
    return { type: BOOL, cost: cost + 1, run: (frame) => !truth(run(frame)) };
  }
  if (name === '?' && second && third) return conditional(compiler, first, second, third);
  if (name !== 'has' || second) return undefined;
  if (first.op === 'select' && !first.optional) return compileAccess(compiler, first, true);
  throw new CelCompileError("has() takes a field, as in has(a.b); for a key, write 'b' in a", first.offset);
}

export function notBool(value: unknown): CelError {
  return new CelError(`no such overload: expected bool, not ${kindOf(value)}`);
}

export function truth(value: unknown): boolean {
  if (typeof value === 'boolean') return value;
  throw notBool(value);
}

/** `decisive` is true for `||` and false for `&&`. One such operand decides, even after another has failed. */
function junction(operands: Node[], decisive: boolean): Node {
  // Nodes come in several shapes, and V8 reads objects of one shape faster.
  const steps = operands.map(({ run, cost }) => ({ run, cost }));
  return {
    type: BOOL,
    cost: 0,
    run(frame) {
      let failure: CelError | undefined;
      for (const { run, cost } of steps) {
        charge(cost);
        try {
          const value = run(frame);
          if (value === decisive) return decisive;
          if (value !== !decisive) failure ??= notBool(value);
        } catch (error) {
          const absorbed = absorb(error);
          failure ??= absorbed;
        }
      }
      if (failure) throw failure;
      return !decisive;
    },
  };
}

function conditional(compiler: Compiler, condition: Expr, ifTrue: Expr, ifFalse: Expr): Node {
  const test = compiler.expect(condition, BOOL, 'the condition');
  const [yes, no] = [compiler.compile(ifTrue), compiler.compile(ifFalse)];
  const type = compiler.types.fresh();
  if (!compiler.types.unify([yes.type, no.type], [type, type])) {
    const both = `${compiler.show(yes.type)} and ${compiler.show(no.type)}`;
    throw new CelCompileError(`the branches are ${both}; convert one, or wrap it in dyn(…)`, ifFalse.offset);
  }
  return {
    type: compiler.types.resolve(type),
    cost: test.cost,
    run(frame) {
      const branch = truth(test.run(frame)) ? yes : no;
      charge(branch.cost);
      return branch.run(frame);
    },
  };
}
