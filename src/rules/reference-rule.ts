import { z } from 'zod';
import { toJson } from '../cel/index.js';
import type { Source } from '../manifests/source.js';
import { commonSpec, documentSchema, evaluate, expression, Expressions } from './expressions.js';
import { ownKind } from './own-kind.js';
import type { Finding, Rule } from './rule.js';

/** Each may cost a read, and the object's author chooses how many there are. */
const MAX_TARGETS = 100;

const schema = documentSchema(
  commonSpec.extend({ namespaces: expression, action: z.enum(['Deny', 'Warn', 'Audit']).default('Deny') }),
);

export function referenceRule(source: Source): Rule {
  const document = source.parse(schema);
  const { action, failurePolicy } = document.spec;
  const expressions = new Expressions(source, document.spec);
  const program = expressions.compile(['namespaces'], 'list');
  const rule = document.metadata.name;

  const compiled = ownKind(document, 'validate', expressions, async ({ request, reader }, activation) => {
    const names = toJson(evaluate(activation, program));
    if (!Array.isArray(names) || !names.every((name) => typeof name === 'string')) {
      throw new Error('spec.namespaces did not give a list of strings');
    }
    const targets = [...new Set(names)].filter((name) => name !== '' && name !== request.namespace);
    if (targets.length > MAX_TARGETS) throw new Error(`refers to more than ${MAX_TARGETS} namespaces`);
    const findings = await Promise.all(
      targets.map(async (target): Promise<Finding[]> => {
        if (await reader.inScope(target)) return [];
        const name = JSON.stringify(target.slice(0, 100));
        return [
          {
            rule,
            action,
            target,
            message: `refers to namespace ${name}, which is not managed or does not exist`,
          },
        ];
      }),
    );
    return { findings: findings.flat() };
  });
  // A rule that would only have warned must not refuse by failing.
  return {
    ...compiled,
    followsReferences: true,
    failurePolicy: action === 'Deny' ? failurePolicy : 'Ignore',
  };
}
