import { expect, test } from 'vitest';
import { parseDocuments } from '../../src/manifests/yaml.js';

test('a quoted string or a flow list may go on at any indentation, as in kubectl', () => {
  const [source] = parseDocuments('v:\n  - e: "a ||\n    b &&\nc"\n    l: [\n    x,\n  w]\n    m: z\n', 'f');
  expect(source?.value).toEqual({ v: [{ e: 'a || b && c', l: ['x', 'w'], m: 'z' }] });
  expect(source?.place(['v', 0, 'm'])).toBe('f:8:5');
});

test('an unclosed quote is still reported on its own line', () => {
  expect(() => parseDocuments('a:\n  b: "x\n  c: 1\n  d: "y"\n', 'f')).toThrow(/^f:2:/);
});
