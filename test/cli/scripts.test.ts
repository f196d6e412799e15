import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../support/processes.js';
import { ROOT } from '../support/tools.js';

const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const ours = Object.entries<string>(scripts).flatMap(([name, line]) => {
  const file = /\btsx (\S+)/.exec(line)?.[1];
  return file ? [{ name, line, file }] : [];
});

test.for(ours)('`npm run $name -- --help` prints help and nothing else', async ({ name, line, file }) => {
  // npm gives the arguments to the last command of a line.
  expect(line.endsWith(file)).toBe(true);
  const { code, stdout, stderr } = await run(process.execPath, ['--import', 'tsx', file, '--help'], {
    cwd: ROOT,
  });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(new RegExp(`^Usage: npm (run )?${name} .*display help for command\n$`, 's'));
});
