import { loopVariables } from '../cel/compiler/comprehensions.js';
import { work } from '../cel/cost.js';
import { CelError, type Expr, type ExprOf } from '../cel/index.js';
import { isMap, keysOf, lookUp, type AnyMap } from '../cel/values.js';
import type { Fact, Key, Place } from './place.js';
import { at, kept, NOWHERE, type Collection, type Member, type Origin, type Term } from './terms.js';
import type { Tracer } from './tracer.js';

const MEMBER_WORK = 100;
const NOBODY: Member = { subject: undefined, value: null, origin: () => NOWHERE, filters: [], facts: [] };

/** In `has(a) ? a + b : b`, the test only guards the read of `a`, so `a` is no evidence against the items of `b`. */
function withoutListGuards(facts: readonly Fact[], sources: readonly Place[]): Fact[] {
  const isUnread = ({ place, use }: Fact): boolean =>
    use === 'value' && place.value === undefined && place.schema?.type === 'array';
  const guarded = new Set([...sources, ...facts.filter(isUnread).map(({ place }) => place)]);
  return facts.filter((it) => !isUnread(it) && !(it.use === 'presence' && guarded.has(it.place)));
}

/** Undefined unless the value is a list or a map. */
export function collectionOf(tracer: Tracer, term: Term): Collection | undefined {
  const range = tracer.evaluate(term);
  if (range instanceof CelError || (!Array.isArray(range) && !isMap(range))) return undefined;
  return membersOf(tracer, range, tracer.origin(term));
}

/** For a use that neither the order of the items nor their repeats can affect. Each repeat stays an offender. */
export function setOf(tracer: Tracer, term: Term): Collection | undefined {
  const variable = tracer.variable(term);
  const { expr } = variable ?? term;
  const keepsItems = expr.op === 'call' && /^(?:distinct|reverse|sort|sortBy)$/.test(expr.name);
  return keepsItems && expr.target && Array.isArray(tracer.evaluate(term))
    ? setOf(tracer, at(variable ?? term, expr.target))
    : collectionOf(tracer, term);
}

/** `list.flatten()`. An inner item is there for the reasons that its list is. */
export function flattened(tracer: Tracer, { members, sources, basis }: Collection): Origin {
  const parts = members.map((outer): Collection => {
    if (outer.droppedBy || !Array.isArray(outer.value)) return { members: [outer], sources: [], basis: [] };
    const inner = membersOf(tracer, outer.value, outer.origin());
    const owner: Fact[] = outer.subject ? [{ place: outer.subject, use: 'identity' }] : [];
    work(inner.members.length * (outer.filters.length + outer.facts.length));
    const within = (it: Member): Member => ({
      ...it,
      subject: it.subject ?? outer.subject,
      filters: [...outer.filters, ...it.filters],
      facts: [...owner, ...outer.facts, ...it.facts],
    });
    return { ...inner, members: inner.members.map(within) };
  });
  return {
    members: parts.flatMap((it) => it.members),
    sources: [...sources, ...parts.flatMap((it) => it.sources)],
    basis: [...basis, ...parts.flatMap((it) => it.basis)],
    facts: [],
  };
}

function membersOf(tracer: Tracer, range: unknown[] | AnyMap, origin: Origin): Collection {
  const isList = Array.isArray(range);
  const sources = (origin.sources ?? []).concat(origin.absent ?? [], origin.place ?? []);
  const chosen = withoutListGuards(origin.facts, sources);
  const choices = origin.facts.filter(({ use }) => use !== 'presence');
  work((1 + (origin.members ?? (isList ? range : [])).length) * (MEMBER_WORK + chosen.length));
  if (origin.members)
    return {
      sources,
      basis: [...(origin.basis ?? []), ...choices],
      members: origin.members.map((it) =>
        chosen.length > 0 ? { ...it, facts: [...it.facts, ...chosen] } : it,
      ),
    };
  const place = origin.place?.value === range ? origin.place : undefined;
  const facts = place ? chosen : tracer.facts(origin);
  const members = (isList ? [...range.keys()] : keysOf(range)).map((key) => {
    const subject = place?.child(key as Key);
    const value = isList ? (range[key as number] as unknown) : lookUp(range, key);
    if (!isList) work(MEMBER_WORK);
    return {
      subject,
      key: isList ? undefined : key,
      value,
      origin: () => ({ place: subject, facts: subject ? [] : facts }),
      filters: [],
      facts,
    };
  });
  return { members, sources, basis: place ? choices : facts };
}

/** What a comprehension reads besides its members, as `list.exists(x, x == a.b)` reads `a.b`. */
export function basisOf(tracer: Tracer, term: Term, { sources, basis }: Omit<Collection, 'members'>): Fact[] {
  const expr = term.expr as ExprOf<'call'>;
  const read = expr.args
    .slice(loopVariables(expr))
    .flatMap((argument) => tracer.factsOfTerm(roundOf(term, NOBODY, 0, argument)));
  work(basis.length + read.length * sources.length);
  return [...basis, ...read.filter(({ place }) => !sources.includes(place))];
}

/** A comprehension's argument in the round for one member. */
export function roundOf({ expr, scope }: Term, member: Member, index: number, argument: Expr): Term {
  const call = expr as ExprOf<'call'>;
  const { subject, key, value, origin } = member;
  const item = { value, origin };
  const name = {
    value: key ?? index,
    origin: (): Origin =>
      key === undefined ? NOWHERE : subject ? { facts: [{ place: subject, use: 'key' }] } : origin(),
  };
  const values = loopVariables(call) === 2 ? [name, item] : [key === undefined ? item : name];
  const bindings = values.map((it, position) => ({
    ...it,
    local: scope.program.localOf(call.args[position] as Expr),
  }));
  return { expr: argument, scope: { ...scope, bindings: [...scope.bindings, ...bindings] } };
}

export function originOfLoop(tracer: Tracer, term: Term, expr: ExprOf<'call'>, range: Term): Origin {
  const collection = collectionOf(tracer, range);
  if (!collection) {
    // Where the object lacks the list, that is all that is wrong.
    const origin = tracer.origin(range);
    const basis = tracer.facts(origin);
    return { facts: origin.place ? basis : basisOf(tracer, term, { sources: [], basis }) };
  }
  const { members, sources } = collection;
  const rest = expr.args.slice(loopVariables(expr));
  const makesList = /^(?:filter|map|transformList)$/.test(expr.name) && Array.isArray(tracer.evaluate(term));
  const filter = expr.name === 'filter' || rest.length > 1 ? rest[0] : undefined;
  const body = expr.name === 'filter' ? expr.args[0] : rest.at(-1);
  let index = 0;
  if (makesList && body) {
    const transformed = members.map((member): Member => {
      if (member.droppedBy) return member;
      const position = index++;
      const test = filter && roundOf(term, member, position, filter);
      if (test && tracer.evaluate(test) !== true) return { ...member, droppedBy: test };
      const round = roundOf(term, member, position, body);
      const filters = test ? [...member.filters, test] : member.filters;
      if (expr.name !== 'filter') return tracer.memberOf(round, { ...member, filters });
      return {
        ...member,
        filters,
        key: undefined,
        value: member.key ?? member.value,
        origin: () => tracer.origin(round),
      };
    });
    return { members: transformed, sources, basis: basisOf(tracer, term, collection), facts: [] };
  }
  if (kept(members).length === 0) return { facts: basisOf(tracer, term, collection) };
  const facts = kept(members).flatMap((member, position) => [
    // What sortBy gives holds the items themselves, and not only what its argument reads of them.
    ...tracer.factsOfMember(member, expr.name === 'sortBy'),
    ...rest.flatMap((argument) => tracer.factsOfTerm(roundOf(term, member, position, argument))),
  ]);
  return { facts };
}
