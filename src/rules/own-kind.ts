import type { Activation } from '../cel/index.js';
import { activate, type CommonSpec, type Expressions } from './expressions.js';
import { compileMatch } from './match.js';
import type { Rule, RuleInput } from './rule.js';

/** What the scopegate.dev kinds share. They judge what is being written, so a DELETE is never theirs. */
export function ownKind(
  { metadata, spec }: { metadata: { name: string }; spec: CommonSpec },
  phase: Rule['phase'],
  expressions: Expressions,
  evaluate: (input: RuleInput, activation: Activation) => ReturnType<Rule['evaluate']>,
): Rule {
  const match = compileMatch(spec.matchConstraints);
  return {
    name: metadata.name,
    phase,
    resources: spec.matchConstraints.resourceRules,
    failurePolicy: spec.failurePolicy,
    namespaceSelector: match.namespaceSelector,
    objectSelector: match.objectSelector,
    readsNamespace: match.namespaceSelector.length > 0 || expressions.readsNamespace,
    applies: (request) => request.operation !== 'DELETE' && match.request(request),
    evaluate(input) {
      if (!match.namespace(input.request, input.namespaceObject)) return undefined;
      const activation = activate(input);
      return expressions.conditionsHold(activation) ? evaluate(input, activation) : undefined;
    },
  };
}
