import { childrenOf, type Expr } from '../../cel/index.js';
import { covers } from '../matching/resources.js';
import type { Document, Rule, Step } from '../rule.js';
import { POD_CREATION } from '../workloads/template-rule.js';
import { everyNode } from './subjects.js';

/** Something that is valid, and does not do what its author wants. */
interface Pitfall {
  /** The file, line and column, which a rule in code lacks. */
  place: string | undefined;
  /** What silences it in `scopegate.dev/ignore-fields`. */
  name: string;
  message: string;
}

export function pitfallsOf(rule: Rule): Pitfall[] {
  const { document } = rule;
  const inDocument = document ? [...nullNamespaces(rule, document), ...stalePriorities(rule, document)] : [];
  return [...namedReviews(rule), ...inDocument];
}

const REVIEWS = new Map([
  ['authentication.k8s.io', /^(?:\*|tokenreviews|selfsubjectreviews)(?:\/\*)?$/],
  ['authorization.k8s.io', /^(?:\*|(?:local|self)?subjectaccessreviews|selfsubjectrulesreviews)(?:\/\*)?$/],
]);

function namedReviews({ match, traits, document }: Rule): Pitfall[] {
  const cause = traits.upstream
    ? 'an admission policy never sees token or access reviews'
    : 'from Kubernetes 1.37 no webhook is sent token or access reviews';
  return match.resources.flatMap(({ apiGroups, resources }, entry) =>
    resources.flatMap((name, index) => {
      // A wildcard names them only in a group that has nothing else.
      const groups = apiGroups.includes('*') && !name.startsWith('*') ? [...REVIEWS.keys()] : apiGroups;
      const group = groups.find((it) => REVIEWS.get(it)?.test(name));
      if (!group) return [];
      const path = ['spec', 'matchConstraints', 'resourceRules', entry, 'resources', index];
      const message = `the rule matches "${name}" in ${group}, but ${cause}; take them out, and use RBAC to limit who may create them`;
      return { place: document?.source.place(path), name, message };
    }),
  );
}

function nullNamespaces(rule: Rule, { source, expressions }: Document): Pitfall[] {
  if (!rule.traits.upstream) return [];
  const onFailure = rule.actions.includes('Deny') ? 'refuses every write' : 'is reported for every write';
  const effect = rule.failurePolicy === 'Ignore' ? 'skips the policy' : onFailure;
  const step = rule.phase === 'mutate' ? 'mutation' : 'validation';
  return rule.conditions.flatMap(({ name, program }) =>
    (program.paths.get('namespaceObject') ?? []).slice(0, 1).map((read) => ({
      place: source.placeInText(expressions.places.get(read.program) ?? [], read.offset),
      name: 'namespaceObject',
      message:
        `namespaceObject is null in the match condition "${name}", as in Kubernetes, and an error there ${effect}; ` +
        `use a namespaceSelector, or move the test into the ${step}`,
    })),
  );
}

const CLASS = 'priorityClassName';

/** The API server works out a Pod's priority before it calls a webhook, and afterwards refuses one that does not fit. */
function stalePriorities({ match, steps }: Rule, { source, expressions }: Document): Pitfall[] {
  const judgesPods = match.constraints.every(
    ({ resourceRules }) => resourceRules.length === 0 || resourceRules.some((it) => covers(it, POD_CREATION)),
  );
  const patches = judgesPods ? steps.flatMap((step) => step.patches ?? []) : [];
  if (patches.some(changesPriority)) return [];
  const places = patches.flatMap((patch) => {
    const at = expressions.places.get(patch.program) ?? [];
    if (patch.type !== 'Path')
      return classesIn(patch.program.syntax).map((offset) => source.placeInText(at, offset));
    return patch.keys.join('/') === `spec/${CLASS}` ? [source.place([...at.slice(0, -1), 'path'])] : [];
  });
  const wayOut =
    'remove /spec/priority and /spec/preemptionPolicy too, with the JSONPatch of a MutatingAdmissionPolicy';
  const message = `this changes a Pod's ${CLASS} and leaves its priority, so the API server refuses the Pod when the two disagree; ${wayOut}`;
  return places.map((place) => ({ place, name: CLASS, message }));
}

const textOf = (expr: Expr | undefined): string =>
  expr?.op === 'literal' && typeof expr.value === 'string' ? expr.value : '';

/** A path may be computed, so any mention of the field counts. */
function changesPriority(patch: NonNullable<Step['patches']>[number]): boolean {
  if (patch.type === 'Path') return patch.overwrite && patch.keys.join('/') === 'spec/priority';
  return [patch.program, ...patch.program.variables.values()]
    .flatMap(({ syntax }) => everyNode(syntax))
    .some((node) =>
      node.op === 'message'
        ? node.fields.some(({ name }) => name === 'priority')
        : /^(?:\/spec\/)?priority$/.test(textOf(node)),
    );
}

/** The offsets at which a patch writes the Pod's own class. A workload's template has no priority yet. */
function classesIn(expr: Expr): number[] {
  if (expr.op !== 'message') return childrenOf(expr).flatMap(classesIn);
  const part = (name: string): Expr | undefined => expr.fields.find((it) => it.name === name)?.value;
  if (expr.type === 'JSONPatch') {
    const path = part('path');
    return path && textOf(path) === `/spec/${CLASS}` && textOf(part('op')) !== 'test' ? [path.offset] : [];
  }
  return expr.fields.flatMap(({ name, offset, value }) =>
    name === CLASS ? [offset] : name === 'spec' ? classesIn(value) : [],
  );
}
