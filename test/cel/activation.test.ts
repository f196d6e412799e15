import { describe, expect, test } from 'vitest';
import { meter } from '../../src/cel/cost.js';
import { Activation, CelCostError, CelError, compile, toJson } from '../../src/cel/index.js';

const names = ['object'];
const run = (source: string, object: unknown = null) =>
  new Activation({ object }).evaluate(compile(source, { names }));
const range = (length: number) => Array.from({ length }, (_, i) => i);

test('a variable is evaluated only if it is used, and then once', () => {
  let reads = 0;
  const object = {
    get n() {
      return ++reads;
    },
  };
  const variables = new Map([['n', compile('object.n', { names })]]);
  const activation = new Activation({ object });
  activation.evaluate(compile('true || variables.n == 1', { names, variables }));
  expect(reads).toBe(0);
  expect(activation.evaluate(compile('variables.n + variables.n', { names, variables }))).toBe(2);
});

test('the expressions of a policy share one budget', () => {
  const program = compile('sets.intersects(object, object)', { names });
  const activation = new Activation({ object: range(990) });
  for (let i = 0; i < 10; i++) expect(activation.evaluate(program)).toBe(true);
  expect(() => activation.evaluate(program)).toThrow(CelCostError);
  expect(new Activation({ object: range(990) }).evaluate(program)).toBe(true);
});

describe('work that the API server prices at next to nothing is still bounded', () => {
  const doubling = (start: string, step: string) => `[${start}]${`.map(x, ${step})`.repeat(40)}`;
  const object = { list: range(50_000), text: 'a'.repeat(100_000), huge: '1e999999999' };

  test.each([
    `${doubling('object.list', 'x + x')}.size() > 0`,
    `${doubling('object.text', 'x + x')}.size() > 0`,
    `${doubling('1', '[x, x]').replace('[1]', '[dyn(1)]').replaceAll('[x, x]', 'dyn([x, x])')}.all(y, y == y)`,
    "object.text.replace('a', object.text) == ''",
    'object.list.all(x, !(-1 in object.list))',
    "quantity(object.huge).isLessThan(quantity('1'))",
    "'%.999999999f'.format([1.5]) == ''",
    "object.text.findAll('(ab{500})?a').size() > 0",
  ])('%#', (source) => {
    expect(() => run(`${source} || true`, object)).toThrow(CelCostError);
  });
});

describe('work does not depend on what is cached', () => {
  const matchAny = 'object.images.all(i, object.patterns.exists(p, i.matches(p)))';
  const patterns = (count: number, tag: string) =>
    range(count).map(
      (i) =>
        `^registry-${i}\\.${tag}\\.example\\.com/[a-z0-9]+([._/-][a-z0-9]+)*(:[a-z0-9.]+)?@sha256:[a-f0-9]{64}$`,
    );

  test('120 image regexes admit a Pod of 20 containers, the first time too', () => {
    const images = range(20).map(() => `registry-119.a.example.com/web@sha256:${'0'.repeat(64)}`);
    const object = { images, patterns: patterns(120, 'a') };
    expect([run(matchAny, object), run(matchAny, object)]).toEqual([true, true]);
  });

  test.each([
    [matchAny, { images: ['x'], patterns: patterns(3, 'b') }],
    ["'a'.matches(object) || true", '(unclosed'],
    ['timestamp(0).getHours(object)', 'Asia/Tokyo'],
    ["timestamp(0).getHours('Asia/Seoul') + timestamp(0).getHours('Asia/Seoul')", null],
  ])('%s', (source, object) => {
    const workLeft = () => (run(source, object), meter.work);
    expect(workLeft()).toBe(workLeft());
  });

  test('more regexes than the budget pays for are refused every time', () => {
    const object = { images: ['x'], patterns: range(120).map((i) => `${i}${'a'.repeat(900)}`) };
    for (let i = 0; i < 2; i++) expect(() => run(matchAny, object)).toThrow(CelCostError);
  });
});

test('data nested 10,000 deep is an error, not a crash', () => {
  const deep = () => JSON.parse(`${'{"a":'.repeat(10_000)}1${'}'.repeat(10_000)}`);
  expect(() => run('object[0] == object[1]', [deep(), deep()])).toThrow(CelError);
  expect(() => toJson(deep())).toThrow(CelError);
});

test.each([
  ...'int uint double bool duration timestamp quantity url ip cidr semver'
    .split(' ')
    .map((name) => `${name}(object.s)`),
  'object[object.s]',
  "'a'.matches(object.s)",
  'object.s + 1',
  'object.s.format([1])',
  'timestamp(0).getHours(object.s)',
  '[1, 2].transformMapEntry(i, v, {object.s: v})',
])('the error of %s does not repeat the data', (source) => {
  expect(() => run(source, { s: '(%hunter2' })).toThrow(
    expect.objectContaining({ name: 'CelError', message: expect.not.stringContaining('unter2') }),
  );
});

describe('toJson', () => {
  test.each([
    ["{'a': [1.0, 2.5]}", { a: [1, 2.5] }],
    ['optional.of(7u)', 7],
    ['optional.none()', undefined],
    [
      "[dyn(null), dyn(b'a'), dyn(duration('1m')), dyn(timestamp(0))]",
      [null, 'YQ==', '60s', '1970-01-01T00:00:00Z'],
    ],
  ])('%s', (source, json) => {
    expect(toJson(run(source))).toEqual(json);
  });

  test('__proto__ is an ordinary key', () => {
    expect(JSON.stringify(toJson(run("{'__proto__': {'a': 1}}")))).toBe('{"__proto__":{"a":1}}');
  });

  test.each(['{1: 2}', '1.0 / 0.0', '9007199254740993', "quantity('1')", '[optional.none()]'])(
    '%s has no JSON form',
    (source) => {
      const value = run(source);
      expect(() => toJson(value)).toThrow(CelError);
    },
  );
});
