import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { encodeReview } from '../../src/admission/review.js';
import { configFrom } from '../../src/config/load.js';
import { defineMutation, defineValidation, testRule } from '../../src/index.js';
import { guessResource } from '../../src/kube/resources.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { NO_LICENSE } from '../../src/license/license.js';
import { decide } from '../../src/rules/decide.js';
import { fromCode } from '../../src/rules/kinds/code-rule.js';
import { requestFor } from '../../src/rules/request.js';
import { Snapshot, SnapshotSource } from '../../src/rules/snapshot.js';
import { Scope } from '../../src/scope/scope.js';
import { binding, load, on, own, policy } from './documents.js';

const THING = { apiVersion: 'lab.test/v1', kind: 'Thing' };
const things = on('lab.test/v1', 'things', 'CREATE UPDATE');
const thing = (spec: object = {}, metadata = {}) => ({
  ...THING,
  metadata: { name: 't', namespace: 'shop', ...metadata },
  spec,
});
const validation = (validate, more = {}) => defineValidation({ name: 'code', for: THING, validate, ...more });
const mutation = (mutate, more = {}) => defineMutation({ name: 'code', for: THING, mutate, ...more });

function judge(rules, objects, timeoutMs?: number) {
  const cluster = new StaticCluster(
    ['shop', 'other'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
  );
  const scope = new Scope(configFrom({ scope: { namespaces: ['shop'] } }), cluster);
  const deps = {
    instance: 'scopegate',
    snapshots: new SnapshotSource(new Snapshot(rules.map((rule) => (rule.steps ? rule : fromCode(rule))))),
    scope,
    cluster,
    license: NO_LICENSE,
  };
  return decide(deps, rules[0].phase, requestFor(guessResource(THING), objects, { username: 'ann' }), {
    timeoutMs,
  });
}

describe('a rule in code', () => {
  test('is not run on an object that fails its schema, and the denial names the field', async () => {
    const schema = z.object({ spec: z.object({ size: z.number() }) });
    const rule = validation(({ object, warn }) => warn(`ran with ${object.spec.extra}`), { schema });
    expect(await testRule(rule, { object: thing({ size: 'big' }) })).toMatchObject({
      denials: [expect.stringMatching(/^spec\.size: /)],
      warnings: [],
    });
    expect(await testRule(rule, { object: thing({ size: 1, extra: 'x' }) })).toMatchObject({
      allowed: true,
      warnings: ['ran with x'],
    });
  });

  test('gets the old object, the reader and the licence from testRule', async () => {
    const rule = validation(async ({ object, oldObject, reader, license, deny }) => {
      if (oldObject && oldObject.spec.size !== object.spec.size) deny('immutable');
      if (!(await reader.find({ ...THING, namespace: 'db', name: 'peer' }))) deny('no peer');
      if (!(await license.check('peers')).licensed) deny('unlicensed');
    });
    const object = thing({ size: 1 });
    expect((await testRule(rule, { object, oldObject: thing() })).denials).toEqual([
      'immutable',
      'no peer',
      'unlicensed',
    ]);
    const cluster = [thing({}, { namespace: 'db', name: 'peer' })];
    expect((await testRule(rule, { object, cluster, features: ['peers'] })).denials).toEqual([]);
    await expect(testRule(rule, { oldObject: object })).rejects.toThrow('does not match a DELETE of a Thing');
  });

  test('edits a draft, which becomes a patch of leaves', async () => {
    const object = thing(JSON.parse('{"big":9007199254740993,"old":1,"__proto__":{"a":1}}'));
    const rule = mutation(({ object: { spec } }) => Object.assign(spec, { old: undefined, at: new Date(0) }));
    expect((await testRule(rule, { object })).patch).toEqual([
      { op: 'remove', path: '/spec/old' },
      { op: 'add', path: '/spec/at', value: '1970-01-01T00:00:00.000Z' },
    ]);
    expect(object.spec).toHaveProperty('old');
  });

  test.each(['Fail', 'Ignore'])(
    'that throws is settled by failurePolicy %s, and its edits are dropped',
    async (failurePolicy) => {
      const broken = ({ object }) => {
        object.spec.half = true;
        throw new Error('broken');
      };
      const rules = [mutation(broken, { failurePolicy }), mutation(({ object }) => (object.spec.next = 1))];
      expect(await judge(rules, { object: thing() })).toMatchObject({
        allowed: failurePolicy === 'Ignore',
        results: [{ outcome: 'error', message: 'broken' }, { outcome: 'pass' }],
        patch: [{ path: '/spec/next' }],
      });
    },
  );

  describe.each([
    ['validating', validation],
    ['mutating', mutation],
  ])('%s, that overruns', (_, define) => {
    test.each(['Fail', 'Ignore'])('is aborted under %s, and holds up no other', async (failurePolicy) => {
      let signal: AbortSignal | undefined;
      const hangs = define((context) => new Promise(() => (signal = context.signal)), { failurePolicy });
      const other = define(({ warn }) => warn('ran'), { name: 'other' });
      const decision = await judge([hangs, other], { object: thing() }, 100);
      expect(decision).toMatchObject({
        allowed: failurePolicy === 'Ignore',
        results: [
          { outcome: 'error', message: expect.stringContaining('took longer than') },
          { outcome: 'fail' },
        ],
      });
      expect(decision.findings.at(-1)).toMatchObject({ rule: 'other', message: 'ran' });
      expect(signal?.aborted).toBe(true);
    });
  });
});

describe.each(['Fail', 'Ignore'])('an object nested 10,000 deep, under failurePolicy %s', (failurePolicy) => {
  const deep = () => JSON.parse(`${'{"a":'.repeat(10_000)}1${'}'.repeat(10_000)}`);
  const validations = [{ expression: 'object.spec == oldObject.spec' }];
  const compare = policy('p', { failurePolicy, matchConstraints: { resourceRules: [things] }, validations });
  const copy = own('MutationRule', 'm', things, {
    failurePolicy,
    mutations: [{ path: '/copy', value: 'object.spec' }],
  });

  test.each([
    ['a policy', load(compare, binding('p')).rules[0]],
    ['a MutationRule', load(copy).rules[0]],
    ['a validation in code', validation(({ object }) => JSON.stringify(object), { failurePolicy })],
    ['a mutation in code', mutation(() => {}, { failurePolicy })],
  ])('is settled for %s', async (_, rule) => {
    const deleting = { deletionTimestamp: '2026-01-01T00:00:00Z' };
    const objects = {
      object: thing(deep(), deleting),
      oldObject: thing(deep(), { ...deleting, finalizers: ['a/b'] }),
    };
    const { response } = JSON.parse(encodeReview('uid', await judge([rule], objects)));
    expect(response.allowed).toBe(failurePolicy === 'Ignore');
    expect(response.patch).toBeUndefined();
  });
});

describe('a ReferenceRule', () => {
  const reference = (spec = {}) =>
    load(own('ReferenceRule', 'r', things, { namespaces: 'object.spec.to', ...spec })).rules;

  test('names each target that is unmanaged or missing, once', async () => {
    const { findings } = await judge(reference(), {
      object: thing({ to: ['', 'shop', 'other', 'gone', 'gone', '../x'] }),
    });
    expect(findings.map(({ message }) => /"(.*)"/.exec(message)?.[1])).toEqual(['other', 'gone', '../x']);
  });

  test.each([[['other']], ['no list'], [[1]], [Array.from({ length: 101 }, (_, i) => `n${i}`)]])(
    'refuses only under Deny: case %#',
    async (to) => {
      expect((await judge(reference(), { object: thing({ to }) })).allowed).toBe(false);
      expect((await judge(reference({ action: 'Warn' }), { object: thing({ to }) })).allowed).toBe(true);
    },
  );

  test('takes an untyped condition, and checks its value', async () => {
    const rules = reference({ matchConditions: [{ name: 'on', expression: 'object.spec.enabled' }] });
    const messages = async (enabled) =>
      (await judge(rules, { object: thing({ to: ['other'], enabled }) })).findings.map((it) => it.message);
    expect(await messages(false)).toEqual([]);
    expect(await messages(true)).toEqual([expect.stringContaining('"other"')]);
    expect(await messages('yes')).toEqual([expect.stringContaining('did not give a bool')]);
  });
});

test('removing a finalizer passes only during deletion, and only with no other change', async () => {
  const rules = [validation(({ deny }) => deny('no'))];
  const deleting = { deletionTimestamp: '2026-01-01T00:00:00Z' };
  const allowed = async (spec, metadata, finalizers: string[] = []) => {
    const oldObject = thing({}, { ...metadata, finalizers: ['a/b', 'c/d'] });
    return (await judge(rules, { object: thing(spec, { ...metadata, finalizers }), oldObject })).allowed;
  };
  expect(await allowed({}, deleting, ['c/d'])).toBe(true);
  expect(await allowed({}, deleting, ['e/f'])).toBe(false);
  expect(await allowed({ size: 1 }, deleting)).toBe(false);
  expect(await allowed({}, {})).toBe(false);
});
