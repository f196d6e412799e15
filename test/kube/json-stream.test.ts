import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonScanner, JsonSplitter, parse } from '../../src/kube/json-stream.js';
import { makeRoom } from '../../src/runtime/garbage.js';
import { copyJson } from '../../src/runtime/json.js';
import { sizeOf } from '../../src/runtime/size.js';

const text = fc.string({ unit: fc.constantFrom(...'"\\{}[],\né😀a') });
const objects = fc.array(fc.record({ text, nested: fc.jsonValue({ maxDepth: 3 }), items: fc.array(text) }));
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function split(splitter, json, lengths) {
  const bytes = Buffer.from(json);
  const found = [];
  for (let at = 0, turn = 0; at < bytes.length;) {
    const { texts } = splitter.push(bytes.subarray(at, (at += lengths[turn++ % lengths.length])));
    found.push(...texts.map(parse));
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

test('knows before parsing no less than the result takes, and is not fooled by punctuation in strings', () => {
  const scanned = (value, length) => {
    const [scanner, bytes] = [new JsonScanner(), Buffer.from(JSON.stringify(value))];
    let size = 0;
    for (let at = 0; at < bytes.length; at += length) size += scanner.scan(bytes.subarray(at, at + length));
    return size;
  };
  const property = fc.property(objects, fc.integer({ min: 1, max: 40 }), (value, length) => {
    expect(scanned(value, length)).toBeGreaterThanOrEqual(sizeOf(value));
    expect(scanned(value, length)).toBe(scanned(value, 1e9));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(scanned('{},'.repeat(1000), 7)).toBeLessThan(3100);
  expect(scanned(Array(1000).fill({}), 7)).toBeGreaterThan(64_000);
});

const scannedWhole = (json) => new JsonScanner().scan(Buffer.from(json));

test.each(['{"999":0}', '{"0":0,"1000":{},"2000":0}', '{"9\\u00399":0}'])(
  'counts the slots that V8 sets aside when %s is copied',
  (map) => {
    const json = `[${Array(2000).fill(map)}]`;
    // With a collection on each side, only what the copy holds is counted.
    makeRoom(24 << 20);
    const before = process.memoryUsage().heapUsed;
    const copy = copyJson(JSON.parse(json));
    makeRoom(24 << 20);
    const taken = process.memoryUsage().heapUsed - before;
    expect(sizeOf(copy)).toBeGreaterThan(taken / 2);
    expect(scannedWhole(json)).toBeGreaterThanOrEqual(sizeOf(copy));
  },
);

test('counts those slots once for each map, and only for keys that are small numbers', () => {
  const vlans = Object.fromEntries(Array.from({ length: 4096 }, (_, id) => [id, { name: '999' }]));
  expect(scannedWhole(JSON.stringify(vlans))).toBeLessThan(1 << 20);
  expect(sizeOf(vlans)).toBeLessThan(1 << 20);
  expect(scannedWhole('{"999.conf":0,"65535":0}')).toBeLessThan(300);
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
