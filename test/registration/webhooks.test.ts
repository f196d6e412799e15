import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { NAME_LABEL } from '../../src/kube/names.js';
import { meetsAll } from '../../src/kube/selector.js';
import { partition } from '../../src/registration/webhooks.js';
import { Matcher } from '../../src/scope/matcher.js';

const OWN = 'own';
const NAMES = [OWN, 'a', 'b', 'c', 'd'];
const key = fc.constantFrom('x', 'y', 'z');
const value = fc.constantFrom('1', '2', '');
const requirement = fc.oneof(
  fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.uniqueArray(value, { minLength: 1 }),
  }),
  fc.record({ key, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
  fc.record({
    key: fc.constant(NAME_LABEL),
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.subarray(NAMES, { minLength: 1 }),
  }),
);
const selector = fc
  .record({
    matchLabels: fc.dictionary(key, value, { maxKeys: 1 }),
    matchExpressions: fc.array(requirement, { maxLength: 3 }),
  })
  .filter((it) => Object.keys(it.matchLabels).length + it.matchExpressions.length > 0);

const configs = fc.subarray(NAMES, { maxLength: 2 }).chain((exclude) => {
  const rest = NAMES.filter((name) => !exclude.includes(name));
  return fc
    .tuple(
      fc.oneof(
        { arbitrary: fc.record({ namespaceSelector: selector }), weight: 4 },
        fc.record({ namespaces: fc.subarray(rest, { minLength: 1 }) }),
        fc.constant({}),
      ),
      fc.subarray(rest, { maxLength: 2 }),
      fc.constantFrom('watch', 'confirm', 'exact'),
    )
    .map(([chosen, alwaysManaged, consistency]) =>
      configFrom({
        namespace: OWN,
        scope: { ...chosen, exclude, alwaysManaged, consistency },
        registration: { url: 'https://127.0.0.1' },
      }),
    );
});

test('a namespace matches exactly one entry, or none where no call is wanted, and only managed ones fail closed', () => {
  const seen = new Set();
  const property = fc.property(
    configs,
    fc.constantFrom(...NAMES),
    fc.dictionary(key, value),
    (config, name, own) => {
      const labels = { ...own, [NAME_LABEL]: name };
      const matching = partition(config, config.registration).filter((part) =>
        meetsAll(part.requirements, labels),
      );
      const policies = (scope) =>
        matching.filter((part) => part.scope === scope).map((part) => part.failurePolicy);

      const { exclude, namespaceSelector, consistency } = config.scope;
      const excluded = name !== OWN && exclude.includes(name);
      let expected = [];
      if (name === OWN) expected = ['Ignore'];
      else if (new Matcher(config).matches(name, labels)) expected = ['Fail'];
      else if (!excluded && namespaceSelector && consistency !== 'watch') expected = ['Ignore'];
      expect(policies('Namespaced')).toEqual(expected);
      // The Namespace object itself.
      expect(policies('Cluster')).toHaveLength(excluded ? 0 : 1);
      for (const part of matching) seen.add(part.name);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 3000 });
  expect([...seen]).toEqual(
    expect.arrayContaining([
      'outside',
      'outside-2',
      'outside-3',
      'own',
      'managed',
      'always-managed',
      'cluster',
    ]),
  );
});

test('the outside entries come first, so that a label that arrives between two entries meets both', () => {
  const config = configFrom({
    scope: { namespaceSelector: { matchLabels: { a: '1', b: '2' } } },
    registration: { url: 'https://127.0.0.1' },
  });
  expect(partition(config, config.registration).map((it) => `${it.name} ${it.timeoutSeconds}`)).toEqual([
    'outside 3',
    'outside-2 3',
    'own 10',
    'managed 10',
    'cluster 10',
  ]);
});
