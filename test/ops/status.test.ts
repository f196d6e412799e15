import { expect, test } from 'vitest';
import { clusterFrom } from '../../src/cli/configuration/load.js';
import { configFrom } from '../../src/config/load.js';
import { readStatus } from '../../src/ops/status.js';
import { conditionType } from '../../src/tenants/states.js';
import { writeFiles } from '../support/replica.js';

const tenant = (name: string, reason = 'Failed') => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name },
  status: { conditions: [{ type: conditionType('scopegate'), status: 'False', reason }] },
});

async function problemOf(namespaces: object[]) {
  const cluster = clusterFrom([writeFiles({ 'namespaces.yaml': namespaces })]);
  const { problems } = await readStatus(cluster, configFrom({}), true);
  return problems.find((it) => it.includes('Failed'));
}

test('status names the tenants that are Failed', async () => {
  expect(await problemOf([tenant('shop'), tenant('lab'), tenant('new', 'Registering')])).toBe(
    'tenants in phase Failed: 2 (lab, shop); "scopegate explain lab" gives the cause',
  );
});

test('status names only the first ten of them', async () => {
  expect(await problemOf([...'abcdefghijkl'].map((it) => tenant(it)))).toContain(
    '12 (a, b, c, d, e, f, g, h, i, j, …)',
  );
});
