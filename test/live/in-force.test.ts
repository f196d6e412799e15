import { setImmediate } from 'node:timers/promises';
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkWrite } from '../../src/live/check.js';
import { Compiler } from '../../src/live/compiler.js';
import { policiesInForce } from '../../src/live/in-force.js';
import { parseManifests } from '../../src/manifests/files.js';
import { compileSource } from '../../src/rules/loading/policy-files.js';
import { denyLabel, policyConfigMap, withTypo, yamlOf } from '../support/live.js';

const home = { instance: 'scopegate', namespace: 'own' };

/** The stored ConfigMaps, and one replica that has seen every write. */
function world(base = []) {
  const stored = new Map();
  const ground = { home, base, compiler: new Compiler({}) };
  let version = 0;
  const put = (object) => {
    const { name } = object.metadata;
    const uid = stored.get(name)?.metadata.uid ?? `uid-${version}`;
    stored.set(name, { ...object, metadata: { ...object.metadata, uid, resourceVersion: `${++version}` } });
  };
  const view = ({ linked, refused }) => ({
    rules: linked.rules.map(({ name }) => name),
    digests: linked.rules.map(({ digest }) => digest),
    refused: refused.map(({ source }) => source.name),
  });
  return {
    stored,
    ground,
    put,
    write: (name, content) => put(policyConfigMap(home, name, content)),
    async run() {
      const inForce = await policiesInForce(ground, [...stored.values()]);
      inForce.unstored.forEach(put);
      for (const { metadata } of inForce.orphans) stored.delete(metadata.name);
      return { ...inForce, ...view(inForce) };
    },
    restart: async () =>
      view(await policiesInForce({ ...ground, compiler: new Compiler({}) }, [...stored.values()].reverse())),
    check: async (name, content) =>
      (
        await checkWrite(ground, [...stored.values()], policyConfigMap(home, name, content), async () => [])
      ).findings.map(({ action, message }) => `${action} ${message}`),
  };
}

test('a bad text leaves the last accepted one in force, until the source is deleted', async () => {
  const { write, run, restart, stored } = world();
  write('a', denyLabel('one'));
  await run();
  write('a', withTypo(denyLabel('two')));
  expect(await run()).toMatchObject({ rules: ['one'], refused: ['a'] });
  expect((await restart()).rules).toEqual(['one']);

  stored.delete('a');
  write('a', withTypo(denyLabel('two')));
  expect(await run()).toMatchObject({ rules: [], refused: ['a'] });
  expect([...stored.keys()]).toEqual(['a']);
});

test('of two writes that raced, the earlier wins, and the loser keeps what it had', async () => {
  const { write, run } = world();
  write('a', denyLabel('old'));
  await run();
  write('b', denyLabel('same'));
  write('a', denyLabel('same'));
  expect(await run()).toMatchObject({ rules: ['old', 'same'], refused: ['a'] });
});

test('a name may not clash with the files, nor a param with that of another source', async () => {
  const { write, run, check } = world([
    compileSource(parseManifests(yamlOf(denyLabel('filed')), 'policy.yaml')),
  ]);
  const param = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'limits' } };
  write('z', [param]);
  await run();
  expect((await check('a', denyLabel('filed')))[0]).toMatch(
    /^Deny ConfigMap a: rules.yaml:4:3: .* at policy.yaml:1:1/,
  );
  expect((await check('a', [param]))[0]).toMatch(
    /^Deny ConfigMap a: .* already defined at ConfigMap z: rules.yaml/,
  );
});

test('a binding may find its policy in another source, and is only left idle when that goes', async () => {
  const { write, run, check, stored } = world();
  const [policy, binding] = denyLabel('one');
  expect((await check('a', [binding]))[0]).toMatch(/^Deny .* no ValidatingAdmissionPolicy is named "one"/);
  write('a', [binding, ...denyLabel('two')]);
  write('b', [policy]);
  expect(await run()).toMatchObject({ rules: ['one', 'two'], refused: [] });
  expect(await check('b', '')).toEqual([expect.stringMatching(/^Warn ConfigMap a: .* is named "one"/)]);
  stored.delete('b');
  expect(await run()).toMatchObject({ rules: ['two'], refused: [] });
});

test("a name with a new hash of kustomize's takes over, unless it shares nothing with the old one", async () => {
  const { write, run, check } = world();
  write('rules-t7m89ghk42', [...denyLabel('one'), ...denyLabel('dropped')]);
  write('rules-bbbbbbbbbb', denyLabel('unrelated'));
  await run();
  expect(await check('rules-2b4c5d6f7g', denyLabel('one', 'edited'))).toEqual([]);
  expect((await check('rules-production', denyLabel('one', 'edited')))[0]).toMatch(
    /^Deny .* already defined/,
  );
  write('rules-2b4c5d6f7g', denyLabel('one', 'edited'));
  expect(await run()).toMatchObject({
    rules: ['one', 'unrelated'],
    superseded: ['ConfigMap rules-t7m89ghk42: superseded by rules-2b4c5d6f7g; delete it'],
  });
});

test('a generated source that holds only params takes over too', async () => {
  const { write, run, check } = world();
  const limits = (max) => [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'limits' }, data: { max } },
  ];
  write('params-t7m89ghk42', limits('1'));
  await run();
  expect(await check('params-2b4c5d6f7g', limits('2'))).toEqual([]);
  write('params-2b4c5d6f7g', limits('2'));
  expect(await run()).toMatchObject({
    refused: [],
    superseded: ['ConfigMap params-t7m89ghk42: superseded by params-2b4c5d6f7g; delete it'],
  });
});

test('only the changed key is compiled again, and the other rules stay the same objects', async () => {
  const { write, run, ground } = world();
  for (const name of ['a', 'b', 'c']) write(name, denyLabel(name));
  const before = (await run()).linked.rules;
  write('b', denyLabel('b', 'edited'));
  await run();
  const after = (await run()).linked.rules;
  expect(ground.compiler.compilations).toBe(4);
  expect(after.map((rule, index) => rule === before[index])).toEqual([true, false, true]);
});

test('runs that overlap, as a check and a reload do, compile nothing again', async () => {
  const { write, run, ground } = world();
  write('a', denyLabel('a'));
  await run();
  const { compilations } = ground.compiler;
  await Promise.all([run(), run()]);
  await run();
  expect(ground.compiler.compilations).toBe(compilations);
});

test('a dry run, its repeat and the write itself compile the text once', async () => {
  const { write, run, check, ground } = world();
  for (let round = 0; round < 3; round++) await check('a', denyLabel('a'));
  write('a', denyLabel('a'));
  await run();
  expect(ground.compiler.compilations).toBe(1);
});

test('the check of a small text does not wait while a large one is compiled', async () => {
  const { check } = world();
  const large = Array.from({ length: 300 }, (_, index) => denyLabel(`p${index}`)).flat();
  const ended: string[] = [];
  await Promise.all([
    check('large', large).then(() => ended.push('large')),
    setImmediate()
      .then(() => check('small', denyLabel('small')))
      .then(() => ended.push('small')),
  ]);
  expect(ended).toEqual(['small', 'large']);
});

test("UTF-16 in binaryData is read and kept, and a folder's other files are passed over", async () => {
  const { put, write, run } = world();
  const binaryData = {
    'a.yaml': Buffer.from(`\ufeff${yamlOf(denyLabel('wide'))}`, 'utf16le').toString('base64'),
  };
  const data = { 'README.md': '# Ours\n\nRead: this: first', 'kustomization.yaml': 'resources: [a.yaml]' };
  put({ ...policyConfigMap(home, 'a', ''), data, binaryData });
  expect(await run()).toMatchObject({ rules: ['wide'], refused: [] });
  write('a', '[');
  expect(await run()).toMatchObject({ rules: ['wide'], refused: ['a'] });
});

test('a text whose copy would not fit in a ConfigMap is refused', async () => {
  const noise = `# ${randomBytes(1_100_000).toString('base64')}`;
  expect(await world().check('a', noise)).toEqual([expect.stringContaining('too large')]);
});

test('after any writes, a replica that has just started agrees with one that saw them all', async () => {
  const step = fc.record({
    source: fc.constantFrom('a', 'b', 'c', 'c-2b4c5d6f7g'),
    policies: fc.subarray(['x', 'y', 'z']),
    kind: fc.constantFrom('good', 'good', 'bad', 'bindings', 'policies', 'delete'),
    seen: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 10 }), async (steps) => {
    const { write, run, restart, stored } = world();
    for (const [index, { source, policies, kind, seen }] of steps.entries()) {
      const documents = policies.flatMap((name) => denyLabel(name, `v${index}`));
      const only = (odd) => documents.filter((_, at) => at % 2 === odd);
      const content = { good: documents, bad: withTypo(documents), policies: only(0), bindings: only(1) }[
        kind
      ];
      if (content === undefined) stored.delete(source);
      else write(source, content);
      if (!seen) continue;
      const { digests, rules } = await run();
      expect((await restart()).digests).toEqual(digests);
      expect(new Set(rules).size).toBe(rules.length);
      expect((await run()).unstored).toEqual([]);
    }
  });
  await fc.assert(property, { seed: 15, numRuns: 40 });
});
