import { isClusterScoped, type AdmissionRequest } from './request.js';
import { covers } from './resources.js';
import type { Phase, Rule } from './rule.js';
import { splitIntoLanes } from './versions.js';

const MAX_REMEMBERED = 2000;

type Shortlist = (request: AdmissionRequest) => Rule[];

/** The loaded rules, indexed so that a request pays only for those that name its resource and its labels. */
export class RuleSet {
  readonly lanes: Record<Phase, Rule[][]>;
  private readonly index = new Map<string, Shortlist>();

  constructor(readonly all: readonly Rule[]) {
    this.lanes = { validate: splitIntoLanes(this.of('validate')), mutate: splitIntoLanes(this.of('mutate')) };
  }

  of(phase: Phase): Rule[] {
    return this.all.filter((rule) => rule.phase === phase);
  }

  matching(phase: Phase, request: AdmissionRequest, lane?: number): Rule[] {
    const { operation, resource, subResource = '' } = request;
    const scope = isClusterScoped(request);
    const key = `${phase} ${lane} ${scope} ${operation} ${resource.group}/${resource.version}/${resource.resource}/${subResource}`;
    let shortlist = this.index.get(key);
    if (!shortlist) {
      // A lane that this replica lacks was registered by another, in the middle of a rollout.
      const candidates =
        (lane !== undefined && this.lanes[phase].length > 1 && this.lanes[phase][lane]) || this.of(phase);
      shortlist = byLabel(
        candidates.filter((rule) => rule.resources.some((entry) => covers(entry, request))),
      );
      if (this.index.size >= MAX_REMEMBERED) this.index.clear();
      if (key.length < 500) this.index.set(key, shortlist);
    }
    return shortlist(request).filter((rule) => rule.applies(request));
  }
}

/** Leaves out, without visiting them, the rules that need a label which the object does not have. */
function byLabel(rules: Rule[]): Shortlist {
  const general: number[] = [];
  const needing = new Map<string, number[]>();
  rules.forEach((rule, position) => {
    const needed = rule.objectSelector?.find(({ operator }) => operator === 'In');
    if (!needed) general.push(position);
    for (const value of needed?.values ?? []) {
      const label = `${needed?.key}=${value}`;
      needing.set(label, [...(needing.get(label) ?? []), position]);
    }
  });
  if (needing.size === 0) return () => rules;
  return ({ object, oldObject }) => {
    const positions = new Set(general);
    for (const labels of [object?.metadata?.labels, oldObject?.metadata?.labels]) {
      for (const [key, value] of Object.entries(labels ?? {})) {
        if (typeof value === 'string') needing.get(`${key}=${value}`)?.forEach((at) => positions.add(at));
      }
    }
    return [...positions].sort((a, b) => a - b).map((position) => rules[position] as Rule);
  };
}
