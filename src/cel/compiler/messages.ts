import { CelCompileError, fail } from '../errors.js';
import type { ExprOf } from '../syntax/expr.js';
import { DYN, isObjectType, named, STRING, type Type } from '../typing/type.js';
import { kindOf, Message } from '../values.js';
import { member } from './aggregates.js';
import type { Compiler } from './compiler.js';
import type { Node } from './node.js';
import { unknown } from './spelling.js';

const MESSAGE_COST = 40;
const PATCH_FIELDS = new Map(Object.entries({ op: STRING, path: STRING, from: STRING, value: DYN }));
const JSON_PATCH: Type = { ...named('JSONPatch'), fields: PATCH_FIELDS };

/** `JSONPatch{…}`, or `Object{…}` and the types below it, whose fields are checked only when they are applied. */
export function compileMessage(compiler: Compiler, expr: ExprOf<'message'>): Node {
  const type = expr.type === JSON_PATCH.name ? JSON_PATCH : named(expr.type);
  if (type !== JSON_PATCH && !isObjectType(type)) {
    const advice = compiler.declarations.patchTypes
      ? 'there are Object, Object.<field> and JSONPatch'
      : 'use a map';
    throw new CelCompileError(
      `message literals, such as ${expr.type}{…}, are unsupported; ${advice}`,
      expr.offset,
    );
  }
  compiler.needPatchTypes(`${expr.type}{…}`, expr.offset);

  const fields = expr.fields.map(({ name, offset, value, optional }) => {
    const wanted = type.fields ? type.fields.get(name) : DYN;
    if (!wanted)
      throw new CelCompileError(
        unknown('field', name, PATCH_FIELDS.keys(), 'there are op, path, from, value'),
        offset,
      );
    const node = member(compiler, value, optional);
    if (!compiler.types.unify([node.type], [wanted]))
      throw new CelCompileError(`"${name}" must be a string, not ${compiler.show(node.type)}`, node.offset);
    return { name, node, isText: wanted === STRING };
  });

  return {
    type,
    cost: fields.reduce((sum, { node }) => sum + node.cost, MESSAGE_COST),
    run(frame) {
      const message = new Message(type.name);
      for (const { name, node, isText } of fields) {
        const value = node.run(frame);
        if (value === undefined) message.delete(name);
        else if (isText && typeof value !== 'string')
          fail(`"${name}" must be a string, not ${kindOf(value)}`);
        else message.set(name, value);
      }
      return message;
    },
  };
}
