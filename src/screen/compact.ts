import { and, costOf, loop, or, priceOf, textOf, type Formula, type Range } from './formula.js';

/** Below this, saying a thing twice is shorter than a loop. */
const WORTHWHILE = 80;
const DOTTED = /^\w+(?:\.\w+)+$/;

/** Those of the fields that are there. It cannot fail, since the shape makes a map of all that is on the way. */
export function thoseOf(fields: readonly string[], variable: string): Range {
  const text = `[${fields.map((field) => `?${field.replaceAll('.', '.?')}`).join(', ')}]`;
  return { text, cost: priceOf(text, 10 + fields.length), variable, rounds: fields.length };
}

/** Groups things whose tests are spelled alike, and long enough to be worth saying once. */
export function alike<T>(
  things: readonly T[],
  sharing: (thing: T) => { field: string; test: Formula } | undefined,
): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const thing of things) {
    const shared = sharing(thing);
    const key =
      shared && DOTTED.test(shared.field) && textOf(shared.test).length > WORTHWHILE
        ? textOf(shared.test)
        : thing;
    groups.set(key, [...(groups.get(key) ?? []), thing]);
  }
  return [...groups.values()];
}

/** Says once what is said of each of a Pod's three lists of containers, and the like. That makes it a third as long. */
export function compact(formula: Formula): Formula {
  if (typeof formula === 'boolean' || formula.op === 'atom') return formula;
  if ('range' in formula) return loop(formula.op, formula.range, compact(formula.body));
  const parts = formula.parts.map(compact);
  if (formula.op === '||') return or(...parts);
  return and(
    ...alike(parts, walkOf).flatMap((group) => {
      if (group.length === 1) return group;
      const walks = group.flatMap((part) => walkOf(part) ?? []);
      const dearest = walks.reduce((a, b) => (costOf(b.test) > costOf(a.test) ? b : a));
      return loop(
        'all',
        thoseOf(
          walks.map(({ field }) => field),
          'l',
        ),
        dearest.test,
      );
    }),
  );
}

/** For `field.all(…)`, whether or not `!has(field) ||` comes before it: the same walk over the variable `l`. */
function walkOf(part: Formula): { field: string; test: Formula } | undefined {
  if (typeof part === 'boolean') return undefined;
  const [guard, walk] = part.op === '||' && part.parts.length === 2 ? part.parts : [undefined, part];
  if (walk?.op !== 'all' || (guard && guard.text !== `!has(${walk.range.text})`)) return undefined;
  return { field: walk.range.text, test: loop('all', { ...walk.range, text: 'l' }, walk.body) };
}
