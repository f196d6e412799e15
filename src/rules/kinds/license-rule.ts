import { z } from 'zod';
import type { LicenseCheck } from '../../license/entitlement.js';
import type { Source } from '../../manifests/source.js';
import { within } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import { orElse, type Context } from '../context.js';
import { compileMatch, unmetTest } from '../match.js';
import { licence } from '../resolve/questions.js';
import { DEFAULT_TRAITS, type Step } from '../rule.js';
import { PASSED, type Action, type Verdict } from '../verdict.js';
import { commonSpec, documentSchema, expression, Expressions } from '../expressions.js';
import type { Policy } from './policy.js';

/** Only a licence can grant a feature, and it is checked for the object that uses it. */
const TRAITS = {
  ...DEFAULT_TRAITS,
  tolerable: false,
  exceptable: false,
  judgesTemplates: false,
  unscreenable: 'checks the licence',
};

const schema = documentSchema(
  commonSpec.extend({ when: expression.optional(), feature: z.string().min(1).optional() }),
);

const found = (action: Action, message: string): Verdict[] => [{ outcome: 'fail', action, message }];

export function licenseRule(source: Source): Policy {
  const { metadata, spec } = source.parse(schema);
  const { feature } = spec;
  const expressions = new Expressions(source, spec);
  const when = spec.when === undefined ? undefined : expressions.compile(['when'], 'bool');
  const match = compileMatch(spec.matchConstraints);
  const subject = feature ? `the feature "${feature}"` : 'this object';

  /** Whether the rule would have asked for the licence had the old object been written as it is. */
  function neededAlready(context: Context): boolean {
    if (context.request.operation !== 'UPDATE' || !context.request.oldObject) return false;
    const old = context.unchanged;
    return orElse(
      false,
      () =>
        !unmetTest(match, old.request) && !old.unmet(expressions.conditions) && (!when || old.holds(when)),
    );
  }

  function verdict(check: LicenseCheck, inUse: boolean): readonly Verdict[] {
    if (check.licensed)
      return check.warning ? found('Warn', `${subject} needs a licence, and ${check.warning}`) : PASSED;
    const message = `${subject} needs a licence, but ${check.reason}`;
    return inUse
      ? found('Warn', `${message}; allowed because it was already in use`)
      : found('Deny', message);
  }

  const run: Step['run'] = (context) => {
    if (when && !context.holds(when)) return [{ outcome: 'skip', message: 'its "when" is false' }];
    const { resolver } = context;
    const question = licence(feature, context.request.namespace);
    if (!neededAlready(context)) return verdict(resolver.need(question), false);
    // Only a warning depends on the answer, so a slow API server must not run the rule out of time.
    return within(context.timeLeftMs / 2, resolver.ask(question), 'checking the licence').then(
      (answer) => verdict(answer, true),
      (error: unknown) => found('Warn', messageOf(error)),
    );
  };
  const steps: Step[] = [{ kind: 'validation', name: 'licence', run }];
  return { kind: 'LicenseRule', traits: TRAITS, name: metadata.name, source, spec, expressions, steps };
}
