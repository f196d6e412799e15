import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { readPolicyFiles } from '../../src/rules/loading/library-files.js';
import { Snapshot } from '../../src/rules/snapshot.js';
import { testCompiled } from '../../src/rules/test-rule.js';
import { InputError } from '../../src/runtime/errors.js';
import { writeFiles } from '../support/replica.js';
import { ROOT } from '../support/tools.js';
import { binding, crd, load, loadText, on, own, policy } from './documents.js';

const POLICY = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: p}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: >-
        has(object.spec) &&
        object.kind.startsWith('P')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: b}
spec: {policyName: p, validationActions: [Deny]}
`;

test.each([
  ['startsWith', 'startWith', /^policy.yaml:11:21: unknown function "startWith"; did you mean "startsWith"/],
  [
    'has(object.spec)',
    "authoriser.path('/').check('get').allowed()",
    /^policy.yaml:10:9: unknown name "authoriser"; did you mean "authorizer"/,
  ],
  ['validations:', 'validation:', /^policy.yaml:8:3: .*did you mean "validations"/],
  ['[pods]', '[Pod]', /^policy.yaml:7:80: .*not a kind/],
  ['[pods]', '[mutatingwebhookconfigurations]', /^policy.yaml:7:68: .*never sends webhook configurations/],
  ['[CREATE]', '[create]', /^policy.yaml:7:59: .*must be one of CREATE/],
  ['policyName: p', 'policyName: q', /^policy.yaml:16:8: .*no ValidatingAdmissionPolicy is named "q"/],
  ['[Deny]', '[Deny, Warn]', /^policy.yaml:16:23: .*exclude each other/],
  ['PolicyBinding', 'PolicyBindng', /^policy.yaml:14:1: .*did you mean "ValidatingAdmissionPolicyBinding"/],
])('%s written as %s is refused with its place', (good, bad, message) => {
  expect(() => loadText(POLICY.replace(good, bad))).toThrow(message);
});

const matchConstraints = { resourceRules: [on('v1', 'pods')] };
const validations = [
  { expression: 'false', messageExpression: "string(params.v) + ' ' + params.metadata.namespace" },
];
const usesQuota = policy('p', {
  matchConstraints,
  validations,
  paramKind: { apiVersion: 'lab.test/v1', kind: 'Quota' },
});
const bound = binding('p', { paramRef: { name: 'q' } });
const quota = (v, namespace?: string) => ({
  apiVersion: 'lab.test/v1',
  kind: 'Quota',
  metadata: { name: 'q', namespace },
  v,
});

test('params with no namespace stand in wherever there are none of that name', async () => {
  const [rule] = load(usesQuota, bound, quota('general'), quota('local', 'a')).rules;
  const denials = async (namespace) =>
    (await testCompiled(rule!, { object: { apiVersion: 'v1', kind: 'Pod', metadata: { namespace } } }))
      .denials;
  expect([await denials('a'), await denials('b')]).toEqual([['local a'], ['general b']]);
});

test('params that are written twice, or in another version, are refused', () => {
  expect(() => load(usesQuota, bound, quota(1), quota(2))).toThrow(/already defined at policy.yaml:\d+:1/);
  expect(() => load(usesQuota, bound, { ...quota(1), apiVersion: 'lab.test/v2' })).toThrow(
    'params are not converted',
  );
});

test('an unbound policy and missing params are legal, and noticed', () => {
  expect(load(usesQuota).notices).toEqual([expect.stringContaining('has no binding')]);
  expect(load(usesQuota, bound).notices).toEqual([expect.stringContaining('no Quota in the policy files')]);
});

test("a library's own files and shared params may lie beside its policies", () => {
  const dir = writeFiles({
    'a/policy.yaml': POLICY,
    'a/tests.json': '[{}]',
    'kustomization.yaml': 'resources: [a]',
  });
  onTestFinished(() => rmSync(dir, { recursive: true }));
  expect(readPolicyFiles([dir])).toHaveLength(2);
  expect(() => readPolicyFiles([join(dir, 'a/tests.json')])).toThrow('expected a Kubernetes object');
  const plain = policy('p', { matchConstraints, validations: [{ expression: 'true' }] });
  expect(load(plain, bound, quota(1)).rules).toHaveLength(1);
  expect(() => load(plain, binding('p'), quota(1))).toThrow('neither a kind of policy');
});

test('rules share a version path unless one would keep the other from its version', () => {
  const versionPaths = (...lists: object[][]) => {
    const documents = lists.flatMap((resourceRules, i) => [
      policy(`p${i}`, { matchConstraints: { resourceRules }, validations: [{ expression: 'true' }] }),
      binding(`p${i}`),
    ]);
    return new Snapshot(load(...documents).rules).versionPaths('validate').length;
  };
  const [v1, v2] = [on('lab.test/v1', 'things'), on('lab.test/v2', 'things')];
  expect(
    versionPaths([v1], [v1], [on('lab.test/v2', 'others')], [on('v1', 'pods')], [on('*/*', 'pods')]),
  ).toBe(1);
  expect(versionPaths([v1, v2], [v1, v2])).toBe(1);
  expect(versionPaths([v1], [v2], [v1])).toBe(2);
  expect(
    versionPaths([v1, on('lab.test/v2', 'things/status')], [v2, on('lab.test/v1', 'things/status')]),
  ).toBe(2);
});

function loadsOrNamesAPlace(attempt: () => unknown): void {
  try {
    attempt();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    expect(error.message).toMatch(/^policy\.yaml:\d+:\d+: /);
  }
}

test('damaged text loads, or is refused with a place', () => {
  const folder = join(ROOT, 'examples/policies');
  const texts = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
  const junk = fc.constantFrom(
    ...'"\'[]{}()&*!|>:#%?.\\\t\n\0',
    '---\n',
    '<<: ',
    '- ',
    '\ud800',
    '',
    '1e999',
  );
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(12), junk), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.constantFrom(...texts), edits, (text, list) => {
    for (const [n, cut, insert] of list)
      text = text.slice(0, n % text.length) + insert + text.slice((n % text.length) + cut);
    loadsOrNamesAPlace(() => loadText(text));
  });
  fc.assert(property, { seed: 5, numRuns: 400 });
});

test('any value in any field loads, or is refused with a place', () => {
  const pods = on('v1', 'pods');
  const documents = [
    usesQuota,
    bound,
    quota({ a: [1] }),
    crd('Quota', 'Namespaced', ['v1'], { v: { properties: { a: { items: {}, default: [] } } } }),
    own('MutationRule', 'm', pods, { mutations: [{ path: '/a', value: '1' }] }),
    own('ReferenceRule', 'r', pods, { namespaces: '[]', variables: [{ name: 'v', expression: '1' }] }),
    own('LicenseRule', 'l', pods, { when: 'object.spec.enabled', feature: 'f' }),
  ];
  expect(load(...documents).rules).toHaveLength(4);
  const slots = (node) =>
    node && typeof node === 'object'
      ? Object.keys(node).flatMap((key) => [[node, key], ...slots(node[key])])
      : [];
  const value = fc.oneof(
    fc.constantFrom(null, '', '*', '__proto__', [], [null], {}),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const property = fc.property(fc.nat(), value, (n, replacement) => {
    const copy = JSON.parse(JSON.stringify(documents));
    const all = slots(copy);
    const [node, key] = all[n % all.length];
    node[key] = replacement;
    loadsOrNamesAPlace(() => loadText(copy.map((it) => JSON.stringify(it)).join('\n---\n')));
  });
  fc.assert(property, { seed: 5, numRuns: 400 });
});
