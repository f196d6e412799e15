import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { CONTROL_PLANE, hasTool, howToGet, installTools } from './test/support/tools.js';

/** Installs what the cluster tests need, and says whether they can run. */
function prepareCluster(): boolean {
  const missing = installTools([...CONTROL_PLANE, 'kube-controller-manager', 'helm']);
  if (missing.length > 0) {
    if (process.env.CI === 'true') throw new Error(howToGet(missing));
    warn(`THE CLUSTER TESTS ARE SKIPPED.\n${howToGet(missing)}`);
    return false;
  }
  if (installTools(['prometheus']).length > 0)
    warn(`The dashboard is not tested. ${howToGet(['prometheus'])}`);
  if (!hasTool('promtool'))
    warn("The alerts are not tested. Put promtool on PATH; Debian's prometheus package has it.");
  return true;
}

function warn(text: string): void {
  const banner = `\n${'!'.repeat(80)}\n${text}\n${'!'.repeat(80)}\n`;
  console.error(banner);
  process.on('exit', () => console.error(banner));
}

const scratch = mkdtempSync(join(tmpdir(), 'scopegate-test-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));

export default defineConfig(({ mode }) => ({
  test: {
    // Kubernetes' programs otherwise spend much of their start collecting garbage.
    env: { TMPDIR: scratch, GOGC: '400' },
    include: ['test/**/*.test.ts'],
    exclude: mode !== 'unit' && prepareCluster() ? [] : ['test/cluster/**'],
    // Cluster tests spend most of their time waiting on other processes.
    maxWorkers: 3,
    testTimeout: 90_000,
    hookTimeout: 120_000,
  },
}));
