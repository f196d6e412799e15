import type { Expr, Read, Site } from '../../cel/index.js';
import { suggest } from '../../runtime/field-errors.js';
import { groupBy } from '../../runtime/group-by.js';
import { ANYTHING, fieldOf, itemOf, type Schema } from '../../schema/schema.js';
import { keysOf } from '../mutation/json-patch.js';
import { everyNode } from './subjects.js';

/** The schemas that a value may have, since a rule may match several kinds. With none, nothing below it is checked. */
export type Shapes = readonly Schema[];

/** A field that none of `within` has. */
export interface Miss {
  name: string;
  within: Shapes;
}

const each = (shapes: Shapes, next: (schema: Schema) => (Schema | undefined)[]): Shapes =>
  [...new Set(shapes.flatMap(next))].filter((schema) => schema !== undefined);
const field = (shapes: Shapes, name: string): Shapes => each(shapes, (it) => [fieldOf(it, name)]);
const items = (shapes: Shapes): Shapes => each(shapes, (it) => [itemOf(it)]);
const members = (shapes: Shapes): Shapes =>
  each(shapes, (it) => [
    it.items,
    it.values,
    ...Object.values(it.fields ?? {}),
    it.unknownFields || !it.type ? ANYTHING : undefined,
  ]);

export function describeMiss({ name, within }: Miss): string {
  const known = [...new Set(within.flatMap(({ fields = {} }) => Object.keys(fields)))];
  const list = within.some(({ type }) => type === 'array');
  const near = known.length > 0 ? suggest(name, known) : `it is asked of a ${list ? 'list' : 'plain value'}`;
  // The fields of several kinds, or of a Pod, are too many to read.
  return `unknown field ${JSON.stringify(name)}${near.length > 150 ? '' : `; ${near}`}`;
}

/** A field is a miss only if it is one for every value that reaches that place in the expression. */
export function missesInReads(
  reads: readonly Read[],
  shapesOf: (read: Read) => Shapes | undefined,
): (Miss & Site)[] {
  const visits: (Miss & Site)[] = [];
  for (const read of reads) {
    let shapes = shapesOf(read) ?? [ANYTHING];
    for (const step of read.steps) {
      if (shapes.length === 0) break;
      if (step.kind !== 'field') shapes = step.kind === 'anyKey' ? members(shapes) : items(shapes);
      else {
        const mayBeList = step.ifMap && shapes.some(({ type }) => type === 'array');
        visits.push({ ...step, within: mayBeList ? [ANYTHING] : shapes });
        shapes = field(shapes, step.name);
      }
    }
  }
  return [...groupBy(visits, ({ program }) => program).values()]
    .flatMap((inProgram) => [...groupBy(inProgram, ({ offset, name }) => `${offset} ${name}`).values()])
    .map((same) => ({ ...same[0], within: same.flatMap(({ within }) => within) }))
    .filter(({ name, within }) => field(within, name).length === 0);
}

/** Follows a JSON Pointer, in which `*` stands for every item of a list. */
export function follow(pointer: string, from: Shapes): { shapes: Shapes; miss?: Miss } {
  let shapes = from;
  for (const name of keysOf(pointer)) {
    const next = [...field(shapes, name), ...(/^(?:[-*]|\d+)$/.test(name) ? items(shapes) : [])];
    if (next.length === 0)
      return { shapes: [], ...(shapes.length > 0 && { miss: { name, within: shapes } }) };
    shapes = next;
  }
  return { shapes };
}

type Placed = Miss & { offset: number };

/** Unknown fields in the value that `expr` builds with `Object{…}` and literals. It is stored as one of `shapes`. */
export function missesInValue(expr: Expr, shapes: Shapes): Placed[] {
  if (shapes.length === 0) return [];
  const entry = (name: string, offset: number, value: Expr): Placed[] => {
    const next = field(shapes, name);
    return next.length > 0 ? missesInValue(value, next) : [{ name, offset, within: shapes }];
  };
  switch (expr.op) {
    case 'message':
      return expr.fields.flatMap(({ name, offset, value }) => entry(name, offset, value));
    case 'map':
      return expr.entries.flatMap(({ key, value }) =>
        key.op === 'literal' && typeof key.value === 'string' ? entry(key.value, key.offset, value) : [],
      );
    case 'list':
      return expr.items.flatMap(({ value }) => missesInValue(value, items(shapes)));
    case 'call': {
      if (expr.name === 'map')
        return expr.args.slice(-1).flatMap((body) => missesInValue(body, items(shapes)));
      const passed =
        expr.name === '?' ? expr.args.slice(1) : ['+', 'dyn'].includes(expr.name) ? expr.args : [];
      return passed.flatMap((operand) => missesInValue(operand, shapes));
    }
    default:
      return [];
  }
}

/** Unknown fields in each `JSONPatch{…}` of `expr`. Of a computed path, only its literal start is checked. */
export function missesInPatches(expr: Expr, object: Shapes): Placed[] {
  return everyNode(expr).flatMap((node) => {
    if (node.op !== 'message' || node.type !== 'JSONPatch') return [];
    const part = (name: string): Expr | undefined => node.fields.find((it) => it.name === name)?.value;
    return [part('path'), part('from')].flatMap((path) => {
      let head = path;
      while (head?.op === 'call' && head.name === '+') head = head.args[0];
      if (head?.op !== 'literal' || typeof head.value !== 'string') return [];
      const pointer = head === path ? head.value : head.value.replace(/\/[^/]*$/, '');
      const { shapes, miss } = follow(pointer, object);
      const value = head === path ? part('value') : undefined;
      return miss ? [{ ...miss, offset: head.offset }] : value ? missesInValue(value, shapes) : [];
    });
  });
}
