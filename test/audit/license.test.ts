import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { sweep } from '../../src/audit/sweep.js';
import { buildDependencies } from '../../src/build-dependencies.js';
import { loadConfig } from '../../src/config/load.js';
import { loadInstallation } from '../../src/installation.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { newVendor } from '../support/licenses.js';
import { writeFiles } from '../support/replica.js';

test('an audit looks for a licence once, however many objects need it', async () => {
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] },
  ];
  const dir = writeFiles({
    'scopegate.yaml': {
      policies: ['rule.yaml'],
      license: { product: 'acme-db', publicKeys: ['vendor.pem'] },
    },
    'vendor.pem': newVendor().publicKey,
    'rule.yaml': {
      apiVersion: 'scopegate.dev/v1',
      kind: 'LicenseRule',
      metadata: { name: 'paid' },
      spec: { matchConstraints: { resourceRules } },
    },
  });
  const shop = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const objects = Array.from({ length: 200 }, (_, index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'shop', name: `item-${index}` },
  }));
  const cluster = new StaticCluster([shop, ...objects]);
  const list = vi.spyOn(cluster, 'list');
  const installation = await loadInstallation(loadConfig(`${dir}/scopegate.yaml`));
  const { deps } = buildDependencies(installation, cluster, pino({ level: 'silent' }));
  expect((await sweep(deps, cluster, [shop])).violations).toHaveLength(200);
  expect(list.mock.calls.filter(([{ kind }, query]) => kind === 'Secret' && !query.namespace)).toHaveLength(
    1,
  );
});
