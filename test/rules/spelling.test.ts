import { expect, test } from 'vitest';
import { defineValidation } from '../../src/index.js';
import { fromCode } from '../../src/rules/kinds/code-rule.js';
import { readPresets } from '../../src/rules/loading/presets.js';
import { spellingWarnings } from '../../src/rules/spelling/check.js';
import { builtInSchemas, definedSchemas, definitionsIn } from '../../src/schema/offline.js';
import { Schemas } from '../../src/schema/schema.js';
import { binding, compilePolicies, crd, load, loadText, on, own, policy } from './documents.js';
import { apply, manual, mutatingBinding, mutatingPolicy, patch } from './mutation-cases.js';

const size = {
  type: 'object',
  properties: { size: { type: 'integer' }, free: { 'x-kubernetes-preserve-unknown-fields': true } },
};
const schemas = new Schemas(
  builtInSchemas,
  definedSchemas(definitionsIn([crd('Widget', 'Namespaced', ['v1'], { spec: size })])),
);
const PODS = [on('v1', 'pods')];
const BOTH = [...PODS, on('apps/v1', 'deployments')];

async function warnings(...documents) {
  const found = await spellingWarnings(load(...documents).rules, schemas);
  return found.map((line) => line.replace(/^policy.yaml:\d+:\d+: \[p\] /, ''));
}
const validating = (resourceRules, expression, more = {}) =>
  policy('p', { matchConstraints: { resourceRules }, validations: [{ expression }], ...more });
const check = (...args) => warnings(validating(...args), binding('p'));

test('a warning has the file, line and column of the field, even inside a variable, and is given once', async () => {
  const { rules } = loadText(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: p }
spec:
  matchConstraints: { resourceRules: ${JSON.stringify(PODS)} }
  variables:
    - name: bad
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
        .filter(c, c.?securityContext.?priviledged.orValue(false))
  validations: [{ expression: size(variables.bad) == 0 }, { expression: 'variables.bad == []' }]
---
${JSON.stringify(binding('p'))}
---
${JSON.stringify(binding('p', {}, 'again'))}`);
  expect(await spellingWarnings(rules, schemas)).toEqual([
    'policy.yaml:10:40: [p] unknown field "priviledged"; did you mean "privileged"?',
  ]);
});

test.each([
  [PODS, '!has(object.spec.hostnetwork)', 'hostNetwork'],
  [PODS, "oldObject.spec['hostPid'] == true", 'hostPID'],
  [PODS, "!('hostPid' in object.spec)", 'hostPID'],
  [PODS, "object.spec.containers[0].imag == ''", 'image'],
  [PODS, "object.spec.containers.all(i, c, c.imag == '')", 'image'],
  [BOTH, "(object.kind == 'Pod' ? object.spec : object.spec.template.spec).hostPid == true", 'hostPID'],
  [[on('lab.test/v1', 'widgets')], 'object.spec.sise == 1', 'size'],
  [[on('other.test/v1', 'things')], 'has(object.metadata.lables)', 'labels'],
  [[on('*/*', '*')], 'has(object.metadata.lables)', 'labels'],
  [[on('*/*', 'pods')], 'has(object.spec.hostPid)', 'hostPID'],
  [[on('apps/v1', 'deployments/scale', 'UPDATE')], 'object.spec.replica == 1', 'replicas'],
])('%#: a slip is found', async (rules, expression, meant) => {
  expect(await check(rules, expression)).toEqual([expect.stringContaining(`did you mean "${meant}"?`)]);
});

test('so is a field at the wrong depth, of a list, or of the params', async () => {
  expect(await check([on('apps/v1', 'deployments')], 'has(object.spec.containers)')).toEqual([
    expect.stringMatching(/^unknown field "containers"/),
  ]);
  expect(await check(PODS, 'has(object.spec.containers.image)')).toEqual([
    'unknown field "image"; it is asked of a list',
  ]);
  const paramKind = { apiVersion: 'v1', kind: 'ConfigMap' };
  expect(await check(PODS, 'has(params.date.max)', { paramKind })).toEqual([
    expect.stringContaining('"data"?'),
  ]);
});

test.each([
  [BOTH, "object.kind == 'Pod' ? has(object.spec.containers) : has(object.spec.template.spec.containers)"],
  [PODS, "object.kind != 'CronJob' || has(object.spec.jobTemplate.spec)"],
  [PODS, "object.metadata.labels.team == '' && object.metadata.labels.all(k, k != '')"],
  [PODS, "'ALL' in object.spec.containers[0].securityContext.capabilities.drop"],
  [PODS, "object.spec.containers.all(c, c.resources.limits.cpu != '')"],
  [PODS, 'object.spec.containers[0].?securityContext.orValue(object.spec.securityContext).fsGroup == 1'],
  [PODS, "object.spec.containers.map(c, {'n': c.name}).all(it, it.n != '')"],
  [[on('v1', 'pods/exec', 'CONNECT')], 'object.stdin == true'],
  [[on('v1', 'pods/*', '*')], 'object.stdin == true'],
  [[on('lab.test/v1', 'widgets')], 'object.spec.free.any.thing == 1'],
  [[...PODS, on('other.test/v1', 'things')], 'object.spec.anything == 1'],
])('%#: there is no false alarm', async (rules, expression) => {
  expect(await check(rules, expression)).toEqual([]);
});

test('an annotation silences the fields that it names, and no others', async () => {
  const document = validating(PODS, 'has(object.spec.brandNew) && has(object.spec.hostPid)');
  document.metadata.annotations = { 'scopegate.dev/ignore-fields': 'other, brandNew' };
  expect(await warnings(document, binding('p'))).toEqual([expect.stringContaining('"hostPid"')]);
});

test.each([
  ['/spec/containers/*/imagePullPolcy', "'Always'", 'imagePullPolicy'],
  ['/spec/containers/0/resources', "{'limit': {'cpu': '1'}}", 'limits'],
  ['/spec/containers/*/resources/limits/lab.test~1gpu', "'1'", undefined],
  ['/spec/containers/*/image', "'mirror/' + item.imge", 'image'],
  ['/spec/containers/*/ports/*/name', 'string(item.containerPort)', undefined],
  ['/metadata/labels/team', 'object.metadata.nam', 'name'],
])('the path %s of a MutationRule, and its value', async (path, value, meant) => {
  const found = await warnings(own('MutationRule', 'p', PODS[0], { mutations: [{ path, value }] }));
  expect(found).toEqual(meant ? [expect.stringContaining(`did you mean "${meant}"?`)] : []);
});

test.each([
  ['apps/v1', 'deployments', 'object.spec.replicas < 5', 'deployments/scale'],
  ['v1', 'pods', 'object.spec.containers.all(c, has(c.resources.limits))', 'pods/resize'],
  ['v1', 'pods', '!has(object.spec.ephemeralContainers)', 'pods/ephemeralcontainers'],
  ['v1', 'services', '!has(object.status.loadBalancer)', 'services/status'],
])(
  '%s %s: a subresource that can write what the rule reads',
  async (version, resource, expression, omitted) => {
    const write = (resources) => on(version, resources, 'CREATE UPDATE');
    const warned = [expect.stringContaining(`can also be written through "${omitted}"`)];
    expect(await check([write(resource)], expression)).toEqual(warned);
    const whole = validating([write(`${resource} ${omitted}`)], expression);
    expect(await warnings(whole, binding('p'))).toEqual([]);
    const narrowed = binding('p', { matchResources: { resourceRules: [write(resource)] } });
    expect(await warnings(whole, narrowed)).toEqual(warned);
    const excluding = binding('p', { matchResources: { excludeResourceRules: [write(omitted)] } });
    expect(await warnings(validating([write(resource)], expression), excluding)).toEqual([]);
  },
);

test('the presets draw no warning', async () => {
  const { rules } = compilePolicies(readPresets({ 'pod-security-restricted': 'Deny' }));
  expect(rules).toHaveLength(18);
  expect(await spellingWarnings(rules, schemas)).toEqual([]);
});

const mutating = (...mutations) =>
  warnings(mutatingPolicy('p', PODS[0], { mutations }), mutatingBinding('p'));

test.each([
  [apply("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', imge: 'b'}]}}"), 'image'],
  [
    apply(
      'Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{nme: c.name})}}',
    ),
    'name',
  ],
  [patch("[JSONPatch{op: 'add', path: '/spec/toleratons/-', value: Object{}}]"), 'tolerations'],
  [
    patch("[JSONPatch{op: 'add', path: '/spec/tolerations/-', value: Object{efect: 'NoSchedule'}}]"),
    'effect',
  ],
  [
    patch("[JSONPatch{op: 'add', path: '/metadata/lables/' + jsonpatch.escapeKey('a/b'), value: 'c'}]"),
    'labels',
  ],
])('%#: a slip in a MutatingAdmissionPolicy is found', async (mutation, meant) => {
  expect(await mutating(mutation)).toEqual([expect.stringContaining(`did you mean "${meant}"?`)]);
});

test("the manual's mutations draw no warning", async () => {
  const recipes = Object.values(manual).flatMap(([first]) =>
    first?.kind === 'MutationRule' ? [] : (first?.spec?.mutations ?? first ?? []),
  );
  expect(recipes.length).toBeGreaterThan(4);
  expect(await mutating(...recipes)).toEqual([]);
  expect(await warnings(...manual.MutationRule)).toEqual([]);
});

test("a rule on a Pod's own resources must match pods/resize too", async () => {
  const expression = 'has(object.spec.resources.limits)';
  expect(await check([on('v1', 'pods', 'CREATE UPDATE')], expression)).toEqual([
    'spec.resources can also be written from Kubernetes 1.36 through "pods/resize", which the rule does not match; add it for UPDATE',
  ]);
  expect(await check([on('v1', 'pods pods/resize', 'CREATE UPDATE')], expression)).toEqual([]);
  expect(await check([on('v1', 'persistentvolumeclaims', 'CREATE UPDATE')], expression)).toEqual([]);
});

test.each([
  ['authentication.k8s.io/v1', 'tokenreviews', 1],
  ['authorization.k8s.io/v1', 'subjectaccessreviews selfsubjectrulesreviews', 2],
  ['authorization.k8s.io/v1', '*', 1],
  ['*/*', 'pods localsubjectaccessreviews', 1],
  ['*/*', '*', 0],
  ['lab.test/v1', 'tokenreviews codereviews', 0],
])('a rule on %s %s names %i kinds of review', async (version, resources, count) => {
  const rule = on(version, resources);
  const saying = (text) => Array(count).fill(expect.stringContaining(text));
  expect(await check([rule], 'true')).toEqual(saying('an admission policy never sees'));
  expect(await warnings(own('ReferenceRule', 'p', rule, { namespaces: '[]' }))).toEqual(
    saying('from Kubernetes 1.37'),
  );
});

test('a rule in code on reviews is warned of by its name', async () => {
  const kind = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview' };
  const rule = fromCode(defineValidation({ name: 'tokens', for: kind, validate() {} }));
  expect(await spellingWarnings([rule], schemas)).toEqual([
    expect.stringMatching(/^\[tokens\] the rule matches "tokenreviews"/),
  ]);
});

test('a match condition of an upstream kind cannot see the Namespace, even through a variable', async () => {
  const team = "namespaceObject.metadata.labels.team == 'a'";
  const matchConditions = [{ name: 'c', expression: team }];
  const saying = (text) => [expect.stringMatching(new RegExp(`^namespaceObject is null .*"c".*${text}`))];
  expect(await check(PODS, 'true', { matchConditions })).toEqual(saying('refuses every write'));
  const indirect = {
    variables: [{ name: 'v', expression: team }],
    matchConditions: [{ name: 'c', expression: 'variables.v' }],
    failurePolicy: 'Ignore',
  };
  expect(await check(PODS, 'true', indirect)).toEqual(saying('skips the policy'));
  const mutation = mutatingPolicy('p', PODS[0], { matchConditions, mutations: [apply('Object{}')] });
  expect(await warnings(mutation, mutatingBinding('p'))).toEqual(saying('into the mutation'));
  expect(await check(PODS, team, { variables: indirect.variables })).toEqual([]);
  expect(await warnings(own('ReferenceRule', 'p', PODS[0], { matchConditions, namespaces: '[]' }))).toEqual(
    [],
  );
});

const NAMES_CLASS = "JSONPatch{op: 'add', path: '/spec/priorityClassName', value: 'a'}";
const STALE = [expect.stringContaining('leaves its priority')];

test.each([
  [[patch(`[${NAMES_CLASS}]`)], STALE],
  [[apply("true ? Object{spec: Object.spec{priorityClassName: 'a'}} : Object{}")], STALE],
  [[patch(`object.spec.priority == 0 ? [${NAMES_CLASS}] : []`)], STALE],
  [[patch(`[${NAMES_CLASS}]`), patch("[JSONPatch{op: 'remove', path: '/spec/priority'}]")], []],
  [[apply("Object{spec: Object.spec{priorityClassName: 'a', priority: 5}}")], []],
  [[patch(`[${NAMES_CLASS.replace('add', 'test')}]`)], []],
  [[apply("Object{metadata: Object.metadata{labels: {'a': object.spec.priorityClassName}}}")], []],
])("%#: a mutation of a Pod's priority class must not leave its priority", async (mutations, expected) => {
  expect(await mutating(...mutations)).toEqual(expected);
});

test('nor must a MutationRule, but a template has no priority to leave', async () => {
  const setting = (rule, ...mutations) => warnings(own('MutationRule', 'p', rule, { mutations }));
  const named = { path: '/spec/priorityClassName', value: "'a'" };
  const priority = { path: '/spec/priority', value: '5' };
  expect(await setting(PODS[0], named)).toEqual(STALE);
  expect(await setting(PODS[0], named, priority)).toEqual(STALE);
  expect(await setting(PODS[0], named, { ...priority, overwrite: true })).toEqual([]);
  expect(await setting(BOTH[1], { ...named, path: `/spec/template${named.path}` })).toEqual([]);
  expect(await setting(on('other.test/v1', 'things'), named)).toEqual([]);
});

test('each pitfall has its line and column, and can be silenced', async () => {
  const text = (ignored) => `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: { name: p, annotations: { scopegate.dev/ignore-fields: '${ignored}' } }
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - { apiGroups: ['*'], apiVersions: [v1], operations: [CREATE], resources: [pods, tokenreviews] }
  matchConditions: [{ name: c, expression: true && has(namespaceObject.metadata.labels) }]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: { expression: "Object{spec: Object.spec{priorityClassName: 'a'}}" }
---
${JSON.stringify(mutatingBinding('p'))}`;
  const places = async (ignored) =>
    (await spellingWarnings(loadText(text(ignored)).rules, schemas)).map((it) => it.split(': ')[0]);
  expect(await places('')).toEqual(['policy.yaml:8:88', 'policy.yaml:9:56', 'policy.yaml:12:67']);
  expect(await places('tokenreviews namespaceObject priorityClassName')).toEqual([]);
});
