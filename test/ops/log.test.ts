import { expect, test } from 'vitest';
import { createLog } from '../../src/ops/log.js';

function logged(isTTY) {
  let output = '';
  createLog('info', { isTTY, write: (text) => (output += text) }).info(
    { user: 'a\nb\u001b[2J\u009b', rules: ['r'] },
    'denied',
  );
  return output;
}

test('JSON when not on a terminal', () => {
  expect(JSON.parse(logged(false))).toMatchObject({ level: 'info', msg: 'denied', rules: ['r'] });
});

test("one readable line on a terminal, in which users' text stays text", () => {
  const line = logged(true)
    .replaceAll('\u001b', '^')
    .replace(/\^\[\d+m/g, '');
  expect(line.slice(9)).toBe('info  denied user="a\\nb\\u001b[2J?" rules=["r"]\n');
});
