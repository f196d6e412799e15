import { isClusterScoped, type AdmissionRequest } from './request.js';
import { covers } from './resources.js';
import type { Phase, Rule } from './rule.js';
import { splitIntoLanes } from './versions.js';

const MAX_REMEMBERED = 2000;

/** The loaded rules, indexed so that a request pays only for those that name its resource. */
export class RuleSet {
  readonly lanes: Record<Phase, Rule[][]>;
  private readonly index = new Map<string, Rule[]>();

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
    let rules = this.index.get(key);
    if (!rules) {
      // A lane that this replica lacks was registered by another, in the middle of a rollout.
      const candidates =
        (lane !== undefined && this.lanes[phase].length > 1 && this.lanes[phase][lane]) || this.of(phase);
      rules = candidates.filter((rule) => rule.resources.some((entry) => covers(entry, request)));
      if (this.index.size >= MAX_REMEMBERED) this.index.clear();
      if (key.length < 500) this.index.set(key, rules);
    }
    return rules.filter((rule) => rule.applies(request));
  }
}
