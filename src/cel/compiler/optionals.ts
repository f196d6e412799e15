import { charge } from '../cost.js';
import type { Expr, ExprOf } from '../syntax/expr.js';
import { BOOL, optionalOf } from '../typing/type.js';
import { Optional, noOverload } from '../values.js';
import type { Compiler } from './compiler.js';
import type { Node, Run } from './node.js';

/** The content of an optional, or undefined. */
export function peekInto({ peek, run }: Node): Run {
  if (peek) return peek;
  return (frame) => {
    const value = run(frame);
    return value instanceof Optional ? value.value : noOverload('an optional', value);
  };
}

/** The methods of an optional that evaluate their argument lazily, and `hasValue`; undefined for any other call. */
export function compileOptional(
  compiler: Compiler,
  { name, target, args }: ExprOf<'call'>,
): Node | undefined {
  const [first, second] = args;
  if (!target || args.length > 2) return undefined;
  if (name === 'hasValue' && !first) {
    const node = compiler.expect(target, optionalOf(compiler.types.fresh()), 'the target of hasValue()');
    const peek = peekInto(node);
    return { type: BOOL, cost: node.cost + 1, run: (frame) => peek(frame) !== undefined };
  }
  if ((name === 'or' || name === 'orValue') && first && !second)
    return fallback(compiler, name, target, first);
  if ((name === 'optMap' || name === 'optFlatMap') && first && second) {
    return transform(compiler, name, target, first, second);
  }
  return undefined;
}

function fallback(compiler: Compiler, name: string, target: Expr, alternative: Expr): Node {
  const content = compiler.types.fresh();
  const node = compiler.expect(target, optionalOf(content), `the target of ${name}()`);
  const wanted = name === 'or' ? optionalOf(content) : content;
  const other = compiler.expect(alternative, wanted, `the argument of ${name}()`);
  const { peek } = node;
  const { run: runOther, cost: otherCost } = other;
  const otherwise: Run = (frame) => {
    charge(otherCost);
    return runOther(frame);
  };
  const quick: Run | undefined =
    peek &&
    ((frame) => {
      const value = peek(frame);
      return value === undefined ? otherwise(frame) : value;
    });
  const general: Run = (frame) => {
    const value = node.run(frame);
    // If the target turns out not to be an optional, the API server returns it as it is.
    if (!(value instanceof Optional)) return value;
    if (value.value === undefined) return otherwise(frame);
    return name === 'or' ? value : value.value;
  };
  return {
    type: compiler.types.resolve(wanted),
    cost: node.cost,
    run: (name === 'orValue' && quick) || general,
  };
}

function transform(compiler: Compiler, name: string, target: Expr, variable: Expr, body: Expr): Node {
  const { types } = compiler;
  const content = types.fresh();
  const node = compiler.expect(target, optionalOf(content), `the target of ${name}()`);
  const local = compiler.declare(variable, types.resolve(content));
  const flat = name === 'optFlatMap';
  const result = compiler.within([local], () =>
    flat
      ? compiler.expect(body, optionalOf(types.fresh()), `the result of ${name}()`)
      : compiler.compile(body),
  );
  const peek = peekInto(node);
  return {
    type: flat ? result.type : optionalOf(result.type),
    cost: node.cost + 2,
    run(frame) {
      local.value = peek(frame);
      if (local.value === undefined) return Optional.none;
      try {
        // The API server evaluates the target a second time.
        charge(node.cost + result.cost + 2);
        return flat ? result.run(frame) : new Optional(result.run(frame));
      } finally {
        local.value = undefined;
      }
    },
  };
}
