import assert from 'node:assert/strict';
import { HOME, outputOf, until, type Cluster } from '../cluster.js';
import { assertDenied, MANAGED, type Release } from '../release.js';

export async function install(cluster: Cluster, release: Release): Promise<void> {
  await release.ensure();
  const pods = await release.pods();
  assert.equal(pods.length, 3);
  // This Pod is sound by the baseline standard, so only the restricted one can refuse it.
  assert.match((await cluster.createPod(HOME, false)).body.message, /violates PodSecurity "restricted/);
  console.log(
    `  three replicas are ready under restricted Pod Security, on Node ${(await release.exec('deploy/scopegate', 'node', '--version')).trim()}`,
  );
  console.log(`  idle, they take ${(await release.memory('VmRSS')).join(', ')} MB`);

  const status = await release.exec('deploy/scopegate', 'scopegate', 'status');
  assert.ok(
    pods.some(({ metadata }) => status.includes(metadata.name)),
    `no Pod leads:\n${status}`,
  );
  console.log(status.trimEnd().replace(/^/gm, '    '));

  await cluster.createNamespace('shop', MANAGED);
  await cluster.createNamespace('playground');
  assertDenied(await cluster.createPod('shop', true));
  assert.equal((await cluster.createPod('playground', true)).status, 201);
  await release.assertNoRestart();
}

/** Some Node releases refuse an IPv6 address in a certificate, which is how every Pod of an IPv6 cluster calls home. */
export async function ipv6(cluster: Cluster, release: Release): Promise<string | undefined> {
  const { ipv6Port, image } = cluster.target;
  if (!ipv6Port) return 'it needs the API server of its own node';
  await release.ensure();
  await cluster.createNamespace('ipv6');
  outputOf(
    await cluster.kubectl(
      'create',
      'clusterrolebinding',
      'ipv6',
      '--clusterrole=cluster-admin',
      '--serviceaccount=ipv6:default',
    ),
  );
  const env = [
    { name: 'KUBERNETES_SERVICE_HOST', value: '::1' },
    { name: 'KUBERNETES_SERVICE_PORT', value: String(ipv6Port) },
  ];
  const pods = '/api/v1/namespaces/ipv6/pods';
  await cluster.must('POST', pods, {
    metadata: { name: 'status' },
    spec: {
      hostNetwork: true,
      restartPolicy: 'Never',
      containers: [{ name: 'status', image, env, args: ['status', '-n', HOME] }],
    },
  });
  const phase = async (): Promise<string> => (await cluster.get(`${pods}/status`)).status.phase;
  await until(async () => ['Succeeded', 'Failed'].includes(await phase()));
  const log = await cluster.get(`${pods}/status/log`);
  assert.equal(await phase(), 'Succeeded', log);
  assert.match(log, /Leader: +scopegate-/);
  return undefined;
}
