import { groupBy } from '../runtime/group-by.js';
import { and, costOf, loop, or, priceOf, textOf, type Formula, type Range } from './formula.js';

/** A test with fewer characters than this is shorter when repeated than when put in a loop. */
const WORTHWHILE = 80;
const DOTTED = /^\w+(?:\.\w+)+$/;

/** A list of those fields that are present. It cannot fail, since the shape checks that their parents are maps. */
export function thoseOf(fields: readonly string[], variable: string): Range {
  const text = `[${fields.map((field) => `?${field.replaceAll('.', '.?')}`).join(', ')}]`;
  return { text, cost: priceOf(text, 10 + fields.length), variable, rounds: fields.length };
}

/** Groups things that apply the same test to different fields, if the test is long enough to be worth a loop. */
export function alike<T>(
  things: readonly T[],
  sharing: (thing: T) => { field: string; test: Formula } | undefined,
): T[][] {
  const groups = groupBy(things, (thing) => {
    const { field = '', test = true } = sharing(thing) ?? {};
    return DOTTED.test(field) && textOf(test).length > WORTHWHILE ? textOf(test) : thing;
  });
  return [...groups.values()];
}

/** Turns one test on several lists, such as a Pod's three lists of containers, into one loop over those lists. */
export function compact(formula: Formula): Formula {
  if (typeof formula === 'boolean' || formula.op === 'atom') return formula;
  if ('range' in formula) return loop(formula.op, formula.range, compact(formula.body));
  const parts = formula.parts.map(compact);
  if (formula.op === '||') return or(...parts);
  return and(
    ...alike(parts, walkOf).flatMap((group) => {
      if (group.length === 1) return group;
      const walks = group.flatMap((part) => walkOf(part) ?? []);
      const costliest = walks.reduce((a, b) => (costOf(b.test) > costOf(a.test) ? b : a));
      const fields = walks.map(({ field }) => field);
      return loop('all', thoseOf(fields, 'l'), costliest.test);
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
