import { work } from '../../cel/cost.js';
import { redactField } from '../../kube/redact.js';
import type { Place } from '../../offences/place.js';
import { pathText } from '../../runtime/field-errors.js';
import { groupBy } from '../../runtime/group-by.js';
import type { KubeObject } from '../../runtime/object.js';
import { distinct } from '../edit.js';
import { isStatement, stuck, WHICH_TEXT, type Proposal, type Repair } from './repair.js';

/** The repairs that one operand of `&&` or `||` needs. */
type Branch = readonly Repair[];

const isIn = (inner: Place | undefined, outer: Place | undefined): boolean =>
  outer !== undefined && inner?.isWithin(outer) === true;

/** Every test must pass. In `has(a.b) && a.b.c`, setting `c` makes `b` too. */
export function allOf(branches: readonly Branch[]): Repair[] {
  const repairs = branches.flat();
  work(repairs.length ** 2);
  const isImplied = ({ at, asks }: Repair, index: number): boolean =>
    asks === 'presence' &&
    repairs.some((it, other) => isIn(it.at, at) && (it.at !== at || it.asks !== asks || other < index));
  return repairs.filter((it, index) => !isImplied(it, index));
}

const onlyRemoves = (branch: Branch): boolean =>
  branch.every(({ asks }) => asks === 'absence' || asks === 'another item');

/** It only tests which object this is, as by a name or a label. Editing that would evade the rule, and fix nothing. */
const identifies = (branch: Branch): boolean =>
  branch.every(
    ({ at, asks }) =>
      asks !== 'another item' &&
      (at?.lineage.some(({ key }) => key === 'metadata') ||
        /name$|^(?:image|kind|namespace)$/i.test(String(at?.key))),
  );

const isAboutItems = (branch: Branch): boolean =>
  branch.some(({ at }) => at?.lineage.some(({ key }) => typeof key === 'number'));

/** One field, or the same field of a Pod and of a container. */
const isSameSetting = (a: Branch, b: Branch): boolean =>
  a.some(({ at: one }) =>
    b.some(
      ({ at: other }) =>
        isIn(one, other) || isIn(other, one) || (typeof one?.key === 'string' && one.key === other?.key),
    ),
  );

/** Whether `guard` only says when `other` applies, as `!has(a.b)` does in `!has(a.b) || a.b.c < 5`. */
const guards = (guard: Branch, other: Branch): boolean =>
  onlyRemoves(guard) &&
  guard.every(({ at }) => other.some((it) => isIn(it.at, at) && (it.at !== at || !onlyRemoves(other))));

/** Of the branches that do more than identify the object, the last, unless only an earlier one is about a list's items. */
function requirementAmong(branches: readonly Branch[]): Branch | undefined {
  const candidates = branches.filter((it) => !identifies(it));
  const last = candidates.at(-1);
  if (!last || isAboutItems(last)) return last;
  return candidates.findLast((it) => isAboutItems(it) && !onlyRemoves(it)) ?? last;
}

/**
 * One test must pass. Mostly one is the requirement, and the others say when it applies or who is exempt. Only the
 * requirement is mended, even where that cannot be done and an exemption could be claimed.
 */
export function anyOf(given: readonly Branch[]): Repair[] {
  work(given.flat().length ** 2);
  const possible = given.filter((branch) => branch.length > 0 && branch.every(({ at }) => at));
  const branches = possible.filter((it) => !possible.some((other) => other !== it && guards(it, other)));
  const last = branches.at(-1);
  if (!last) return [stuck(undefined)];

  const required = requirementAmong(branches) ?? last;
  const others = branches.filter((it) => !isSameSetting(it, required));
  // `!has(tls) || annotation == …` may ask for the annotation, and `has(label) || annotation == …` may not.
  let rival: Branch | undefined;
  if (identifies(required)) rival = others.find((it) => !onlyRemoves(it));
  else if (others.includes(last) && onlyRemoves(required) && !isAboutItems(required)) rival = last;
  if (rival && required.some(({ options }) => options.length > 0)) {
    const [own] = required;
    const fields = [own, rival[0]].map((it) => shown(it?.at));
    return [stuck(own?.at, `the rule leaves a choice between ${fields.join(' and ')}`)];
  }

  // No item may have this name and that value, so the item goes.
  const named = onlyRemoves(required)
    ? possible.filter((it) => it.every(({ asks }) => asks === 'another item') && guards(it, required))
    : [];
  const chosen = [...named, ...branches.filter((it) => !others.includes(it))];
  const ambiguous = ambiguousText(chosen);
  if (ambiguous) return [stuck(ambiguous, WHICH_TEXT)];
  const options = chosen.flatMap(optionsOf).sort((a, b) => a.length - b.length);
  if (chosen.length === 1 || options.length === 0) return [...required];
  const asks = chosen.every(onlyRemoves) ? 'absence' : undefined;
  return [{ at: required[0]?.at, options, asks }];
}

/** A label or an annotation to which one branch gives a text, while another would take a different one. */
function ambiguousText(branches: readonly Branch[]): Place | undefined {
  const about = branches.flat().filter(({ at, asks }) => isStatement(at) && !asks);
  for (const [place, repairs] of groupBy(about, ({ at }) => at)) {
    // With no option, it wants a text that it does not give. An empty one is as good as none.
    const texts = repairs.flatMap(({ options }) =>
      options.length === 0 ? [undefined] : options.flat().flatMap((it) => ('value' in it && it.value) || []),
    );
    if (new Set(texts).size > 1 || repairs.some(({ why }) => why === WHICH_TEXT)) return place;
  }
  return undefined;
}

function shown(place: Place | undefined): string {
  const object = place?.lineage.at(-1)?.value as Partial<KubeObject> | undefined;
  return pathText(redactField(object ?? {}, place?.path ?? []));
}

const MAX_COMBINATIONS = 16;

function optionsOf(branch: Branch): Proposal[][] {
  return branch.reduce<Proposal[][]>(
    (found, { options }) =>
      found
        .flatMap((edits) => options.map((more) => distinct([...edits, ...more])))
        .slice(0, MAX_COMBINATIONS),
    [[]],
  );
}
