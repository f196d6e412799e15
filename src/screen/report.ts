import type { Phase } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import { groupBy } from '../runtime/group-by.js';
import { fieldOf, type ResourceSchema, type Schema, type Schemas } from '../schema/schema.js';
import { labelOf } from './cases.js';
import { PASSES_NONE, type Reason } from './demand.js';
import { ITEMS, VALUES, type Path } from './place.js';
import { screenOf, type Coverage } from './screen.js';

/** Why the API server does not have a condition, if it does not. */
export type Missing = (condition: string) => string | undefined;

/** The resources of an API group, as far as their schemas are at hand. */
export type Resources = (group: string) => readonly ResourceSchema[];

const PHASES = ['mutate', 'validate'] as const;

/** Fetches the schemas that the reports have a use for. */
export async function resourcesFor(snapshot: Snapshot, schemas: Schemas): Promise<Resources> {
  const known = new Map<string, ResourceSchema[]>();
  for (const { coverage } of PHASES.flatMap((phase) => screenOf(snapshot, phase)))
    for (const { target, compared } of coverage)
      if (compared?.length && !known.has(target.group))
        known.set(target.group, await schemas.inGroup(target.group));
  return (group) => known.get(group) ?? [];
}

function isNestedIn(root: Schema, [input, ...steps]: Path): boolean {
  const inner = (schema: Schema | undefined, step: Path[number]): Schema | undefined =>
    step === ITEMS ? schema?.items : step === VALUES ? schema?.values : schema && fieldOf(schema, step);
  return input !== 'request' && /^(?:object|array)$/.test(steps.reduce(inner, root)?.type ?? '');
}

/** Each case, with a further reason for each list or map that a rule compares. */
function coverageOf(snapshot: Snapshot, phase: Phase, resources: Resources): Coverage[] {
  return screenOf(snapshot, phase)
    .flatMap(({ coverage }) => coverage)
    .map((each) => {
      const { target, compared = [] } = each;
      if (compared.length === 0) return each;
      const name = [target.resource, target.subresource].filter(Boolean).join('/');
      const versions = resources(target.group).filter(({ resource }) => resource === name);
      const nested = compared
        .filter(({ path, isNested }) => isNested || versions.some(({ schema }) => isNestedIn(schema, path)))
        .map(({ rule, path }) => ({ rule, why: `compares ${nameOf(path)}, which is a list or a map` }));
      return { ...each, reasons: [...each.reasons, ...nested] };
    });
}

const nameOf = (path: Path): string =>
  path
    .map((step) => (typeof step === 'string' ? `.${step}` : '[*]'))
    .join('')
    .replace(/^\.(?:(?:object|oldObject)\.)?/, '');

const OPERATIONS = { CREATE: 'creating', UPDATE: 'updating', DELETE: 'deleting', CONNECT: 'connecting to' };

/** Says which resources are screened, and what keeps the others from it: one line for each outcome. */
export function describeScreen(
  snapshot: Snapshot,
  phase: Phase,
  missing: Missing = () => undefined,
  schemas: Resources = () => [],
): string[] {
  const coverage = coverageOf(snapshot, phase, schemas);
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
    return `${rules} is ${state} for ${abridged(resources)}${why}`;
  });
}

/** A rule that sends writes which would pass it, or with `rule` null, something that the rules do together. */
export interface Unscreened {
  rule: string | null;
  why: string;
  resources: string[];
}

/** Each rule and cause once, whether or not the screen is switched on. */
export function unscreenedIn(snapshot: Snapshot, schemas: Resources = () => []): Unscreened[] {
  const all = PHASES.flatMap((phase) => coverageOf(snapshot, phase, schemas))
    .filter(({ target }) => !target.held)
    .flatMap(({ target, reasons }) => reasons.map(({ rule = null, why }) => ({ rule, why, target })))
    .filter(({ why }) => why !== PASSES_NONE);
  return [...groupBy(all, ({ rule, why }) => `${rule} ${why}`).values()].map((same) => ({
    rule: same[0].rule,
    why: same[0].why,
    resources: [...new Set(same.map(({ target }) => labelOf(target)))],
  }));
}

/** One line for each cause, since a library has many rules with the same. */
export const describeUnscreened = (all: readonly Unscreened[]): string[] =>
  [...groupBy(all, ({ rule, why }) => `${rule === null} ${why}`).values()].map((same) => {
    const resources = abridged([...new Set(same.flatMap((it) => it.resources))]);
    const reasons = same.map(({ rule, why }) => ({ ...(rule && { rule }), why }));
    return `the screen cannot pass every compliant write of ${resources}: ${textOf(reasons)}`;
  });

const abridged = (names: readonly string[]): string =>
  (names.length > 12 ? [...names.slice(0, 12), `${names.length - 12} more`] : names).join(', ');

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
