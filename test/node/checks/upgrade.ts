import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../src/runtime/errors.js';
import { CHART } from '../../support/chart.js';
import { ROOT } from '../../support/tools.js';
import { HOME, outputOf, until, type Cluster } from '../cluster.js';
import { unpackRelease } from '../machine/programs.js';
import { assertDenied, imageValues, MANAGED, README_VALUES, type Release } from '../release.js';

const POLICY = `--set-file=policies.no-privileged=${join(ROOT, 'examples/policies/no-privileged.yaml')}`;

/** The API server's own count, which includes the calls that failed open. */
async function failedCalls(cluster: Cluster): Promise<string[]> {
  const failure =
    /^apiserver_admission_webhook_(?:fail_open_count|rejection_count.*calling_webhook_error).*scopegate\.dev/;
  const metrics: string = await cluster.get('/metrics');
  assert.match(metrics, /^apiserver_admission_webhook_request_total.*scopegate\.dev/m);
  // The probe is a replica asking whether it can be reached yet.
  return metrics.split('\n').filter((line) => failure.test(line) && !line.includes('name="probe.'));
}

/** Sound and bad writes, in a managed namespace and an unmanaged one. A bad one is never screened. */
async function writers(cluster: Cluster): Promise<(() => Promise<unknown>)[]> {
  await cluster.createNamespace('busy', MANAGED);
  await cluster.createNamespace('busy-outside');
  let serial = 0;
  async function writer(namespace: string, name: string, privileged: boolean) {
    const path = `/apis/apps/v1/namespaces/${namespace}/replicasets`;
    await cluster.must('POST', path, { metadata: { name }, spec: cluster.workloadSpec(0, false) });
    return async () => {
      const patch = {
        metadata: { annotations: { serial: String(serial++) } },
        spec: cluster.workloadSpec(0, privileged),
      };
      if (privileged && namespace === 'busy')
        assertDenied(await cluster.request('PATCH', `${path}/${name}`, patch));
      else await cluster.must('PATCH', `${path}/${name}`, patch);
    };
  }
  return Promise.all([
    writer('busy', 'sound', false),
    writer('busy', 'bad', true),
    writer('busy-outside', 'bad', true),
  ]);
}

export async function upgrade(cluster: Cluster, release: Release): Promise<string | undefined> {
  const { image, releasedImage } = cluster.target;
  const certificate = async () =>
    (await cluster.get(`/api/v1/namespaces/${HOME}/secrets/scopegate-tls`)).data['tls.crt'];
  const first = releasedImage
    ? [join(unpackRelease(), 'charts/scopegate'), ...imageValues(releasedImage)]
    : [CHART, ...imageValues(image)];
  await release.helm('install', ...first, POLICY);
  await release.pods();
  await until(() => release.exec('deploy/scopegate', 'scopegate', 'status'));
  const writes = await writers(cluster);
  // A new registration takes a moment to bite.
  await until(() => Promise.all(writes.map((write) => write())));
  const issued = await certificate();

  /** Runs `change` under writes, until its Pods have settled. */
  async function step(what: string, runs: string, change: () => Promise<unknown>): Promise<void> {
    const [failedBefore, podsBefore] = [await failedCalls(cluster), await release.pods()];
    const state = { done: false, writes: 0, wrong: [] as string[] };
    const writing = writes.map(async (write) => {
      for (; !state.done; state.writes++) {
        await write().catch((error: unknown) => state.wrong.push(messageOf(error)));
        await sleep(25);
      }
    });
    try {
      await change();
      const pods = await release.pods();
      assert.notDeepEqual(
        pods.map(({ metadata }) => metadata.uid),
        podsBefore.map(({ metadata }) => metadata.uid),
      );
      for (const pod of pods) assert.equal(pod.spec.containers[0].image, runs);
      await until(() => release.exec('deploy/scopegate', 'scopegate', 'status'));
    } finally {
      state.done = true;
      await Promise.all(writing);
    }
    console.log(`  ${what}: ${state.wrong.length} of ${state.writes} writes went wrong`);
    assert.deepEqual([...new Set(state.wrong)], []);
    assert.deepEqual(await failedCalls(cluster), failedBefore);
    assert.equal(await certificate(), issued, 'the certificate was replaced');
    await release.assertNoRestart();
  }

  const screened = async (): Promise<boolean> => {
    const { webhooks } = await cluster.get(
      '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/scopegate',
    );
    return JSON.stringify(webhooks).includes('privileged');
  };
  await step("an upgrade to the README's values", image, () =>
    release.helm('upgrade', CHART, ...README_VALUES, ...imageValues(image), POLICY),
  );
  await until(screened);
  await step('a rollback', releasedImage ?? image, () => release.helm('rollback'));
  // A screen that outlived its replicas would let through what later rules refuse.
  await until(async () => !(await screened()));
  if (releasedImage)
    await step('an upgrade of the image and chart alone', image, () =>
      release.helm('upgrade', CHART, '--reuse-values', ...imageValues(image)),
    );
  await step('a rolling restart', image, async () =>
    outputOf(await cluster.kubectl('rollout', 'restart', '-n', HOME, 'deployment/scopegate')),
  );
  await step('an eviction of the leader', image, async () => {
    const { holderIdentity } = (
      await cluster.get(`/apis/coordination.k8s.io/v1/namespaces/${HOME}/leases/scopegate`)
    ).spec;
    const names: string[] = (await release.pods()).map(({ metadata }) => metadata.name);
    const leader = names.find((name) => holderIdentity.startsWith(name));
    const evict = (name?: string) =>
      cluster.request('POST', `/api/v1/namespaces/${HOME}/pods/${name}/eviction`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      });
    assert.equal((await evict(leader)).status, 201);
    assert.match(
      (await evict(names.find((name) => name !== leader))).body.message ?? 'evicted',
      /disruption budget/,
    );
  });
  await release.assertUninstallsCleanly();
  console.log('  the uninstall leaves no webhook, Lease or key');
  return releasedImage ? undefined : 'only the start from the release, which needs --released-image';
}
