import { equals } from '../cel/compare.js';
import { loopVariables } from '../cel/compiler/comprehensions.js';
import { work } from '../cel/cost.js';
import { CelError, type Expr, type ExprOf, type Program } from '../cel/index.js';
import { faultOf, ofAlternatives, withoutGuards, type Fault } from './faults.js';
import { emptinessOf, junctionOf, measuredIn, type Goal, type Junction } from './logic.js';
import { basisOf, collectionOf, roundOf, setOf } from './loops.js';
import type { Fact } from './place.js';
import {
  at,
  kept,
  literalOf,
  operandsOf,
  STEP_WORK,
  type Collection,
  type Member,
  type Term,
} from './terms.js';
import type { Tracer } from './tracer.js';

const FACT_WORK = 2;

/** Works out why an expression does not have the wanted result. Where it cannot see into a term, that is one fault. */
export class Explainer {
  private readonly variables = [new Map<Program, Fault[]>(), new Map<Program, Fault[]>()] as const;

  constructor(private readonly tracer: Tracer) {}

  /** None if the goal is met. It never short-circuits, so one fault hides no other. */
  faults(goal: Goal): Fault[] {
    if (this.tracer.evaluate(goal[0]) === goal[1]) return [];
    const faults = this.find(goal);
    // A variable's faults are found once, but each use of it goes through them again.
    for (const { facts, alternatives } of faults)
      work(STEP_WORK + (facts.length + alternatives.length) * FACT_WORK);
    return faults;
  }

  private find([term, wanted]: Goal): Fault[] {
    const variable = this.tracer.variable(term);
    if (variable) {
      const [known, { program }] = [this.variables[wanted ? 1 : 0], variable.scope];
      if (!known.has(program)) known.set(program, this.faults([variable, wanted]));
      return known.get(program) ?? [];
    }
    const { expr } = term;
    const junction = junctionOf(this.tracer, [term, wanted]);
    const faults = junction
      ? this.ofJunction(junction)
      : expr.op === 'call'
        ? this.ofCall(term, expr, wanted)
        : undefined;
    return faults?.length ? faults : this.whole(term);
  }

  /** One fault for each member that must not be in the list. */
  ofMembers(
    { members }: Collection,
    isAtFault: (member: Member) => boolean,
    besides: readonly Fact[] = [],
  ): Fault[] {
    return kept(members)
      .filter(isAtFault)
      .flatMap((member) =>
        this.about(member, [faultOf([...this.tracer.facts(member.origin()), ...besides])]),
      );
  }

  private whole(term: Term): Fault[] {
    const facts = this.tracer.factsOfTerm(term);
    if (facts.length > 0) return withoutGuards([faultOf(facts)]);
    return [{ ...faultOf(facts), test: `${term.expr.offset}/${term.scope.program.source.length}` }];
  }

  private ofJunction({ every, goals }: Junction): Fault[] {
    const branches = goals.map((goal) => this.faults(goal));
    // A branch that is met can only be one that an error has cut off.
    if (!every) return branches.every((faults) => faults.length > 0) ? ofAlternatives(branches) : [];
    // Beside a constant, nothing else can fix it, so the rest is only evidence.
    const hopeless = goals.map(([term, wanted]) => literalOf(term) === !wanted);
    return branches.flatMap((faults, index) =>
      hopeless.includes(true) && !hopeless[index]
        ? faults.map((it) => ({ ...it, incidental: true }))
        : faults,
    );
  }

  private ofCall(term: Term, expr: ExprOf<'call'>, wanted: boolean): Fault[] | undefined {
    const { tracer } = this;
    const [a, b, c] = operandsOf(term, expr);
    if (!a) return undefined;
    if (expr.target && loopVariables(expr)) {
      const asSet = loopVariables(expr) === 1 && /^(?:all|exists)$/.test(expr.name);
      return this.ofLoop(term, expr, (asSet ? setOf : collectionOf)(tracer, a), wanted);
    }
    if (expr.name === 'orValue') return this.ofOptional(a, wanted);
    if (!b || tracer.evaluate(term) instanceof CelError) return undefined;
    if (expr.name === 'in' && !tracer.isMap(b)) return this.ofSearch(a, b, wanted);
    if (a.expr.op === 'name' && a.expr.name === 'sets' && c) {
      if (expr.name === 'contains' && wanted) return this.ofSets(c, b, false);
      return expr.name === 'intersects' && !wanted
        ? [...this.ofSets(b, c, true), ...this.ofSets(c, b, true)]
        : undefined;
    }
    return this.ofSizes(a, expr.name, b, wanted);
  }

  /** `x.optMap(v, body)`, where `x` is there. Its being there is part of what is wrong. */
  private ofOptional(term: Term, wanted: boolean): Fault[] | undefined {
    const { expr } = term;
    if (expr.op !== 'call' || expr.name !== 'optMap' || !expr.target || this.tracer.isNone(term))
      return undefined;
    const body = this.tracer.optionalBody(term, expr);
    const presence = this.tracer.factsOfTerm(at(term, expr.target), 'presence');
    return body && ofAlternatives([this.faults([body, wanted]), [faultOf(presence)]]);
  }

  private ofLoop(
    term: Term,
    expr: ExprOf<'call'>,
    range: Collection | undefined,
    wanted: boolean,
  ): Fault[] | undefined {
    if (!range || !/^(?:all|exists|exists_one|existsOne)$/.test(expr.name)) return undefined;
    const body = expr.args.at(-1) as Expr;
    const rounds = kept(range.members).map((member, index) => ({
      member,
      goal: [roundOf(term, member, index, body), wanted] as const,
    }));
    if (expr.name === (wanted ? 'all' : 'exists'))
      return rounds.flatMap(({ member, goal }) => this.about(member, this.faults(goal)));
    const searched = { ...range, basis: basisOf(this.tracer, term, range) };
    if (expr.name === 'all' || expr.name === 'exists') return this.noneFound(searched, rounds);
    if (!wanted) return undefined;
    const found = rounds.filter(({ goal: [round] }) => this.tracer.evaluate(round) !== false);
    if (found.length === 0) return this.noneFound(searched, rounds);
    // A duplicate is no one item's fault, and the items that do not match have no part in it.
    const facts = found.flatMap(({ member, goal: [round] }) => [
      ...this.tracer.factsOfMember(member, false),
      ...this.tracer.factsOfTerm(round),
    ]);
    return withoutGuards([faultOf(facts)]);
  }

  /** `item in list`. */
  private ofSearch(item: Term, list: Term, wanted: boolean): Fault[] | undefined {
    const { tracer } = this;
    const value = tracer.evaluate(item);
    const range = setOf(tracer, list);
    const facts = tracer.factsOfTerm(item);
    if (!range) return undefined;
    if (!wanted) return this.ofMembers(range, (member) => equals(value, member.value), facts);
    const isName = (member: Member): boolean => this.isAboutName(tracer.facts(member.origin()), member);
    const others = kept(range.members).filter((member) => !isName(member));
    return this.noneFound(range, [], [...facts, ...others.flatMap((member) => tracer.factsOfMember(member))]);
  }

  /** The members of `list` that are in `other`, or that are not. */
  private ofSets(list: Term, other: Term, inOther: boolean): Fault[] {
    const [range, values] = [setOf(this.tracer, list), this.tracer.evaluate(other)];
    if (!range || !Array.isArray(values)) return [];
    const isAtFault = ({ value }: Member): boolean => {
      work(values.length);
      return values.some((it) => equals(value, it)) === inOther;
    };
    return this.ofMembers(range, isAtFault, inOther ? [] : this.tracer.factsOfTerm(other));
  }

  /** Sizes that stand for a loop: `size(list.filter(…)) == 0`, and `size(list.filter(…)) == size(list)`. */
  private ofSizes(a: Term, operator: string, b: Term, wanted: boolean): Fault[] | undefined {
    const [left, right] = [a, b]
      .map((it) => measuredIn(this.tracer, it))
      .map((it) => it && collectionOf(this.tracer, it));
    if (left && right)
      return operator === (wanted ? '==' : '!=')
        ? (this.ofDropped(left, right) ?? this.ofDropped(right, left))
        : undefined;

    const emptiness = emptinessOf(this.tracer, a, operator, b);
    const range = left ?? right ?? (emptiness && collectionOf(this.tracer, emptiness.of));
    if (!range || !emptiness) return undefined;
    if (emptiness.whenEmpty !== wanted) return this.noneFound(range, []);
    // The fields of a struct are no items. `size(v) == 0 || …` asks only whether `v` is there.
    const [place] = range.sources;
    if (place?.schema?.fields && range.members.every(({ subject }) => subject?.parent === place))
      return [faultOf([{ place, use: 'presence' }, ...range.basis])];
    return kept(range.members).flatMap((member) =>
      this.about(member, [faultOf(this.tracer.facts(member.origin(), 'presence'))]),
    );
  }

  /** Undefined unless `part` is what a filter left of `all`. */
  private ofDropped(part: Collection, all: Collection): Fault[] | undefined {
    const isFiltered =
      part.members.length === all.members.length &&
      part.members.every(
        ({ subject, droppedBy }, index) =>
          subject && subject === all.members[index]?.subject && (droppedBy || !all.members[index].droppedBy),
      );
    if (!isFiltered) return undefined;
    return part.members.flatMap(({ droppedBy }, index) => {
      const member = all.members[index] as Member;
      return droppedBy && !member.droppedBy ? this.about(member, this.faults([droppedBy, true])) : [];
    });
  }

  /** The faults of one round of a loop, as its member's. Not being in the list would have been another way to pass. */
  private about({ subject, filters, facts }: Member, faults: Fault[]): Fault[] {
    if (faults.length === 0) return faults;
    const ways = [
      faults,
      ...filters.map((filter) => this.faults([filter, false])),
      ...(facts.length > 0 ? [[faultOf(facts)]] : []),
    ];
    const all = ways.length > 1 ? ofAlternatives(ways) : faults;
    if (!subject) return all;
    const guards = new Set(subject.lineage.slice(1));
    return all.map((fault) => ({
      ...fault,
      subjects: [subject, ...fault.subjects],
      facts: fault.facts.filter(({ place, use }) => use !== 'presence' || !guards.has(place)),
    }));
  }

  /** Some member should have met its goal. Those that fail by their name alone are not the one that was looked for. */
  private noneFound(
    { members, sources, basis }: Collection,
    rounds: { member: Member; goal: Goal }[],
    besides: Fact[] = [],
  ): Fault[] {
    const dropped = members.flatMap((member) =>
      member.droppedBy ? { member, goal: [member.droppedBy, true] as const } : [],
    );
    const candidates = [...rounds, ...dropped].filter(({ member, goal }) => !this.failsByName(goal, member));
    const facts =
      candidates.length === 0
        ? basis
        : candidates.flatMap(({ member, goal }) => [
            ...this.tracer.factsOfMember(member, false),
            ...this.faults(goal).flatMap((fault) => fault.facts),
          ]);
    return withoutGuards([
      faultOf([...sources.map((place): Fact => ({ place, use: 'identity' })), ...besides, ...facts]),
    ]);
  }

  private failsByName(goal: Goal, member: Member): boolean {
    const [term, wanted] = goal;
    if (this.tracer.evaluate(term) !== !wanted) return false;
    const junction = junctionOf(this.tracer, goal);
    if (!junction) return this.isAboutName(this.tracer.factsOfTerm(term), member);
    const fails = (it: Goal): boolean => this.failsByName(it, member);
    return junction.every ? junction.goals.some(fails) : junction.goals.every(fails);
  }

  private isAboutName(facts: readonly Fact[], { subject }: Member): boolean {
    const own = facts.filter(({ place }) => subject && place.isWithin(subject));
    return (
      own.length > 0 &&
      own.every(({ place, use }) =>
        place === subject ? use === 'key' : place.parent === subject && place.isName,
      )
    );
  }
}
