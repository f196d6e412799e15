import assert from 'node:assert/strict';
import { HOME, outputOf, until, type Cluster } from '../cluster.js';
import { assertDenied, MANAGED, type Release } from '../release.js';

export async function outage(cluster: Cluster, release: Release): Promise<void> {
  await release.ensure();
  await cluster.createNamespace('screened', MANAGED);
  await cluster.createNamespace('unmanaged');
  const scale = async (replicas: number) =>
    outputOf(await cluster.kubectl('scale', '-n', HOME, 'deployment/scopegate', `--replicas=${replicas}`));

  await scale(0);
  assert.deepEqual(await release.pods(), []);
  await cluster.must('POST', '/apis/apps/v1/namespaces/screened/deployments', {
    metadata: { name: 'web' },
    spec: cluster.workloadSpec(1, false),
  });
  await cluster.settled('screened', 'web');
  assert.match(
    (await cluster.createPod('screened', true)).body.message ?? 'admitted',
    /failed calling webhook/,
  );
  assert.equal((await cluster.createPod('unmanaged', true)).status, 201);
  console.log(
    '  with no replica, a sound Deployment rolls out, a privileged Pod is refused, and unmanaged writes pass',
  );

  await scale(3);
  await release.healthy();
  assertDenied(await cluster.createPod('screened', true));
  console.log('  it starts from zero');

  const before = (await release.pods()).map(({ metadata }) => metadata.name);
  outputOf(await cluster.kubectl('delete', 'pods', '-n', HOME, '--all', '--force', '--grace-period=0'));
  await until(async () => (await release.pods()).every(({ metadata }) => !before.includes(metadata.name)));
  await release.healthy();
  assertDenied(await cluster.createPod('screened', true));
  console.log('  it loses every Pod at once, and recovers unaided');
}
