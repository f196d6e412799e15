import { NAME_LABEL, isDnsLabel } from '../kube/names.js';
import {
  negate,
  requirementsOf,
  selectorSchema,
  type LabelSelector,
  type Requirement,
} from '../kube/selector.js';
import type { Source } from '../manifests/source.js';
import type { ResourceRule } from '../rules/matching/resources.js';
import type { Operation } from '../rules/request.js';
import { groupBy } from '../runtime/group-by.js';
import type { Conversion, Draft } from './draft.js';
import {
  blockAt,
  blockTest,
  isNamespaced,
  kindsOf,
  kindsTest,
  type Block,
  type Filter,
  type Seen,
} from './filters.js';
import { and, compare, not, or, print, type Formula } from './formula.js';
import type { Target } from './kinds.js';
import { isSet, refuse } from './refusal.js';

export const OPERATIONS: Operation[] = ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'];

/** A rule's `match` and `exclude`. */
export class Match {
  readonly targets: Target[];
  /** Whether the rule says which operations it is for. */
  readonly namesOperations: boolean;
  private readonly match: Block;
  private readonly exclude: Block;
  private readonly named: { target: Target; operations: Operation[] }[];

  constructor(
    private readonly at: Source,
    { kinds, notes }: Conversion,
  ) {
    this.match = blockAt(at.child(['match']));
    this.exclude = blockAt(at.child(['exclude']));
    const { filters, needsAll } = this.match;
    const naming = filters.filter((it) => it.kinds?.length).slice(0, needsAll ? 1 : undefined);
    if (naming.length === 0) refuse(at, 'a rule that names no kind', 'add kinds to its match', ['match']);
    this.named = naming.flatMap((filter) =>
      kindsOf(filter)
        .flatMap((it) => kinds.resolve(it, notes))
        .map((target) => ({
          target,
          operations: possibleOn(target).filter((it) =>
            (needsAll ? filters : [filter]).every(
              ({ operations }) => !operations?.length || operations.includes(it),
            ),
          ),
        })),
    );
    this.targets = this.named.map(({ target }) => target);
    this.namesOperations = filters.some(({ operations }) => operations?.length);
  }

  get operations(): Operation[] {
    return OPERATIONS.filter((it) => this.named.some(({ operations }) => operations.includes(it)));
  }

  /** Kyverno makes no rules for workloads if any rule of the policy goes by names, labels or annotations. */
  get allowsAutogen(): boolean {
    return [...this.match.filters, ...this.exclude.filters].every(
      ({ name, names, selector, annotations, kinds = [] }) =>
        !isSet([name, names]) &&
        !selector &&
        !annotations &&
        !(kinds.length > 1 && kinds.some((it) => /(?:^|\/)Pod(?:$|\/)/.test(it))),
    );
  }

  /** As much as fits goes into `matchConstraints`, which the API server can apply before it calls. */
  compile(
    wanted: readonly Operation[],
    namespace: string | undefined,
  ): { constraints: Draft['spec']['matchConstraints']; rest: Formula } {
    const named = this.named.map((it) => ({
      ...it,
      operations: it.operations.filter((one) => wanted.includes(one)),
    }));
    const resourceRules = rulesFor(named, namespace !== undefined);
    if (resourceRules.length === 0) refuse(this.at, 'a rule that can match no request', 'remove it');
    const seen = { targets: this.targets, operations: wanted };
    const ofNamespace: Requirement[] = namespace
      ? [{ key: NAME_LABEL, operator: 'In', values: [namespace] }]
      : [];
    const ofObject: Requirement[] = [];
    const selectors = (filter: Filter): [keyof Filter, Requirement[], Requirement[] | undefined][] => {
      const { namespaces = [], namespaceSelector, selector } = filter;
      const byName: Requirement[] = [{ key: NAME_LABEL, operator: 'In', values: namespaces }];
      const inOne = isNamespaced(seen) || namespace !== undefined;
      return [
        [
          'namespaces',
          ofNamespace,
          inOne && namespaces.length > 0 && namespaces.every(isDnsLabel) ? byName : undefined,
        ],
        ['namespaceSelector', ofNamespace, inOne ? standard(namespaceSelector) : undefined],
        ['selector', ofObject, this.targets.every((it) => !it.subresource) ? standard(selector) : undefined],
      ];
    };
    const test = (block: Block, subject = 'object'): Formula => blockTest(block, { ...seen, subject });

    const { filters, needsAll } = this.match;
    const rests = filters.map((it) => ({ ...it, kinds: undefined, operations: undefined }));
    const alike =
      new Set(rests.map((it) => JSON.stringify({ ...it, at: undefined }))).size === 1 &&
      filters.every((it) => it.kinds?.length);
    // The resource rules say it all, unless a kind has wildcards or the entries differ in more than kinds and operations.
    const isSaid = alike && !needsAll && kindsTest(filters.flatMap(kindsOf), seen) === true;
    const own = (isSaid ? rests.slice(0, 1) : filters).map((filter, _, all) => {
      if (all.length > 1 && !needsAll) return filter;
      const rest: Filter = { ...filter };
      for (const [key, into, requirements] of selectors(filter)) {
        if (!requirements) continue;
        into.push(...requirements);
        delete rest[key];
      }
      return rest;
    });
    const excluded = this.exclude.filters.filter((filter) => {
      for (const [key, into, [only, ...more] = []] of selectors(filter)) {
        const isAllOfIt = test({ filters: [{ ...filter, [key]: undefined }], needsAll: false }) === true;
        if (!this.exclude.needsAll && only && more.length === 0 && isAllOfIt) {
          into.push(negate(only));
          return false;
        }
      }
      return true;
    });

    const applies = (subject: string): Formula =>
      and(
        test({ filters: own, needsAll }, subject),
        not(test({ ...this.exclude, filters: excluded }, subject)),
      );
    const selector = (matchExpressions: Requirement[]): LabelSelector | undefined =>
      matchExpressions.length > 0 ? { matchExpressions } : undefined;
    return {
      constraints: {
        resourceRules,
        namespaceSelector: selector(ofNamespace),
        objectSelector: selector(ofObject),
      },
      rest: onEither(applies, seen),
    };
  }
}

/** Kyverno applies a rule that matches the object as it is, or as it was. */
function onEither(applies: (subject: string) => Formula, { operations }: Pick<Seen, 'operations'>): Formula {
  const [now, before] = [applies('object'), applies('oldObject')];
  const deletes = operations.includes('DELETE');
  // A name cannot change, and the request has it too.
  const mayChange = /\bobject\.\??metadata\.\??(?:labels|annotations)/.test(print(now));
  if (!mayChange || !(deletes || operations.includes('UPDATE'))) return now;
  if (operations.length === 1 && deletes) return before;
  return or(
    and(!deletes || compare('object', '!=', 'null'), now),
    and(compare('oldObject', '!=', 'null'), before),
  );
}

/** Undefined if there is no selector, or it has wildcards. */
function standard(selector: LabelSelector | undefined): Requirement[] | undefined {
  const parsed = selectorSchema.safeParse(selector).data;
  return parsed && requirementsOf(parsed);
}

function possibleOn({ subresource }: Target): Operation[] {
  if (/^(?:exec|attach|portforward|proxy)$/.test(subresource)) return ['CONNECT'];
  if (subresource === '*') return OPERATIONS;
  if (/^(?:eviction|binding|token)$/.test(subresource)) return ['CREATE'];
  return subresource ? ['UPDATE'] : ['CREATE', 'UPDATE', 'DELETE'];
}

function rulesFor(
  named: readonly { target: Target; operations: Operation[] }[],
  isNamespacedOnly: boolean,
): ResourceRule[] {
  const groups = groupBy(
    named.filter(({ operations }) => operations.length > 0),
    // The API server wants a wildcard to stand alone.
    ({ target: { group, version, plural, subresource }, operations }) =>
      [
        group,
        version,
        ...operations,
        plural === '*' || subresource === '*' ? `${plural}/${subresource}` : '',
      ].join(' '),
  );
  return [...groups.values()].map((members) => {
    const [{ target, operations }] = members;
    const resources = members.flatMap(({ target: { group, plural, subresource } }) => {
      if (subresource) return `${plural}/${subresource}`;
      // Kyverno adds this, or `kubectl debug` would be a way round a rule on Pods.
      const isPods = /^(?:pods|\*)$/.test(plural) && /^\*?$/.test(group) && operations.includes('UPDATE');
      return isPods ? [plural, 'pods/ephemeralcontainers'] : plural;
    });
    return {
      apiGroups: [target.group],
      apiVersions: [target.version],
      operations,
      resources: [...new Set(resources)],
      scope: isNamespacedOnly ? 'Namespaced' : undefined,
    };
  });
}
