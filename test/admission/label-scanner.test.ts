import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LabelScanner } from '../../src/admission/label-scanner.js';

const WANTED = ['managed', 'example.com/tier'];
const key = fc.constantFrom(...WANTED, 'other', 'labels', 'metadata', 'object', 'request');
const tricky = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.constantFrom('\\', '"', '\\"', '"labels":{"managed":"x"}'),
);
const { noise } = fc.letrec((tie) => ({
  noise: fc.oneof(
    { maxDepth: 5 },
    tricky,
    fc.integer(),
    fc.dictionary(key, tie('noise')),
    fc.array(tie('noise'), { maxLength: 3 }),
  ),
}));
const labels = fc.dictionary(key, fc.constantFrom('', 'true', 'gold'));
const version = fc.option(
  fc.record({
    spec: noise,
    metadata: fc.record(
      { annotations: fc.dictionary(key, tricky), labels, managedFields: noise },
      { requiredKeys: [] },
    ),
    status: noise,
  }),
);

test('it finds the labels that parsing would, wherever the chunks are cut', () => {
  const request = fc.record({ userInfo: noise, object: version, oldObject: version, options: noise });
  const expected = (object) =>
    object
      ? {
          metadata: {
            labels: Object.fromEntries(
              Object.entries(object.metadata.labels ?? {}).filter(([it]) => WANTED.includes(it)),
            ),
          },
        }
      : undefined;
  fc.assert(
    fc.property(request, fc.integer({ min: 1, max: 200 }), fc.constantFrom(0, 1), (request, size, indent) => {
      const bytes = Buffer.from(JSON.stringify({ request }, null, indent));
      const scanner = new LabelScanner(WANTED);
      for (let at = 0; at < bytes.length; at += size) scanner.push(bytes.subarray(at, at + size));
      expect(scanner.found).toEqual({
        object: expected(request.object),
        oldObject: expected(request.oldObject),
      });
    }),
    { seed: 7, numRuns: 300 },
  );
});
