import { expect, test } from 'vitest';
import { parseManifests } from '../../src/manifests/files.js';
import { decide } from '../../src/rules/decide.js';
import { licenseRule } from '../../src/rules/license-rule.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { namespace, review } from '../support/reviews.js';

const RULE = `
apiVersion: scopegate.dev/v1
kind: LicenseRule
metadata: {name: gated}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
`;

test('a licence check that hangs refuses new use, but not an object that had the feature', async () => {
  const rules = new RuleSet([licenseRule(parseManifests(RULE, 'f')[0].source)]);
  const license = { check: () => new Promise(() => {}) };
  const gate = { instance: 'scopegate', rules, scope: { matcher: {} }, license };
  const judge = (request) =>
    decide(gate, 'validate', request, { timeoutMs: 1000, assume: namespace('shop') });
  const { request } = review('shop');
  const [created, updated] = await Promise.all([
    judge(request),
    judge({ ...request, operation: 'UPDATE', oldObject: request.object }),
  ]);
  expect(created.allowed).toBe(false);
  expect(updated).toMatchObject({ allowed: true, findings: [{ action: 'Warn' }] });
});
