import type { Source } from '../manifests/source.js';
import { isObject } from '../runtime/json.js';
import type { Schema } from '../schema/schema.js';
import { unique } from './draft.js';
import { fieldAt, schemaOf, type Typed } from './fields.js';
import { all, and, compare, either, exists, has, isType, not, or, type Formula } from './formula.js';
import { IN_CEL, itemsOf, refuse } from './refusal.js';
import { passesIfMissing, valueTest, type Scalar } from './values.js';
import { hasWildcard, matchesAny } from './wildcards.js';

/** A pattern passes, fails, or is skipped because an anchor's condition does not hold. */
interface Outcome {
  passes: Formula;
  /** It passes or is skipped. Undefined if it is never skipped. */
  admits?: Formula | undefined;
  /** It is skipped by a global anchor, with no list or condition between. That hides the anchors beside it too. */
  stops?: Formula | undefined;
}

interface Scope {
  /** The keys that lead here, with no anchors. */
  path: readonly string[];
  /** The variables of the loops around. */
  items: readonly string[];
  notes: Set<string>;
}

interface Entry {
  /** What stands before the bracket: `''` for a condition. Undefined for a plain key. */
  anchor: string | undefined;
  key: string;
  at: Source;
}

const admitted = ({ passes, admits = passes }: Outcome): Formula => admits;
const maySkip = ({ admits }: Outcome): boolean => admits !== undefined;
const guarded = (test: Formula, { passes, admits, stops = false }: Outcome, otherwise: boolean): Outcome => ({
  passes: either(test, passes, otherwise),
  admits: admits === undefined ? undefined : either(test, admits, otherwise),
  stops: and(test, stops),
});

/** Whether Kyverno admits the object by `pattern`, or by `anyPattern`, where one must pass unless all are skipped. */
export function patternTest(patterns: readonly Source[], object: Typed, notes: Set<string>): Formula {
  const outcomes = patterns.map((at) => {
    if (!isObject(at.value)) throw at.error([], 'a pattern must be a mapping');
    return element(at, object, { path: [], items: [], notes });
  });
  const [only] = outcomes;
  if (only && outcomes.length === 1) return admitted(only);
  return or(
    ...outcomes.map(({ passes }) => passes),
    outcomes.every(maySkip) && and(...outcomes.map(admitted)),
  );
}

/** The first that does not pass decides. */
function inTurn(outcomes: readonly Outcome[]): Outcome {
  return outcomes.reduceRight<Outcome>(
    (rest, first) => ({
      passes: and(first.passes, rest.passes),
      stops: or(first.stops ?? false, and(first.passes, rest.stops ?? false)),
      admits: maySkip(first)
        ? and(admitted(first), or(not(first.passes), admitted(rest)))
        : rest.admits === undefined
          ? undefined
          : and(first.passes, rest.admits),
    }),
    { passes: true },
  );
}

/** Anchors that stand side by side are skipped only if all are, and no condition beside them has passed. */
function together(outcomes: readonly Outcome[], onePassed: boolean): Outcome {
  let [admits, stops]: [Formula, Formula] = [true, false];
  for (const it of outcomes.toReversed()) {
    admits = and(admitted(it), or(it.stops ?? false, admits));
    stops = or(it.stops ?? false, and(admitted(it), stops));
  }
  const [only] = outcomes;
  if (only && outcomes.length === 1 && !onePassed) return only;
  const isSure = onePassed || !only || !outcomes.every(maySkip);
  if (isSure && stops === false) return { passes: admits };
  return {
    admits,
    stops,
    passes: and(admits, not(stops), isSure || or(...outcomes.map(({ passes }) => passes))),
  };
}

/** For a value that is there. */
function element(at: Source, value: Typed, scope: Scope): Outcome {
  const { value: pattern } = at;
  const schema = schemaOf(value);
  if (!isObject(pattern) && !Array.isArray(pattern))
    return { passes: valueTest(value.text, schema, scalarAt(at)) };

  const [wanted, name] = isObject(pattern) ? ['object', 'map'] : ['array', 'list'];
  if (schema.type && schema.type !== wanted) return { passes: false };
  // A value that has a field is a mapping.
  const isImplied =
    isObject(pattern) &&
    entriesOf(at).some((it) => it.anchor === undefined && !hasWildcard(it.key) && !passesAbsent(it.at));
  const outcome = isObject(pattern) ? mapping(at, value, scope) : list(at, value, scope);
  const fits = schema.type !== undefined || (isImplied && !maySkip(outcome)) || isType(value.text, name);
  return guarded(fits, outcome, false);
}

function scalarAt(at: Source): Scalar {
  checkText(at, at.value);
  return at.value as Scalar;
}

function checkText(at: Source, text: unknown): void {
  if (typeof text !== 'string') return;
  if (/\{\{.*\}\}/s.test(text)) refuse(at, 'a JMESPath variable in a pattern', IN_CEL);
  if (/\$\(.*\)/.test(text)) refuse(at, 'a reference to another part of the pattern', IN_CEL);
}

const passesAbsent = (at: Source): boolean =>
  (typeof at.value !== 'object' || at.value === null) && passesIfMissing(scalarAt(at));

function entriesOf(at: Source): Entry[] {
  return Object.keys(at.value as object)
    .sort()
    .map((written) => {
      const [, anchor, key = written] = /^([+<=X^]?)\((.+)\)$/.exec(written.trim()) ?? [];
      checkText(at, written);
      if (anchor === '+') refuse(at, 'the anchor +(), which is for mutations', 'take it out', [written]);
      return { anchor, key, at: at.child([written]) };
    });
}

function hasAnchors(at: Source): boolean {
  if (!isObject(at.value)) return itemsOf(at).some(hasAnchors);
  return entriesOf(at).some((it) => it.anchor !== undefined || hasAnchors(it.at));
}

/** Kyverno's order matters, since a skip hides the failures after it. */
function mapping(at: Source, value: Typed, scope: Scope): Outcome {
  const entries = entriesOf(at);
  const outcomes = (test: (it: Entry) => boolean): Outcome[] =>
    entries.filter(test).map((it) => entry(it, value, scope));
  const isPlain = ({ anchor }: Entry): boolean => anchor === undefined || anchor === '<';
  const isEarly = (it: Entry): boolean => it.anchor === '<' || hasAnchors(it.at);
  const conditions = outcomes(({ anchor }) => anchor === '');
  const anchors = outcomes((it) => it.anchor !== '' && !isPlain(it));
  const early = outcomes((it) => isPlain(it) && isEarly(it));

  return inTurn([
    ...conditions,
    together(anchors, conditions.length > 0),
    ...early.reverse(),
    ...outcomes((it) => isPlain(it) && !isEarly(it)),
  ]);
}

/** Every object has metadata, and every Pod and workload a spec. */
const isRequired = (key: string, schema: Schema | undefined): boolean =>
  key === 'metadata'
    ? schema?.type !== undefined
    : key === 'spec' &&
      Boolean(
        schema?.fields?.ephemeralContainers ??
        schema?.fields?.template?.fields?.spec?.fields?.ephemeralContainers,
      );

function entry(given: Entry, parent: Typed, outer: Scope): Outcome {
  const { anchor, key, at } = given;
  if (hasWildcard(key) && /(?:^|\.)metadata\.(?:labels|annotations)$/.test(outer.path.join('.')))
    return wildEntry(given, parent, outer);
  const scope = { ...outer, path: [...outer.path, key] };
  const value = fieldAt(parent, key);
  const isThere =
    (outer.path.length === 0 && value.schemas.every((it) => isRequired(key, it))) ||
    has({ base: parent.text, steps: [key] });
  if (anchor === 'X') return { passes: not(isThere) };
  if (anchor === '^') return { passes: or(not(isThere), existence(at, value, scope)) };
  if (anchor === undefined && at.value === '*')
    return { passes: and(isThere, schemaOf(value).type !== undefined || compare(value.text, '!=', 'null')) };

  const inner = element(at, value, scope);
  if (anchor === '') return { passes: and(isThere, inner.passes), admits: true };
  if (anchor === '<')
    return { passes: or(not(isThere), inner.passes), admits: true, stops: and(isThere, not(inner.passes)) };
  return guarded(isThere, inner, anchor === '=' || passesAbsent(at));
}

/** A key of labels or annotations, with wildcards. */
function wildEntry({ anchor, key, at }: Entry, { text }: Typed, { notes }: Scope): Outcome {
  const fits = matchesAny('key', [key]);
  const isThere = exists(text, 'key', fits);
  if (anchor === 'X' || anchor === '^') return { passes: not(isThere) };
  if (typeof at.value !== 'string')
    refuse(at, 'a label or an annotation that is not text', 'put quotes around it');
  const test = valueTest(`${text}[key]`, { type: 'string' }, scalarAt(at));
  if (test !== true)
    notes.add(`every key like ${JSON.stringify(key)} is checked, where Kyverno picks one of them at random`);
  const every = all(text, 'key', or(not(fits), test));
  const isNeeded = anchor === '' || (anchor === undefined && !passesAbsent(at));
  return {
    passes: and(!isNeeded || isThere, every),
    admits: anchor === '' || anchor === '<' || undefined,
    stops: anchor === '<' && not(every),
  };
}

function loop({ schemas }: Typed, scope: Scope): { item: Typed; scope: Scope } {
  const key = scope.path.at(-1) ?? '';
  const letter = /containers$/i.test(key) ? 'c' : (/[a-z]/.exec(key.toLowerCase())?.[0] ?? 'x');
  // `v` is for the items of a list of plain values.
  const text = unique(key === 'volumes' ? 'volume' : letter === 'v' ? 'item' : letter, scope.items, '');
  return {
    item: { text, schemas: schemas.map((it) => it && (it.items ?? {})) },
    scope: { ...scope, items: [...scope.items, text] },
  };
}

/** Kyverno holds every item against the first pattern, and ignores the others. */
function list(at: Source, value: Typed, outer: Scope): Outcome {
  const [first, second] = itemsOf(at);
  if (!first) return { passes: false };
  if (Array.isArray(first.value)) refuse(first, 'a pattern for a list of lists', IN_CEL);
  if (second) outer.notes.add(`as in Kyverno, only the first pattern under ${outer.path.join('.')} counts`);
  const { item, scope } = loop(value, outer);
  const outcome = element(first, item, scope);
  const admits = all(value.text, item.text, admitted(outcome));
  if (!maySkip(outcome)) return { passes: admits };
  return {
    admits,
    passes: and(
      admits,
      or(compare(`size(${value.text})`, '==', '0'), exists(value.text, item.text, outcome.passes)),
    ),
  };
}

/** Each pattern must pass for some item. */
function existence(at: Source, value: Typed, outer: Scope): Formula {
  const patterns = itemsOf(at);
  if (patterns.length === 0 || !patterns.every((it) => isObject(it.value)))
    throw at.error([], '^() takes a list of mappings');
  const { item, scope } = loop(value, outer);
  const { type } = schemaOf(value);
  if (type && type !== 'array') return false;
  const found = patterns.map((it) => exists(value.text, item.text, element(it, item, scope).passes));
  return and(type !== undefined || isType(value.text, 'list'), ...found);
}
