import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Body } from '../../src/admission/body.js';
import { plainSize } from '../../src/admission/plain-size.js';
import { sizeOf } from '../../src/runtime/size.js';

async function bodyOf(...chunks: string[]): Promise<Body> {
  const headers = { 'content-type': 'application/json' };
  const body = new Body(Object.assign(Readable.from(chunks.map((it) => Buffer.from(it))), { headers }));
  await body.read();
  return body;
}

test('a body has the same size whether that is asked before or after its text is taken', async () => {
  // A copy of this has thousands of slots, so a rule in code must be charged for far more than its length.
  const chunks = ['{"40', '00":0}'];
  const [early, late] = [await bodyOf(...chunks), await bodyOf(...chunks)];
  const size = early.parsedSize;
  expect([early.text(), late.text()]).toEqual(['{"4000":0}', '{"4000":0}']);
  expect(size).toBeGreaterThan(40_000);
  expect([early.parsedSize, late.parsedSize]).toEqual([size, size]);
});

test('a body is never sized at less than it takes, whatever its keys, its spacing and its chunks', async () => {
  const key = fc.constantFrom('a', '7', '999', 'v1', '"', '{[', 'é', 'a1":');
  const value = fc.dictionary(key, fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.dictionary(key, key)), {
    maxKeys: 2,
  });
  const colon = fc.constantFrom('":', '" :', '"\n:');
  let plain = 0;
  const property = fc.asyncProperty(value, colon, fc.nat(200), async (object, spaced, padding) => {
    const json = JSON.stringify(['x'.repeat(padding), object]).replaceAll(/(?<=\d)":/g, spaced);
    const body = await bodyOf(json.slice(0, 3), json.slice(3));
    expect(body.parsedSize).toBeGreaterThanOrEqual(sizeOf(JSON.parse(json)));
    expect(body.text()).toBe(json);
    if (plainSize(Buffer.from(json)) !== undefined) plain++;
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
  expect(plain).toBeGreaterThan(100);
});

test('a text that is full of punctuation is sized as a text', async () => {
  expect((await bodyOf(JSON.stringify('{},'.repeat(1000)))).parsedSize).toBeLessThan(6100);
});

test.each(['', ' '])('only a key of digits needs the slow scan, at offset %j', (offset) => {
  const isPlain = (key) => plainSize(Buffer.from(`${offset}{"${key}":"${'x'.repeat(100)}"}`)) !== undefined;
  expect(['fieldsV1', 'sha256', 'name'].filter(isPlain)).toHaveLength(3);
  expect(['7', '999', '9\\u00399', '\\u0039'].filter(isPlain)).toEqual([]);
});
