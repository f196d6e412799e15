import { expect, test } from 'vitest';
import { agrees, cases, outcomeOf, recorded } from './outcome.js';

test.each([...recorded.probes, ...cases])('$result: $expression', ({ expression, result }) => {
  const ours = outcomeOf(expression);
  expect(agrees(ours, result), JSON.stringify(ours)).toBe(true);
});

test('only these are refused as unsupported though the API server accepts them', () => {
  const declined = [...recorded.probes, ...cases]
    .filter(({ expression, result }) => result !== 'refused' && outcomeOf(expression).result === 'refused')
    .map(({ expression }) => outcomeOf(expression).detail?.split(' is unsupported')[0]);
  expect(declined).toEqual(['the format clause %e']);
});
