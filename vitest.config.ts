import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { CONTROL_PLANE, howToGet, installTools } from './test/support/tools.js';

const missing = installTools([...CONTROL_PLANE, 'kube-controller-manager', 'helm']);
if (missing.length > 0) {
  if (process.env.CI === 'true') throw new Error(howToGet(missing));
  const banner = `\n${'!'.repeat(80)}\nTHE CLUSTER TESTS ARE SKIPPED.\n${howToGet(missing)}\n${'!'.repeat(80)}\n`;
  console.error(banner);
  process.on('exit', () => console.error(banner));
}

const scratch = mkdtempSync(join(tmpdir(), 'scopegate-test-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));

export default defineConfig({
  test: {
    env: { TMPDIR: scratch },
    include: ['test/**/*.test.ts'],
    exclude: missing.length > 0 ? ['test/cluster/**'] : [],
    // Cluster tests spend most of their time waiting on other processes.
    maxWorkers: 3,
    testTimeout: 90_000,
    hookTimeout: 120_000,
  },
});
