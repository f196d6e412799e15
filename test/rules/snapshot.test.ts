import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseManifests } from '../../src/manifests/files.js';
import { mismatch } from '../../src/rules/match.js';
import { Snapshot } from '../../src/rules/snapshot.js';
import { boundPolicy, review } from '../support/reviews.js';
import { compilePolicies } from './documents.js';

test('the index finds the rules that a scan finds, in the same order', () => {
  const [key, value] = [fc.constantFrom('a', 'b'), fc.constantFrom('x', 'y', '')];
  const requirement = fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.array(value, { minLength: 1, maxLength: 2 }),
  });
  const selectors = fc.sample(fc.array(requirement, { maxLength: 2 }), { seed: 1, numRuns: 40 });
  const documents = selectors.flatMap((matchExpressions, index) => {
    const [policy, binding] = boundPolicy(`p${index}`, { expression: 'true' });
    binding.spec.matchResources = { objectSelector: { matchExpressions } };
    return [policy, binding];
  });
  const { rules } = compilePolicies(
    parseManifests(documents.map((it) => JSON.stringify(it)).join('\n---\n'), 'f'),
  );
  const set = new Snapshot(rules);
  const object = fc.option(fc.record({ metadata: fc.record({ labels: fc.dictionary(key, value) }) }));
  const property = fc.property(object, object, (after, before) => {
    const { request } = review('shop', {}, { object: after, oldObject: before });
    const names = (found) => found.map(({ name }) => name);
    expect(names(set.matching('validate', request))).toEqual(
      names(rules.filter((rule) => !mismatch(rule.match, request))),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
