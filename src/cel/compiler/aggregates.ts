import { CelCompileError } from '../errors.js';
import type { Expr, ExprOf } from '../syntax/expr.js';
import { DYN, listOf, mapOf, optionalOf, sameType, type Type } from '../typing/type.js';
import { BuiltMap, kindOf } from '../values.js';
import type { Compiler } from './compiler.js';
import { literal, type Frame, type Node } from './node.js';
import { peekInto } from './optionals.js';

const LIST_COST = 10;
const MAP_COST = 30;
const KEY_TYPES = new Set(['string', 'int', 'uint', 'bool', 'double', 'dyn']);

/** An item, key or value. One marked `?` has the type of its content, and gives undefined when empty. */
type Member = Node & { offset: number };

export function compileList(compiler: Compiler, { items }: ExprOf<'list'>): Node {
  const members = items.map(({ value, optional }) => member(compiler, value, optional));
  const runs = members.map(({ run }) => run);
  return aggregate(listOf(commonType(compiler, members)), members, LIST_COST, (frame) => {
    const list: unknown[] = [];
    for (const run of runs) {
      const value = run(frame);
      if (value !== undefined) list.push(value);
    }
    return list;
  });
}

export function compileMap(compiler: Compiler, expr: ExprOf<'map'>): Node {
  const entries = expr.entries.map(({ key, value, optional }) => ({
    key: member(compiler, key, false),
    value: member(compiler, value, optional),
  }));
  const keys = entries.map(({ key }) => key);
  const values = entries.map(({ value }) => value);
  for (const key of keys) {
    const type = key.literal ? kindOf(key.constant) : compiler.show(key.type);
    if (!KEY_TYPES.has(type))
      throw new CelCompileError(`map keys of type ${type} are unsupported`, key.offset);
  }
  const type = mapOf(commonType(compiler, keys), commonType(compiler, values));
  return aggregate(type, [...keys, ...values], MAP_COST, (frame) => {
    const map = new BuiltMap();
    for (const entry of entries) {
      const key = entry.key.run(frame);
      const value = entry.value.run(frame);
      if (value === undefined) map.delete(key);
      else map.set(key, value);
    }
    return map;
  });
}

export function member(compiler: Compiler, expr: Expr, optional: boolean): Member {
  const { offset } = expr;
  if (!optional) return { ...compiler.compile(expr), offset };
  const node = compiler.expect(expr, optionalOf(DYN), 'an item marked "?"');
  return {
    type: compiler.types.resolve(node.type).args[0] ?? DYN,
    cost: node.cost,
    run: peekInto(node),
    offset,
  };
}

function commonType(compiler: Compiler, members: Member[]): Type {
  const { types } = compiler;
  const [first, ...rest] = members;
  if (!first) return types.fresh();
  if (compiler.formatDepth === 0) {
    compiler.lastChecks.push(() => {
      const odd = rest.find(({ type }) => !sameType(types.finalType(type), types.finalType(first.type)));
      if (!odd) return;
      const mix = `${compiler.show(first.type)} and ${compiler.show(odd.type)}`;
      throw new CelCompileError(
        `a literal cannot mix ${mix}; convert one, or wrap each in dyn(…)`,
        odd.offset,
      );
    });
  }
  return rest.reduce((type, next) => types.join(type, next.type), first.type);
}

function aggregate(type: Type, members: Member[], baseCost: number, run: (frame: Frame) => unknown): Node {
  // Literal members read nothing from the frame.
  if (members.every((node) => node.literal)) return literal(type, run(undefined as never));
  return { type, run, cost: members.reduce((sum, { cost }) => sum + cost, baseCost) };
}
