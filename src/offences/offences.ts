import { equals } from '../cel/compare.js';
import type { Frame } from '../cel/compiler/node.js';
import { work } from '../cel/cost.js';
import { CelError, type Activation, type Program } from '../cel/index.js';
import { DYN } from '../cel/typing/type.js';
import { groupBy } from '../runtime/group-by.js';
import { canonicalDigest, isObject } from '../runtime/json.js';
import type { Schema } from '../schema/schema.js';
import { Explainer } from './explainer.js';
import { subjectOf, withoutGuards, type Fault } from './faults.js';
import { collectionOf } from './loops.js';
import { ancestorsOf, Place, type Fact, type Key } from './place.js';
import { Tracer } from './tracer.js';

/** One thing that a failed validation holds against an object. */
export interface Offence {
  /** A digest of its subject and its evidence. It is equal for the same offence in another version of the object. */
  readonly key: string;
  /** The same, less generated suffixes, hashes and ordinals. It is equal in the Pod that replaces this one. */
  readonly likeness: string;
  /** The missing fields, and the lists that lack an item, of which any might fix it. */
  readonly lacking: readonly (readonly Key[])[];
  /** It is only part of another offence's evidence. */
  readonly incidental: boolean;
  /** Where it is. Empty for the object as a whole. */
  readonly field: readonly Key[];
  /** Whether a message names its field. It does not if another offence says as much. */
  readonly named: boolean;
}

export interface Setting {
  /** Its `object` is the one at fault. All that is done counts against its work limit. */
  activation: Activation;
  schema: Schema | undefined;
  /** Whether the params are a Secret. */
  secretParams: boolean;
  /** For a message alone. It leaves out incidental offences, and leaves `key`, `likeness` and `lacking` empty. */
  fieldsOnly?: boolean;
}

/** Why the program is not true, or with `unwanted`, why its list holds that. Undefined if that takes too much work. */
export function offencesOf(program: Program, setting: Setting, unwanted?: string): Offence[] | undefined {
  return metered(setting, (frame, root) => {
    const tracer = new Tracer(frame, root, setting.secretParams);
    const explainer = new Explainer(tracer);
    const term = { expr: program.syntax, scope: { program, bindings: [] } };
    const list = unwanted === undefined ? undefined : collectionOf(tracer, term);
    const faults = list
      ? explainer.ofMembers(list, ({ value }) => equals(unwanted, value))
      : explainer.faults([term, true]);
    return faults.length > 0 ? describe(faults, root, setting) : undefined;
  });
}

/** For each denial by a rule in code, the offences in the fields that it names. A field's whole value is the evidence. */
export function offencesAt(denials: readonly Key[][][], setting: Setting): (Offence[] | undefined)[] {
  const offenceAt = (field: Key[], root: Place): Offence => {
    const place = field.reduce((parent, key) => parent.child(key), root);
    const keyOf = (mask: boolean): string => canonicalDigest([place.id(mask), place.digest(mask)]);
    const lacking = place.value === undefined ? [field] : [];
    return { key: keyOf(false), likeness: keyOf(true), lacking, incidental: false, field, named: true };
  };
  return (
    metered(setting, (_, root) =>
      denials.map((fields) => (fields.length > 0 ? fields.map((it) => offenceAt(it, root)) : undefined)),
    ) ?? []
  );
}

/** Undefined if it takes more than the work limit. */
export function metered<T>(
  { activation, schema }: Setting,
  find: (frame: Frame, root: Place) => T,
): T | undefined {
  const run = (frame: Frame): T => find(frame, new Place(frame.inputs.object, schema));
  try {
    return activation.evaluate({ root: { type: DYN, cost: 0, run } }) as T;
  } catch (error) {
    if (error instanceof CelError) return undefined;
    throw error;
  }
}

/** A missing field, or a list or map that was searched in vain, which is a fact of `identity`. */
const isLack = ({ place, use }: Fact): boolean =>
  place.value === undefined || (use === 'identity' && typeof place.key === 'string');

function describe(given: readonly Fault[], root: Place, { fieldsOnly }: Setting): Offence[] {
  // A missing leaf is missing however many of its parents are.
  const faults = withoutGuards(given, ({ place }) => place.value === undefined);
  const serials = new Map<Place, number>();
  const serialOf = (place: Place): number => serials.get(place) ?? serials.set(place, serials.size).size - 1;
  const found: (Omit<Offence, 'field' | 'named'> & { field: Place })[] = [];
  for (const group of groupBy(faults, ({ subjects }) => subjects.map(serialOf).join()).values()) {
    const added = new Set<string>();
    const add = (fault: Fault, facts: readonly Fact[], incidental: boolean, test = ''): void => {
      if (fieldsOnly && incidental) return;
      const evidence = evidenceOf(facts);
      // Equal items have one id, and yet each counts. So it is by their places that faults are told apart.
      const places = new Set(facts.map(({ place }) => serialOf(place)));
      const uses = [...evidence].map(([place, use]) => `${serialOf(place)}${use}`);
      const identity = `${test} ${[...places].sort()} ${uses.sort()}`;
      if (added.has(identity)) return;
      added.add(identity);
      const keyOf = (mask: boolean): string => (fieldsOnly ? '' : keyFor(fault, test, evidence, mask));
      const lacks = fieldsOnly ? [] : [...fault.facts, ...fault.alternatives].filter(isLack);
      found.push({
        key: keyOf(false),
        likeness: keyOf(true),
        lacking: lacks.map(({ place }) => place.path),
        field: fieldOf(fault, root),
        incidental,
      });
    };
    const real = group.filter(({ incidental }) => !incidental);
    for (const fault of [...real, ...group.filter(({ incidental }) => incidental)])
      if (fault.facts.length > 0) add(fault, fault.facts, fault.incidental);
      else if (fault.test && !fault.incidental && fault.alternatives.length === 0)
        add(fault, [], false, fault.test);
    // That the subject is at fault at all is an offence too, even where no value of its own shows it.
    const hasFacts = real.some(({ facts }) => facts.length > 0);
    if (real[0]) add(real[0], [], hasFacts);
  }
  const told = ancestorsOf(found.flatMap(({ field, incidental }) => (incidental ? [] : field)));
  return found.map(({ key, likeness, lacking, incidental, field }) => {
    const named = !incidental && !told.has(field);
    if (named) told.add(field);
    return { key, likeness, lacking, incidental, field: field.path, named };
  });
}

/** How much of each place counts. */
type Evidence = Map<Place, 'identity' | 'order' | 'value'>;

function evidenceOf(facts: readonly Fact[]): Evidence {
  const evidence: Evidence = new Map(facts.map(({ place }) => [place, 'identity']));
  for (const { place, use } of facts) if (use === 'order') evidence.set(place, use);
  for (const { place, use } of facts)
    if (use !== 'identity' && use !== 'order')
      for (const it of [place, ...place.rivals]) evidence.set(it, 'value');
  return evidence;
}

function keyFor({ subjects }: Fault, test: string, evidence: Evidence, mask: boolean): string {
  const orderOf = (list: Place): string =>
    canonicalDigest(
      (list.value as unknown[]).map((_, index) => list.child(index).id(mask)),
      { spend: work },
    );
  const parts = [...evidence].map(
    ([place, use]) =>
      `${place.id(mask)}=${use === 'value' ? place.digest(mask) : use === 'order' ? orderOf(place) : ''}`,
  );
  return canonicalDigest([subjects.map((it) => it.id(mask)), test, parts.sort()], { spend: work });
}

/** A loop with nothing to go through is traced with 0 for its key, which is no field of a map. */
const isIndexOfMap = ({ key, parent }: Place): boolean =>
  typeof key === 'number' && (isObject(parent?.value) || parent?.schema?.type === 'object');

/** The innermost place that holds all that is wrong, preferring the subject's own fields, and those that are not its name. */
function fieldOf(fault: Fault, root: Place): Place {
  const subject = subjectOf(fault);
  const facts =
    fault.incidental && fault.facts.length > 0 ? fault.facts : [...fault.facts, ...fault.alternatives];
  const own = facts.filter(({ place }) => !subject || place.isWithin(subject));
  const telling = own.filter(({ place }) => !place.isName);
  const chosen = telling.length > 0 ? telling : own;
  // Where a search found nothing, the field is the list, and not an item that happens to be in it.
  const holders = ancestorsOf(chosen.map(({ place }) => place));
  const leaves = chosen.filter(({ place, use }) => use === 'identity' || !holders.has(place));
  let common = leaves[0]?.place.lineage ?? [subject ?? root];
  for (const { place } of leaves) common = common.filter((it) => place.isWithin(it));
  return common[common.findLastIndex(isIndexOfMap) + 1] ?? root;
}
