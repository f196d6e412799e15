import { expect, test } from 'vitest';
import { Activation, compile, type Program } from '../../src/cel/index.js';
import { offencesOf } from '../../src/offences/offences.js';
import { difference } from '../../src/rules/existing/worse.js';
import { denying, inShop, occupied } from '../rules/occupied.js';
import { generate } from '../cel/generate.js';
import { outcomeOf, recorded } from '../cel/outcome.js';
import type { Loose } from '../support/workloads.js';

const stored = (): Loose =>
  inShop('Pod', 'web', {
    hostNetwork: true,
    hostname: 'hunter2',
    priority: 31337,
    containers: [
      {
        name: 'a',
        image: 'app',
        volumeMounts: [{ name: 'gone', mountPath: '/m' }],
      },
    ],
    tolerations: [{ tolerationSeconds: 90 }, { tolerationSeconds: 1 }],
    volumes: [
      { name: 'share', nfs: { server: 's', path: '/app' } },
      { name: 'logs', hostPath: { path: '/var/log' } },
    ],
  });

const judging = (expression: string) =>
  occupied(denying('rule', expression, undefined, { variables: [{ name: 'none', expression: 'dyn([])' }] }))
    .write;

const newImage = ({ containers }) => (containers[0].image = 'other');
const widen = ({ volumes }) => (volumes[1].hostPath.path = '/');
const repeat = ({ tolerations }) => (tolerations[1] = tolerations[0]);
const eachContainer = (sound: string) => `object.spec.containers.all(c, ${sound})`;
const eachVolume = (sound: string) => `object.spec.volumes.all(v, ${sound})`;

test.each<[string, (spec: Loose) => unknown]>([
  // A volume that is not of a listed type.
  [eachVolume('has(v.configMap) || has(v.secret)'), widen],
  [
    eachVolume('v.?configMap.?name.hasValue()'),
    ({ volumes }) => (volumes[0] = { ...volumes[1], name: 'share' }),
  ],
  // A search with nothing to go through.
  [eachContainer('variables.none.exists(r, c.image.startsWith(r))'), newImage],
  [eachContainer('size(variables.none.filter(r, c.image.startsWith(r)) + []) > 0'), newImage],
  [eachContainer("string(variables.none.exists(r, c.image.startsWith(r))) == 'true'"), newImage],
  [eachContainer("c.image.findAll(':.*').exists(tag, tag != ':latest')"), newImage],
  [
    eachContainer('c.volumeMounts.all(m, object.spec.volumes.exists(v, v.name == m.name))'),
    ({ containers }) => (containers[0].volumeMounts[0].name = 'other'),
  ],
  // Equal items.
  ['object.spec.tolerations.map(t, t.tolerationSeconds).sum() < 60', ({ tolerations: it }) => it.push(it[0])],
  ['[0, 1].all(i, object.spec.tolerations[i].tolerationSeconds < 60)', repeat],
  // A presence that only an optional tests.
  [eachVolume('v.?hostPath.optMap(h, false).orValue(true)'), widen],
  [eachVolume('v.?hostPath.optMap(h, 1).orValue(0) == 0'), widen],
  // The lists extension.
  ["object.spec.containers.map(c, c.image).distinct().all(i, i == 'sound')", newImage],
  ["object.spec.containers.map(c, [c.image]).flatten().sort() == ['sound']", newImage],
  [eachContainer("['sound'].includes(c.image)"), newImage],
  ['object.spec.volumes.sortBy(v, v.name).all(v, !has(v.hostPath))', widen],
  ["object.spec.volumes.sortBy(v, v.name)[0].hostPath.path == '/tmp'", widen],
  ['lists.range(size(object.spec.volumes)).all(i, !has(object.spec.volumes[i].hostPath))', widen],
  ['object.spec.volumes.reverse().slice(0, 1).all(v, !has(v.hostPath))', widen],
  // What an error cuts off.
  [eachContainer("c.absent == 1 ? c.name == 'a' : c.image == 'app'"), newImage],
  [eachContainer("c.absent.?image.orValue(c.image) == 'app'"), newImage],
  [eachContainer('variables.none[0].all(r, !c.image.startsWith(r))'), newImage],
])('under %s, a changed offence is refused, and an unrelated edit is not', async (expression, worse) => {
  const allows = async (edit) => {
    const object = stored();
    edit(object.spec);
    return (await judging(expression)(object, { old: stored() })).allowed;
  };
  expect(await allows(({ containers }) => (containers[0].tty = true))).toBe(true);
  expect(await allows(worse)).toBe(false);
});

test.each([
  'has(object.spec.containers) ? object.spec.containers + object.spec.?initContainers.orValue([]) : []',
  'has(object.spec.initContainers) ? object.spec.containers + object.spec.initContainers : object.spec.containers',
  '!has(object.spec.initContainers) ? object.spec.containers : object.spec.containers + object.spec.initContainers',
])("in (%s), one list is no evidence against the other's items", async (list) => {
  const write = judging(`(${list}).all(c, c.image == 'sound')`);
  const pod = (main: object, init?: object) =>
    inShop('Pod', 'web', {
      containers: [{ name: 'main', image: 'app', ...main }],
      ...(init && { initContainers: [{ name: 'init', image: 'app', ...init }] }),
    });
  const allows = async (old, object) => (await write(object, { old })).allowed;
  expect(await allows(pod({}, {}), pod({ tty: true }, { tty: true }))).toBe(true);
  expect(await allows(pod({}), pod({}, { image: 'sound' }))).toBe(true);
  expect(await allows(pod({}, {}), pod({}))).toBe(true);
  expect(await allows(pod({}), pod({}, {}))).toBe(false);
  expect(await allows(pod({}, {}), pod({}, { image: 'other' }))).toBe(false);
});

test.each([
  "map(c, c.image).slice(0, 1).all(i, i == 'sound')",
  "map(c, c.image).reverse()[0] == 'sound'",
  "map(c, c.image).distinct()[0] == 'sound'",
  "map(c, [c.image]).flatten()[0] == 'sound'",
  "map(c, c.image).first().value() == 'sound'",
  "sortBy(c, 0)[0].image == 'sound'",
])('under containers.%s, moving another offender into the judged place is refused', async (rest) => {
  const pod = (names: string) =>
    inShop('Pod', 'web', { containers: [...names].map((name) => ({ name, image: name })) });
  const write = judging(`object.spec.containers.${rest}`);
  expect((await write(pod('ab'), { old: pod('ab') })).allowed).toBe(true);
  expect((await write(pod('ba'), { old: pod('ab') })).allowed).toBe(false);
});

test.each([
  "[object.spec.containers, object.spec.?initContainers.orValue([])].flatten().all(c, c.image.startsWith('ok'))",
  "[object.spec.containers, variables.none].flatten().filter(c, !c.image.startsWith('ok')).size() == 0",
  "object.spec.containers.map(c, [c.image]).flatten().all(i, i.startsWith('ok'))",
  "object.spec.containers.map(c, c.image).distinct().all(i, i.startsWith('ok'))",
  "!object.spec.containers.map(c, c.image).distinct().sort().exists(i, !i.startsWith('ok'))",
  "object.spec.containers.sortBy(c, c.name).reverse().all(c, c.image.startsWith('ok'))",
  "sets.contains(['ok', 'ok2'], object.spec.containers.map(c, c.image).distinct())",
])('under %s, each container is its own offender', async (expression) => {
  const pod = (images: Record<string, string>) =>
    inShop('Pod', 'web', { containers: Object.entries(images).map(([name, image]) => ({ name, image })) });
  const [write, old] = [judging(expression), { a: 'bad', b: 'worse', c: 'ok' }];
  const allows = async (images) => (await write(pod(images), { old: pod(old) })).allowed;
  const harmless = [
    { ...old, c: 'ok2' },
    { ...old, a: 'ok' },
    { ...old, d: 'ok' },
    { c: 'ok', ...old },
  ];
  for (const images of harmless) expect(await allows(images), JSON.stringify(images)).toBe(true);
  for (const images of [
    { ...old, c: 'bad' },
    { ...old, d: 'bad' },
    { ...old, a: 'worse' },
  ])
    expect(await allows(images), JSON.stringify(images)).toBe(false);
});

test.each([
  "map(c, c.image == 'ok' ? [] : object.spec.volumes).flatten().all(v, !has(v.hostPath))",
  "map(c, c.image != 'ok', object.spec.volumes).flatten().all(v, !has(v.hostPath))",
  "map(c, c.image == 'ok' ? [] : ['x']).flatten().size() == 0",
])('under containers.%s, an offence cannot move to another container', async (rest) => {
  const pod = (a: string, b: string) =>
    inShop('Pod', 'web', {
      ...stored().spec,
      containers: [
        { name: 'a', image: a },
        { name: 'b', image: b },
      ],
    });
  const write = judging(`object.spec.containers.${rest}`);
  expect((await write(pod('bad', 'ok'), { old: pod('bad', 'ok') })).allowed).toBe(true);
  expect((await write(pod('ok', 'bad'), { old: pod('bad', 'ok') })).allowed).toBe(false);
});

test('where offences are unknown, a volume that is not of a listed type cannot change either', () => {
  const program = compile(eachVolume('has(v.configMap)'), { names: ['object'], variables: new Map() });
  const violation: Loose = { rule: { traits: {} }, at: { program } };
  const after = (edit) => {
    const object = stored();
    edit(object.spec);
    return difference(violation, stored(), object);
  };
  expect(after(newImage)).toBeUndefined();
  expect(after(widen)).toEqual(['spec', 'volumes', 1, 'hostPath', 'path']);
});

test.each([
  ["!object.spec.hostNetwork && request.operation != 'UPDATE'", false],
  ["!object.spec.hostNetwork && (request.operation == 'CREATE' || request.name == 'mine')", false],
  ["!object.spec.hostNetwork || request.operation == 'CREATE' && request.name == 'mine'", true],
])('a stored offence does not excuse one of the request, in %s', async (expression, allowed) => {
  expect(await judging(expression)(stored(), { old: stored() })).toMatchObject({ allowed });
});

test.each([
  [eachContainer("object.spec.hostname.split(',').all(k, k in c.resources)"), 'spec.containers[0].resources'],
  [eachContainer('{object.spec.hostname: 1}.all(k, k in c.resources)'), 'spec.containers[0].resources'],
  ['oldObject.spec.hostname in object.metadata.labels', 'metadata.labels'],
  [eachContainer("c.args[object.spec.priority] == ''"), 'spec.containers[0].args'],
  ['object.spec.absent.all(x, x == object.spec.hostname)', 'spec.absent'],
  [eachVolume('size(v) == 0 || !has(v.hostPath)'), 'spec.volumes[1].hostPath'],
])('%s names %s, and no value', async (expression, field) => {
  const { findings } = await judging(expression)(stored(), { old: stored() });
  expect(findings.map(({ fields }) => fields?.join())).toEqual([field]);
});

/** The offences of the last expression. Each may use those before it, as `variables.v0` and so on. */
function explain(object: unknown, ...sources: string[]) {
  const variables = new Map<string, Program>();
  for (const source of sources)
    variables.set(`v${variables.size}`, compile(source, { names: ['object'], variables }));
  const setting = { activation: new Activation({ object }).fork(), schema: undefined, secretParams: false };
  return offencesOf([...variables.values()].at(-1)!, setting);
}

const doubling = (twice: (variable: string) => string, count: number) =>
  Array.from({ length: count }, (_, at) => twice(`variables.v${at}`));

test.each([
  [1000, ['object.all(x, x < 0)', 'object.all(x, variables.v0)']],
  [1, ['object[0] < 0', ...doubling((it) => `${it} && ${it}`, 21)]],
  [1, ['1', ...doubling((it) => `dyn({'a': ${it}, 'b': ${it}})`, 21), 'type(variables.v21) == int']],
  [6000, ['object + []', 'object.all(i, x, variables.v0[i] < 0)']],
  [4000, ['object.exists(x, x < 0) ? [] : object + []', 'variables.v0.all(x, x > 0)']],
])('what is cheap to judge but not to explain meets the work limit, case %#', (length, sources) => {
  expect(explain([...Array(length).keys()], ...sources)?.length).toBeUndefined();
});

test('every generated expression that fails is explained', () => {
  const object = JSON.parse(recorded.objectJson);
  const failing = generate(1, 3000, () => '').filter(
    (it) => !/variables|request|oldObject/.test(it) && /false|error/.test(outcomeOf(it).result),
  );
  expect(failing.length).toBeGreaterThan(1000);
  expect(failing.filter((it) => !explain(object, it)?.length)).toEqual([]);
});

test('a search with nothing to go through names no index of a map', () => {
  const search = 'dyn([]).exists(b, b.all(key, value, object.labels[?key] == optional.of(value)))';
  const named = explain({ labels: { app: 'web' } }, search)?.filter((it) => it.named);
  expect(named?.map(({ field }) => field)).toEqual([['labels']]);
});
