import type { Phase } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { groupBy } from '../runtime/group-by.js';
import { labelOf } from './cases.js';
import { screenOf, type Coverage, type Reason } from './screen.js';

/** Why the API server does not have a condition, if it does not. */
export type Missing = (condition: string) => string | undefined;

const OPERATIONS = { CREATE: 'creating', UPDATE: 'updating', DELETE: 'deleting', CONNECT: 'connecting to' };

/** Says which resources are screened, and what keeps the others from it: one line for each outcome. */
export function describeScreen(
  snapshot: Snapshot,
  phase: Phase,
  missing: Missing = () => undefined,
): string[] {
  const coverage = screenOf(snapshot, phase).flatMap((versionPath) => versionPath.coverage);
  const outcomes = groupBy(coverage, (each) => JSON.stringify(outcomeOf(each, missing)));
  const rules = phase === 'validate' ? 'validation' : 'mutation';
  return [...outcomes].map(([outcome, cases]) => {
    const [state, why] = JSON.parse(outcome) as [string, string];
    const labels = new Set(cases.map(({ target }) => labelOf(target)));
    const resources = [...labels].map((label) => {
      const of = (all: Coverage[]): Set<string> =>
        new Set(all.flatMap(({ target }) => (labelOf(target) === label ? OPERATIONS[target.operation] : [])));
      return of(cases).size < of(coverage).size ? `${[...of(cases)].join(' and ')} ${label}` : label;
    });
    const list =
      resources.length > 12 ? [...resources.slice(0, 12), `${resources.length - 12} more`] : resources;
    return `${rules} is ${state} for ${list.join(', ')}${why}`;
  });
}

function outcomeOf({ condition, limits, reasons }: Coverage, missing: Missing): [state: string, why: string] {
  const absence = condition && missing(condition);
  if (absence) return ['not screened', `: ${absence}`];
  const texts = [...groupBy(reasons, ({ why }) => why).values()].map(textOf);
  const why = texts.slice(0, 3).join('; ') + (texts.length > 3 ? `; and ${texts.length - 3} more` : '');
  if (!condition || !limits) return ['not screened', `: ${why || 'no write passes all the rules'}`];
  if (why) return ['partly screened', `: ${why}`];
  const { containers, items, length } = limits;
  return [
    'screened',
    `, up to ${containers} containers, ${items} items in a list and ${length} characters in a field`,
  ];
}

/** One sentence for reasons that differ only in their rule. */
function textOf(reasons: readonly Reason[]): string {
  const [first, ...others] = new Set(reasons.flatMap(({ rule }) => rule ?? []));
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return `${first ? `"${first}"${more}` : 'the rules together'} ${reasons[0]?.why}`;
}
