import { describe, expect, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { defineMutation, defineValidation, testRule } from '../../src/index.js';
import { guessResource } from '../../src/kube/resources.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { NO_LICENSE } from '../../src/license/license.js';
import { Metrics } from '../../src/ops/metrics.js';
import { admit } from '../../src/rules/admit.js';
import { fromCode } from '../../src/rules/kinds/code-rule.js';
import { Resolver } from '../../src/rules/resolve/resolver.js';
import { Snapshot, SnapshotSource } from '../../src/rules/snapshot.js';
import { traceOf } from '../../src/rules/trace.js';
import { Scope } from '../../src/scope/scope.js';
import { binding, load, on, own, policy } from './documents.js';

const THING = { apiVersion: 'lab.test/v1', kind: 'Thing' };
const things = on('lab.test/v1', 'things');
const thing = (spec = {}, metadata = {}) => ({
  ...THING,
  metadata: { name: 't', namespace: 'shop', ...metadata },
  spec,
});
const SHOP = {
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'shop', annotations: { team: 'retail' } },
};

function checking(name: string, expression: string, spec = {}, match = {}) {
  const matchConstraints = { resourceRules: [things], ...match };
  return load(policy(name, { matchConstraints, validations: [{ expression }], ...spec }), binding(name))
    .rules[0];
}
const code = (validate, more = {}) => defineValidation({ name: 'code', for: THING, validate, ...more });

function dependenciesOf(rules) {
  const cluster = new StaticCluster([SHOP]);
  const scope = new Scope(configFrom({ scope: { namespaces: ['shop'] } }), cluster);
  const snapshots = new SnapshotSource(new Snapshot(rules));
  return {
    instance: 'scopegate',
    snapshots,
    scope,
    cluster,
    license: NO_LICENSE,
  };
}
const write = (object) => ({ resource: guessResource(object), object, user: { username: 'ann' } });
const judge = (rules, object, options = {}) => admit(dependenciesOf(rules), write(object), options);

test('a trace has every rule, with the reason that it did not refuse', async () => {
  const rules = [
    checking('passes', 'true'),
    checking('fails', 'false'),
    checking('errs', 'object.spec.absent == 1', { failurePolicy: 'Ignore' }),
    checking('pods', 'false', {}, { resourceRules: [on('v1', 'pods')] }),
    checking('labelled', 'false', {}, { objectSelector: { matchLabels: { a: 'b' } } }),
    checking('gold', 'false', {}, { namespaceSelector: { matchLabels: { tier: 'gold' } } }),
    checking('conditional', 'false', {
      matchConditions: [{ name: 'big', expression: 'has(object.spec.big)' }],
    }),
  ];
  const trace = async (object) => {
    const { results, request } = await judge(rules, object, { trace: true });
    return traceOf(results, request).map(({ rule, outcome, reason }) => `${rule} ${outcome} ${reason ?? ''}`);
  };
  expect(await trace(thing())).toEqual([
    'passes passed ',
    'fails failed failed expression: false',
    expect.stringMatching(/^errs errored .*no such key: absent/),
    'pods skipped its resourceRules do not cover CREATE of things.lab.test in v1',
    'labelled skipped the object does not match its objectSelector a=b',
    'gold skipped the namespace does not match its namespaceSelector tier=gold',
    'conditional skipped the match condition "big" is false',
  ]);
  expect(await trace(thing({}, { namespace: 'other' }))).toContain(
    'fails skipped the namespace is not managed',
  );
});

test.each([
  ['a validation', 'int(object.spec.x) > 0', {}],
  ['a match condition', 'true', { matchConditions: [{ name: 'c', expression: 'int(object.spec.x) > 0' }] }],
  [
    'an annotation',
    'true',
    { auditAnnotations: [{ key: 'k', valueExpression: 'string(int(object.spec.x))' }] },
  ],
])('an error in %s is counted, even where it is ignored', async (_, expression, spec) => {
  const decision = await judge(
    [checking('p', expression, { failurePolicy: 'Ignore', ...spec })],
    thing({ x: 'text' }),
  );
  const metrics = new Metrics();
  metrics.observe('validate', decision, 0);
  expect(decision.allowed).toBe(true);
  expect(await metrics.registry.metrics()).toContain('scopegate_rule_failures_total{rule="p"} 1');
});

test('a request sees one snapshot, whatever is published meanwhile', async () => {
  const publishing = { ...code(() => deps.snapshots.publish(new Snapshot([]))), phase: 'mutate' };
  const deps = dependenciesOf([fromCode(publishing), checking('fails', 'false')]);
  expect((await admit(deps, write(thing()))).allowed).toBe(false);
  expect((await admit(deps, write(thing()))).skipped).toBe('no-rules');
});

test('pausing before every expression changes no result', async () => {
  const spec = {
    matchConditions: [{ name: 'c', expression: 'has(object.spec)' }],
    validations: [{ expression: 'false', messageExpression: "'bad ' + string(object.metadata.name)" }],
  };
  let calls = 0;
  const pause = () => (calls++ % 2 === 0 ? Promise.resolve() : undefined);
  const { findings } = await judge([checking('p', 'true', spec)], thing(), {
    resolver: new Resolver({}, { budget: { pause } }),
  });
  expect(findings).toMatchObject([{ message: 'bad t' }]);
  expect(calls).toBe(10);
});

test("a mutation's objectSelector sees the labels that earlier ones set", async () => {
  const setting = (name: string, path: string, objectSelector?: object) =>
    own('MutationRule', name, things, {
      matchConstraints: { resourceRules: [things], objectSelector },
      mutations: [{ path, value: "'yes'", overwrite: true }],
    });
  const { rules } = load(
    setting('first', '/metadata/labels/mesh'),
    setting('gained', '/spec/gained', { matchLabels: { mesh: 'yes' } }),
    setting('lost', '/spec/lost', { matchLabels: { mesh: 'no' } }),
  );
  expect((await judge(rules, thing({}, { labels: { mesh: 'no' } }))).object.spec).toEqual({ gained: 'yes' });
});

describe('version paths', () => {
  const inVersion = (version: string) =>
    checking(version, 'false', {}, { resourceRules: [on(`lab.test/${version}`, 'things')] });
  const [v1, v2, v3] = ['v1', 'v2', 'v3'].map(inVersion);

  test('are named by version, in whatever order the rules come', () => {
    const names = (rules) =>
      new Snapshot(rules).versionPaths('validate').map(({ name, rules }) => [name, rules[0].name]);
    expect(names([v1])).toEqual([[undefined, 'v1']]);
    expect(names([v3, v1, v2])).toEqual([
      ['v3', 'v3'],
      ['v1', 'v1'],
      ['v2', 'v2'],
    ]);
  });

  test.each([undefined, '0', '1', '7', 'v1', 'v9'])(
    'path %s judges an unchanged rule in every snapshot',
    async (versionPath) => {
      for (const rules of [[v1], [v1, v2], [v2, v1], [v3, v2, v1]])
        expect((await judge(rules, thing(), { versionPath })).findings).toMatchObject([{ rule: 'v1' }]);
    },
  );

  test('keep a rule for every version from being run twice', async () => {
    const rules = [v1, checking('all', 'false', {}, { resourceRules: [on('lab.test/*', 'things')] })];
    expect((await judge(rules, thing(), { versionPath: 'v1' })).findings).toMatchObject([{ rule: 'v1' }]);
    expect((await judge(rules, thing(), { versionPath: 'any' })).findings).toMatchObject([{ rule: 'all' }]);
  });
});

describe('a rule in code', () => {
  test.each([
    ['object', ({ object }) => delete object.spec.bad],
    ['request', ({ request }) => delete request.object.spec.bad],
    ['namespaceObject', ({ namespaceObject }) => delete namespaceObject.metadata.annotations],
  ])('that edits its %s changes nothing for another', async (_, edit) => {
    const other = checking('p', '!has(object.spec.bad) || !has(namespaceObject.metadata.annotations)');
    const { findings } = await judge([fromCode(code(edit)), other], thing({ bad: true }));
    expect(findings).toMatchObject([{ rule: 'p', message: expect.stringContaining('failed expression') }]);
  });

  test.each([
    [Object.create(null)],
    [undefined],
    [Symbol('s')],
    [Object.assign(new Error(), { message: Object.create(null) })],
  ])('that throws what is no error is settled by its failure policy: case %#', async (thrown) => {
    const rule = code(() => Promise.reject(thrown));
    expect((await testRule(rule, { object: thing() })).denials).toEqual([expect.any(String)]);
  });

  test('gets the whole Namespace, even if it catches the wait for it', async () => {
    const rule = code((context) => {
      try {
        context.warn(context.namespaceObject.metadata.annotations.team);
      } catch {
        context.deny('caught');
      }
    });
    expect((await judge([fromCode(rule)], thing())).findings).toMatchObject([{ message: 'retail' }]);
  });

  test('is narrowed by its selectors', async () => {
    const selector = { matchLabels: { tier: 'gold' } };
    const rule = code(({ deny }) => deny('no'), { namespaceSelector: selector, objectSelector: selector });
    const labelled = { labels: selector.matchLabels };
    const cluster = [{ ...SHOP, metadata: { name: 'shop', ...labelled } }];
    expect((await testRule(rule, { object: thing({}, labelled), cluster })).allowed).toBe(false);
    expect((await testRule(rule, { object: thing({}, labelled) })).allowed).toBe(true);
    await expect(testRule(rule, { object: thing(), cluster })).rejects.toThrow('does not match');
    expect(() => code(() => {}, { objectSelector: { tier: 'gold' } })).toThrow('objectSelector');
  });

  test('asks the authorizer about the requester, and is never given a guess', async () => {
    const rule = code(async ({ authorizer, deny }) => {
      if (!(await authorizer.check({ verb: 'get', resource: 'secrets' })).allowed) deny('may not');
    });
    const access = ({ user, resourceAttributes }) => user === 'ann' && resourceAttributes.verb === 'get';
    const denials = async (more) => (await testRule(rule, { object: thing(), ...more })).denials;
    expect(await denials({ access, request: { userInfo: { username: 'ann' } } })).toEqual([]);
    expect(await denials({ access })).toEqual(['may not']);
    expect(await denials({})).toEqual([expect.stringContaining('cannot be known')]);
  });
});

test.each([defineValidation, defineMutation])(
  '%o may find more than a call has arguments',
  async (define) => {
    const body = ({ object, deny }) => object.spec.items.forEach(() => deny('bad item'));
    const rule = define({ name: 'each', for: THING, validate: body, mutate: body });
    const { denials } = await testRule(rule, { object: thing({ items: Array(200_000).fill(0) }) });
    expect(denials.length).toBe(200_000);
  },
);

test('a hand-made rule may give null for its findings', async () => {
  const rule = { ...code(() => {}), evaluate: () => ({ findings: null }) };
  expect(await testRule(rule, { object: thing() })).toMatchObject({ allowed: true });
});

test('a rule, or one that wraps it, may assign to what it is given', async () => {
  const inner = code((context) => {
    context.oldObject ??= context.object;
    context.warn(`${context.oldObject.kind} in ${context.namespaceObject.metadata.name}`);
  });
  const namespaceObject = { metadata: { name: 'other' } };
  const rule = { ...inner, evaluate: (input) => inner.evaluate(Object.assign(input, { namespaceObject })) };
  expect(await testRule(rule, { object: thing() })).toMatchObject({ warnings: ['Thing in other'] });
});
