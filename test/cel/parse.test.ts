import { expect, test } from 'vitest';
import { Activation, CelCompileError, CelError, compile } from '../../src/cel/index.js';
import { parse } from '../../src/cel/syntax/parse.js';
import { generate, seeded } from './generate.js';

const names = ['object', 'oldObject', 'request'];

test('a message literal has a dotted type, and fields that may be optional', () => {
  expect(parse('Object.spec.containers{name: 1, ?image: JSONPatch{},}')).toEqual({
    op: 'message',
    offset: 22,
    type: 'Object.spec.containers',
    fields: [
      { name: 'name', offset: 23, optional: false, value: { op: 'literal', offset: 29, value: 1 } },
      {
        name: 'image',
        offset: 33,
        optional: true,
        value: { op: 'message', offset: 49, type: 'JSONPatch', fields: [] },
      },
    ],
  });
});

// `^` marks the place that the error should point at.
test.each([
  ['a.^`b-c`', "write x['b-c']"],
  ["Object{^'a': 1}", 'expected a name'],
  ['a.?b^{}', 'unexpected "{"'],
  ['(a)^{}', 'unexpected "{"'],
  ['a.?b^()', 'unexpected "("'],
  ['a ? b ^? 1 : 2 : 3', 'expected ":"'],
  ['f(1,^)', 'an argument is missing'],
  ['[1,^,]', 'unexpected ","'],
  ['[1 ^2]', 'expected "]"'],
  ['a.^', 'unexpected end; expected a name'],
  ['a.^in', 'expected a name'],
  ['a ^& b', 'did you mean "&&"?'],
  ['a ==^\u00a0b', 'character U+00A0'],
  ["a == ^'b\n'", 'not closed'],
  ['a.all(^namespace, true)', 'reserved word'],
  ['!^-a', 'parentheses'],
  ['// nothing^', 'unexpected end'],
])('%j is refused', (marked, message) => {
  expect(() => parse(marked.replace('^', ''))).toThrow(
    expect.objectContaining({ offset: marked.indexOf('^'), message: expect.stringContaining(message) }),
  );
});

test.each([
  ['(', ')'],
  ['[', ']'],
  ['{1:', '}'],
  ['dyn(', ')'],
  ['object[', ']'],
  ['-(', ')'],
  ['true?1:', ''],
  ['', '+1'],
  ['', '.a'],
  ['', '.map(x,x)'],
])('%s…%s nests as deep as in the API server, but not without end', (open, close) => {
  const nested = (depth) => `${open.repeat(depth)}object${close.repeat(depth)}`;
  expect(compile(nested(250), { names }).paths.has('object')).toBe(true);
  for (const depth of [601, 9000]) expect(() => parse(nested(depth))).toThrow('nested more than 600 deep');
});

test.each(["'", "'''\\", 'r"""a"', '1', '0.', 'a.', '//\n', '!', '`', 'A{a:', ' ', 'a||'])(
  'the longest run of %j is dealt with',
  (piece) => {
    const source = piece.repeat(Math.floor(100_000 / piece.length));
    expect(() => compile(source, { names }, 'bool')).toThrow(CelCompileError);
  },
);

test('damaged expressions are refused at a place within them, or run', () => {
  const { random, pick } = seeded(1);
  const pieces = [
    ...'()[]{}.,?:!-+\'"`\\ \n\0é😀\ud800',
    ..."in .? Object{ r' b' ''' 0x 1e u // && null".split(' '),
  ];
  const seen = { refused: 0, ran: 0 };
  for (let source of generate(1, 4000, () => '')) {
    for (let edits = pick([1, 1, 2, 5]); edits > 0; edits--) {
      const at = Math.floor(random() * source.length);
      source = source.slice(0, at) + pick(['', pick(pieces)]) + source.slice(at + pick([0, 1, 3]));
    }
    try {
      new Activation({}).evaluate(compile(source, { names }));
      seen.ran++;
    } catch (error) {
      if (error instanceof CelError) continue;
      if (!(error instanceof CelCompileError && error.offset >= 0 && error.offset <= source.length)) {
        throw new Error(`crashed on ${source}`, { cause: error });
      }
      seen.refused++;
    }
  }
  expect(Math.min(seen.refused, seen.ran)).toBeGreaterThan(200);
});
