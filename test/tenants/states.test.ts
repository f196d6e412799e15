import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  conditionType,
  countStates,
  isServed,
  nextState,
  stateOf,
  STATES,
  type Observation,
} from '../../src/tenants/states.js';

const OBSERVATIONS: Observation[] = ['out', 'released', 'held', 'working', 'failing', 'done'];

test.each([
  // state        out            released       held           working      failing        done
  'Discovered     Removed        Discovered     Paused         Registering  Discovered     Discovered',
  'Paused         Removed        Paused         Paused         Registering  Paused         Paused',
  'Registering    Deregistering  Registering    Registering    Registering  Failed         Active',
  'Active         Deregistering  Active         Active         Active       Failed         Active',
  'Failed         Deregistering  Failed         Failed         Registering  Failed         Active',
  'Deregistering  Deregistering  Removed        Deregistering  Registering  Deregistering  Deregistering',
  'Removed        Removed        Removed        Paused         Registering  Removed        Removed',
])('%s', (row) => {
  const [from, ...to] = row.split(/ +/);
  const state = STATES.find((it) => it === from)!;
  expect(OBSERVATIONS.map((observation) => nextState(state, observation))).toEqual(to);
});

test('a tenant that was served is never Paused or Removed without passing through Deregistering', () => {
  const property = fc.property(
    fc.array(fc.constantFrom(...OBSERVATIONS), { maxLength: 40 }),
    (observations) => {
      let state: (typeof STATES)[number] = 'Discovered';
      for (const observation of observations) {
        const next = nextState(state, observation);
        if (isServed(state) && !isServed(next)) expect(next).toBe('Deregistering');
        state = next;
      }
    },
  );
  fc.assert(property, { seed: 1 });
});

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
