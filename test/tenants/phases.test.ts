import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  conditionType,
  countPhases,
  isServed,
  nextPhase,
  phaseOf,
  PHASES,
  type Fact,
} from '../../src/tenants/phases.js';

const FACTS: Fact[] = ['out', 'released', 'held', 'working', 'failing', 'done'];

test.each([
  // phase        out            released       held           working      failing        done
  'Discovered     Removed        Discovered     Paused         Registering  Discovered     Discovered',
  'Paused         Removed        Paused         Paused         Registering  Paused         Paused',
  'Registering    Deregistering  Registering    Registering    Registering  Failed         Active',
  'Active         Deregistering  Active         Active         Active       Failed         Active',
  'Failed         Deregistering  Failed         Failed         Registering  Failed         Active',
  'Deregistering  Deregistering  Removed        Deregistering  Registering  Deregistering  Deregistering',
  'Removed        Removed        Removed        Paused         Registering  Removed        Removed',
])('%s', (row) => {
  const [from, ...to] = row.split(/ +/);
  const phase = PHASES.find((it) => it === from)!;
  expect(FACTS.map((fact) => nextPhase(phase, fact))).toEqual(to);
});

test('a tenant that was served is never Paused or Removed without passing through Deregistering', () => {
  const property = fc.property(fc.array(fc.constantFrom(...FACTS), { maxLength: 40 }), (facts) => {
    let phase: (typeof PHASES)[number] = 'Discovered';
    for (const fact of facts) {
      const next = nextPhase(phase, fact);
      if (isServed(phase) && !isServed(next)) expect(next).toBe('Deregistering');
      phase = next;
    }
  });
  fc.assert(property, { seed: 1 });
});

const namespace = (name: string, instance?: string, reason?: string) => ({
  metadata: { name, uid: name },
  status: { conditions: instance ? [{ type: conditionType(instance), status: 'False', reason }] : [] },
});

test('each instance reads its own condition, and no reason that it does not know', () => {
  expect(conditionType('scopegate')).toBe('scopegate.dev/Ready');
  expect(conditionType('acme')).toBe('acme.scopegate.dev/Ready');
  expect(phaseOf(namespace('a', 'acme', 'Paused'), 'acme')).toBe('Paused');
  expect(phaseOf(namespace('a', 'acme', 'Paused'), 'scopegate')).toBeUndefined();
  expect(phaseOf(namespace('a', 'acme', 'constructor'), 'acme')).toBeUndefined();
});

test('a managed namespace with no condition counts as Discovered, and an unmanaged one not at all', () => {
  const all = [namespace('new'), namespace('other'), namespace('left', 'acme', 'Removed')];
  const counts = countPhases(all, ({ metadata }) => metadata.name === 'new', 'acme');
  expect(Object.entries(counts).filter(([, count]) => count > 0)).toEqual([
    ['Discovered', 1],
    ['Removed', 1],
  ]);
});
