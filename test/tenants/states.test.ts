import { expect, test } from 'vitest';
import { conditionType, countStates, stateOf } from '../../src/tenants/states.js';

const namespace = (name: string, instance?: string, reason?: string) => ({
  metadata: { name, uid: name },
  status: { conditions: instance ? [{ type: conditionType(instance), status: 'False', reason }] : [] },
});

test('each instance reads its own condition, and no reason that it does not know', () => {
  expect(conditionType('scopegate')).toBe('scopegate.dev/Ready');
  expect(conditionType('acme')).toBe('acme.scopegate.dev/Ready');
  expect(stateOf(namespace('a', 'acme', 'Paused'), 'acme')).toBe('Paused');
  expect(stateOf(namespace('a', 'acme', 'Paused'), 'scopegate')).toBeUndefined();
  expect(stateOf(namespace('a', 'acme', 'constructor'), 'acme')).toBeUndefined();
});

test('a managed namespace with no condition counts as Discovered, and an unmanaged one not at all', () => {
  const all = [namespace('new'), namespace('other'), namespace('left', 'acme', 'Removed')];
  const counts = countStates(all, ({ metadata }) => metadata.name === 'new', 'acme');
  expect(Object.entries(counts).filter(([, count]) => count > 0)).toEqual([
    ['Discovered', 1],
    ['Removed', 1],
  ]);
});
