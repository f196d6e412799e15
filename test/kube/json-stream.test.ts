import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonSplitter } from '../../src/kube/json-stream.js';

const text = fc.string({ unit: fc.constantFrom(...'"\\{}[],\né😀a') });
const objects = fc.array(fc.record({ text, nested: fc.jsonValue({ maxDepth: 3 }), items: fc.array(text) }));
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function split(splitter, json, lengths) {
  const bytes = Buffer.from(json);
  const found = [];
  for (let at = 0, turn = 0; at < bytes.length;) {
    found.push(...splitter.push(bytes.subarray(at, (at += lengths[turn++ % lengths.length]))));
  }
  return found;
}

test('gives the items of a list and the rest of it, wherever the chunks end', () => {
  const property = fc.property(objects, text, sizes, fc.boolean(), (items, token, lengths, pretty) => {
    const list = { kind: token, items, metadata: { continue: token } };
    const json = JSON.stringify(list, null, pretty ? 2 : 0);
    const splitter = new JsonSplitter('list');
    expect(split(splitter, json, lengths)).toEqual(JSON.parse(json).items);
    expect(splitter.end()).toEqual({ ...list, items: [] });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('gives the events of a watch, wherever the chunks end', () => {
  const property = fc.property(objects, sizes, (events, lengths) => {
    const lines = events.map((event) => `${JSON.stringify(event)}\n`);
    expect(split(new JsonSplitter('watch'), lines.join(''), lengths)).toEqual(
      lines.map((it) => JSON.parse(it)),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('takes null for no items', () => {
  const splitter = new JsonSplitter('list');
  expect(split(splitter, '{"metadata":{},"items":null}', [5])).toEqual([]);
  expect(splitter.end()).toEqual({ metadata: {}, items: null });
});

test('refuses a list that is cut short at any byte, and quotes none of it', () => {
  const json = '{"items":[{"data":"secret"},{}],"metadata":{}}';
  for (let length = 0; length < json.length; length++) {
    const splitter = new JsonSplitter('list');
    split(splitter, json.slice(0, length), [7]);
    expect(() => splitter.end()).toThrow(/^the API server sent something other than JSON$/);
  }
});
