import assert from 'node:assert/strict';
import { join } from 'node:path';
import { stateOf } from '../../../src/tenants/states.js';
import { CHART } from '../../support/chart.js';
import { denyBad } from '../../support/fleet.js';
import * as hoards from '../../support/hoards.js';
import { licenseSecret, newVendor } from '../../support/licenses.js';
import { writeFiles } from '../../support/replica.js';
import { HOME, outputOf, until, type Cluster } from '../cluster.js';
import { MANAGED, type Release } from '../release.js';

const CONFIG_MAPS = '/api/v1/namespaces/licensed/configmaps?dryRun=All';

const LICENSE_RULE = {
  apiVersion: 'scopegate.dev/v1',
  kind: 'LicenseRule',
  metadata: { name: 'paid' },
  spec: {
    matchConstraints: {
      objectSelector: { matchLabels: { paid: 'yes' } },
      resourceRules: [
        { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] },
      ],
    },
  },
};

/** Makes the replicas look at each kind that is hoarded. */
const values = (publicKey: string): object => ({
  license: { product: 'acme-db', publicKeys: { vendor: publicKey }, gateOnboarding: false },
  tenants: {
    templates: {
      deployer: JSON.stringify({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'deployer' } }),
    },
  },
  rbac: {
    extraRules: [
      {
        apiGroups: [''],
        resources: ['serviceaccounts'],
        verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'],
      },
      { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch'] },
    ],
  },
});

/** Nothing that a tenant stores or sends gets a replica killed, whether it is running or starting. */
export async function memory(cluster: Cluster, release: Release): Promise<void> {
  const count = (what: keyof typeof hoards.HOARD): number =>
    Math.ceil(hoards.HOARD[what] * cluster.target.scale);
  const vendor = newVendor();
  await release.ensure();
  const dir = writeFiles(
    {
      'values.json': JSON.stringify(values(vendor.publicKey)),
      'policies.yaml': [...denyBad('no-bad'), LICENSE_RULE],
    },
    cluster.dir,
  );
  // The running replicas would refuse a licence rule, so the key goes first.
  await release.helm('upgrade', CHART, '--reuse-values', '-f', join(dir, 'values.json'));
  for (const { spec } of await release.pods())
    assert.equal(spec.containers[0].resources.limits.memory, '512Mi');
  await release.helm(
    'upgrade',
    CHART,
    '--reuse-values',
    `--set-file=policies.hoards=${join(dir, 'policies.yaml')}`,
  );
  await cluster.createNamespace('licensed', MANAGED);
  const write = (labels: object, data = {}) =>
    cluster.request('POST', CONFIG_MAPS, { metadata: { name: 'x', labels }, data });
  await until(async () => /denied the request/.test((await write({ paid: 'yes' })).body.message));

  async function stage(what: string, work: () => Promise<unknown>): Promise<void> {
    await work();
    await release.assertNoRestart();
    console.log(`  ${what}: peaks of ${(await release.memory('VmHWM')).join(', ')} MB`);
  }
  const onboarded = (name: string) =>
    until(async () => stateOf(await cluster.get(`/api/v1/namespaces/${name}`), 'scopegate') === 'Active');

  await stage(
    `${count('serviceAccounts')} ServiceAccounts and ${count('namespaces')} Namespaces of 250 KB, and ${count('licenses')} junk licences`,
    async () => {
      await hoards.hoardServiceAccounts(cluster, count('serviceAccounts'));
      await hoards.hoardNamespaces(cluster, count('namespaces'));
      await hoards.hoardLicenses(cluster, count('licenses'), MANAGED);
      await onboarded('hoard-licenses');
    },
  );
  await stage(`${count('configMaps')} ConfigMaps of 1 MB audited`, async () => {
    await hoards.hoardConfigMaps(cluster, count('configMaps'), { bad: 'yes' });
    await cluster.must('PATCH', '/api/v1/namespaces/hoard-configmaps', { metadata: { labels: MANAGED } });
    await until(async () =>
      JSON.stringify(await cluster.get('/api/v1/namespaces/hoard-configmaps/events')).includes('no-bad'),
    );
  });
  await stage(`${count('departing')} namespaces departed`, async () => {
    const depart = await hoards.departingNamespaces(cluster, count('departing'), MANAGED);
    const last = `departing-${String(count('departing') - 1).padStart(6, '0')}`;
    await onboarded(last);
    await depart();
    await until(
      async () => stateOf(await cluster.get(`/api/v1/namespaces/${last}`), 'scopegate') !== 'Active',
    );
  });
  await stage('60 reviews of 6 MB at once', async () => {
    // The API server escapes this character sixfold.
    const answers = await Promise.all(
      Array.from({ length: 60 }, () => write({ bad: 'yes' }, { junk: '<'.repeat(1e6) })),
    );
    const messages = answers.map(({ body }) => body.message ?? 'admitted');
    assert.ok(!messages.includes('admitted'));
    assert.ok(
      messages.some((message) => message.includes('no-bad')),
      messages[0],
    );
  });
  await stage('new replicas start amid all that, and find a real licence', async () => {
    outputOf(await cluster.kubectl('rollout', 'restart', '-n', HOME, 'deployment/scopegate'));
    await release.pods();
    await cluster.createNamespace('latecomer', MANAGED);
    await onboarded('latecomer');
    assert.match((await write({ paid: 'yes' })).body.message ?? 'admitted', /denied the request/);
    await cluster.must(
      'POST',
      '/api/v1/namespaces/licensed/secrets',
      licenseSecret('licensed', 'real', await vendor.issue()),
    );
    const { status, body } = await write({ paid: 'yes' });
    assert.equal(status, 201, body.message);
  });
}
