import { z } from 'zod';
import type { LicenseCheck } from '../license/entitlement.js';
import type { Source } from '../manifests/source.js';
import { within } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { activate, commonSpec, documentSchema, expression, Expressions, holds } from './expressions.js';
import { compileMatch } from './match.js';
import { ownKind } from './own-kind.js';
import type { Action, Outcome, Rule, RuleInput } from './rule.js';

const schema = documentSchema(
  commonSpec.extend({ when: expression.optional(), feature: z.string().min(1).optional() }),
);

export function licenseRule(source: Source): Rule {
  const document = source.parse(schema);
  const { feature, matchConstraints } = document.spec;
  const expressions = new Expressions(source, document.spec);
  const when = document.spec.when === undefined ? undefined : expressions.compile(['when'], 'bool');
  const selected = compileMatch({ ...matchConstraints, namespaceSelector: undefined }).request;
  const subject = feature ? `the feature "${feature}"` : 'this object';
  const found = (action: Action, message: string): Outcome => ({
    findings: [{ rule: document.metadata.name, action, message }],
  });

  /** Whether the rule would have asked for the licence had the old object been written as it is. */
  function neededAlready({ request, namespaceObject }: RuleInput): boolean {
    if (request.operation !== 'UPDATE' || !request.oldObject) return false;
    const unchanged = { ...request, object: request.oldObject };
    const activation = activate({ request: unchanged, namespaceObject });
    try {
      return (
        selected(unchanged) && expressions.conditionsHold(activation) && (!when || holds(activation, when))
      );
    } catch {
      return false;
    }
  }

  function verdict(check: LicenseCheck, inUse: boolean): Outcome | undefined {
    if (check.licensed)
      return check.warning ? found('Warn', `${subject} needs a licence, and ${check.warning}`) : undefined;
    const message = `${subject} needs a licence, but ${check.reason}`;
    return inUse
      ? found('Warn', `${message}; allowed because it was already in use`)
      : found('Deny', message);
  }

  return ownKind(document, 'validate', expressions, async (input, activation) => {
    if (when && !holds(activation, when)) return undefined;
    if (!neededAlready(input)) return verdict(await input.license.check(feature), false);
    // Only a warning depends on the answer, so a slow API server must not run the rule out of time.
    return within(input.timeLeftMs / 2, input.license.check(feature), 'checking the licence').then(
      (check) => verdict(check, true),
      (error: unknown) => found('Warn', messageOf(error)),
    );
  });
}
