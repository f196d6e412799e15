import { spawnSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readLiveStatus } from '../../src/live/wait.js';
import { Balancer } from '../support/balancer.js';
import { CHART, helm, mount, objectsIn } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { verdictOf } from '../support/fleet.js';
import { Link } from '../support/link.js';
import { clientFor, denyLabel, inForce, withTypo, yamlOf } from '../support/live.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate, writeFiles } from '../support/replica.js';
import { ROOT } from '../support/tools.js';

const RELEASED = '317854a';
const released = spawnSync('git', ['archive', RELEASED, 'charts/scopegate'], { cwd: ROOT });

/** One file of over 300 KB, whose characters do not all take one byte. */
const many = (last: string) =>
  `${yamlOf(denyLabel('first'))}${`# ${'é<"'.repeat(20)}\n`.repeat(4000)}---\n${last}`;

let plane: ControlPlane;
let client;
const balancers: Balancer[] = [];
const links = new Map<Replica, Link>();

/** One release, whose replicas run as its ServiceAccount from its ConfigMap. */
async function releaseOf(instance: string) {
  const namespace = `${instance}-system`;
  const base = `/api/v1/namespaces/${namespace}`;
  await plane.createNamespace(namespace);
  const port = await freePort();
  const url = process.platform === 'linux' ? '' : `https://127.0.0.1:${port}`;
  const fixed = { instance, service: { port }, registration: { url }, server: { leaseSeconds: 4 } };
  const balancer = new Balancer();
  let listening;
  balancers.push(balancer);
  return {
    home: { instance, namespace },
    balancer,
    helm: (verb, values, chart = CHART, ...flags) => {
      const all = { ...fixed, tenants: { enabled: false }, labelGuard: { enabled: false }, ...values };
      return helm(plane.dir, [verb, instance, chart, '-n', namespace, ...flags], all, plane.kubeconfig);
    },
    /** With a Pod's name, it has that in its environment, and reaches the API server through a Link. */
    async spawn(pod?: string) {
      const { clusterIP } = (await plane.get(`${base}/services/${instance}`)).spec;
      await (listening ??= balancer.listen(url ? '127.0.0.1' : clusterIP, port));
      const { token } = (await plane.must('POST', `${base}/serviceaccounts/${instance}/token`, { spec: {} }))
        .status;
      const config = mount(await plane.get(`${base}/configmaps/${instance}`), plane.dir);
      const link = pod ? await Link.start(plane, token) : undefined;
      const kubeconfig = link?.kubeconfig ?? plane.kubeconfigFor(token);
      const replica = await Replica.spawn({ config, kubeconfig, env: { POD_NAME: pod } });
      if (link) links.set(replica, link);
      balancer.replicas.add(replica);
      return replica;
    },
    generation: async () =>
      (await plane.get(`/apis/apps/v1/namespaces/${namespace}/deployments/${instance}`)).metadata.generation,
    verdict: async (label) => {
      const object = { metadata: { name: 'probe', labels: { [label]: 'yes' } } };
      return verdictOf(await plane.request('POST', `${base}/configmaps?dryRun=All`, object));
    },
  };
}

const live = (policies) => ({ live: { policies: true }, policies });
const succeeds = ({ code, stderr }) => expect(code, stderr).toBe(0);

beforeAll(async () => {
  plane = await ControlPlane.start();
  client = await clientFor(plane.kubeconfig);
});

afterAll(async () => {
  client?.close();
  await Promise.all(balancers.map((balancer) => balancer.stop()));
  for (const link of links.values()) link.stop();
  await plane?.stop();
});

test.concurrent(
  'an upgrade of the policies restarts nothing, and one with a typo fails and breaks nothing',
  async () => {
    const { home, balancer, helm: run, spawn, generation, verdict } = await releaseOf('typo');
    succeeds(await run('install', live({ a: withTypo(denyLabel('one')) })));
    const replica = await spawn();
    const cause = /typo-chart-policies: policy\.a:\d+:\d+: .*"al"/;
    await eventually(async () => expect((await replica.ops('/readyz')).body).toMatch(cause));
    const flags = ['--kubeconfig', plane.kubeconfig, '-n', home.namespace, '--instance', home.instance];
    expect(await scopegate(['status', ...flags])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(cause),
    });

    succeeds(await run('upgrade', live({ a: yamlOf(denyLabel('one')) })));
    await balancer.add(replica);
    await inForce(client, home);
    expect((await run('upgrade', live({ a: withTypo(denyLabel('two')) }))).stderr).toMatch(cause);
    // Its first parts are stored before the last is refused.
    const large = { a: many(withTypo(denyLabel('two'))), _stray: yamlOf(denyLabel('stray')) };
    expect((await run('upgrade', live(large))).stderr).toMatch(cause);

    await replica.stop();
    await balancer.add(await spawn());
    expect(await Promise.all(['one', 'first', 'stray'].map(verdict))).toEqual([
      'denied',
      'admitted',
      'admitted',
    ]);

    succeeds(await run('upgrade', live({ a: many(yamlOf(denyLabel('two'))) })));
    await inForce(client, home);
    expect(await Promise.all(['one', 'first', 'two', 'stray'].map(verdict))).toEqual([
      'admitted',
      'denied',
      'denied',
      'admitted',
    ]);
    expect(await generation()).toBe(1);
    expect((await scopegate(['status', '--wait', ...flags])).stdout).toMatch(/Problems: +none/);
  },
  180_000,
);

test.concurrent(
  'status forgets the replicas that read live policies, once those are turned off',
  async () => {
    const { home, balancer, helm: run, spawn } = await releaseOf('off');
    const policies = { a: yamlOf(denyLabel('one')) };
    succeeds(await run('install', live(policies)));
    const before = await balancer.add(await spawn());
    await inForce(client, home);
    // The upgrade takes away its permission to strike itself off.
    succeeds(await run('upgrade', { policies }));
    await balancer.add(await spawn());
    await before.stop('SIGINT');
    const flags = ['--kubeconfig', plane.kubeconfig, '-n', home.namespace, '--instance', home.instance];
    const { stdout } = await scopegate(['status', '--wait', '--timeout', '60s', ...flags]);
    expect(stdout).not.toMatch(/Policies:|latest policies/);
    expect(stdout).toMatch(/Leader: .*renewed/);
  },
  180_000,
);

test.concurrent(
  'status --wait does not succeed while a replica that is cut off from the API server is in a Ready Pod',
  async () => {
    const { home, balancer, helm: run, spawn, verdict } = await releaseOf('cut');
    const { namespace } = home;
    const base = `/api/v1/namespaces/${namespace}`;
    succeeds(await run('install', live({ a: yamlOf(denyLabel('one')) })));
    const { template } = (await plane.get(`/apis/apps/v1/namespaces/${namespace}/deployments/cut`)).spec;
    const setReady = (name, status) =>
      plane.must('PATCH', `${base}/pods/${name}/status`, {
        status: { conditions: [{ type: 'Ready', status }] },
      });
    const replicas = await Promise.all(
      ['cut-a', 'cut-b', 'cut-c'].map(async (name) => {
        await plane.must('POST', `${base}/pods`, { ...template, metadata: { ...template.metadata, name } });
        const replica = await balancer.add(await spawn(name));
        await setReady(name, 'True');
        return replica;
      }),
    );
    await inForce(client, home);

    // A pipeline's account, which may not see Pods.
    for (const line of [
      `serviceaccount ci`,
      'role ci --verb=get,list --resource=configmaps,leases',
      `rolebinding ci --role=ci --serviceaccount=${namespace}:ci`,
      'clusterrole ci --verb=get,list --resource=namespaces,validatingwebhookconfigurations,mutatingwebhookconfigurations',
      `clusterrolebinding ci --clusterrole=ci --serviceaccount=${namespace}:ci`,
    ])
      succeeds(await plane.kubectl(['create', ...line.split(' '), '-n', namespace]));
    const { token } = (await plane.must('POST', `${base}/serviceaccounts/ci/token`, { spec: {} })).status;
    const flags = ['--kubeconfig', plane.kubeconfigFor(token), '--instance', `${namespace}/cut`];
    const status = (...more) => scopegate(['status', '--wait', ...flags, ...more]);

    const link = links.get(replicas[2]!)!;
    link.intercept = (_, response) => Boolean(response.destroy());
    link.cutWatches();
    succeeds(await run('upgrade', live({ a: yamlOf(denyLabel('two')) })));
    await eventually(async () => {
      const reports = (await readLiveStatus(client, home))!.replicas;
      expect(reports.map(({ registered }) => registered)).toEqual([true, true]);
    });
    expect(await replicas[2]!.isReady()).toBe(true);
    // The API server still sends it requests.
    await eventually(async () =>
      (await Promise.all(Array.from({ length: 12 }, () => verdict('two')))).includes('admitted'),
    );
    expect(await status('--timeout', '1s')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('after 1 s, the Pod cut-c is Ready, but does not report'),
    });

    balancer.cut(replicas[2]!);
    await setReady('cut-c', 'False');
    await eventually(async () => expect(await status()).toMatchObject({ code: 0 }));
    // This is all that tells of a replica that runs outside a Pod.
    expect(await status(...replicas.map(({ opsUrl }) => opsUrl))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("the replicas' digests differ"),
    });
    await replicas[2]!.stop();
  },
  180_000,
);

test.concurrent('300 KB of policies can be applied client-side, and the commands find them', async () => {
  const { home, helm: run } = await releaseOf('argo');
  const text = many(yamlOf(denyLabel('last')));
  const rendered = await run('template', live({ a: text }));
  expect(Buffer.byteLength(text)).toBeGreaterThan(300_000);
  expect(
    objectsIn(rendered)
      .map(({ data }) => data?.['policy.a'] ?? '')
      .join(''),
  ).toBe(text);
  succeeds(await plane.kubectl(['apply', '-f', '-'], rendered.stdout));

  const metadata = { name: 'a', namespace: home.namespace, labels: { last: 'yes' } };
  const file = join(
    writeFiles({ 'a.yaml': { apiVersion: 'v1', kind: 'ConfigMap', metadata } }, plane.dir),
    'a.yaml',
  );
  const instance = `${home.namespace}/${home.instance}`;
  const checked = await scopegate(['check', file, '--kubeconfig', plane.kubeconfig, '--instance', instance]);
  expect(checked, checked.stderr).toMatchObject({ code: 1, stdout: expect.stringContaining('last') });
});

test.concurrent(
  "the released chart's values keep working, and its policies become live with no gap",
  async ({ skip }) => {
    skip(released.status !== 0, `the commit ${RELEASED} is not in this clone; run "git fetch --unshallow"`);
    const dir = mkdtempSync(join(plane.dir, 'released-'));
    spawnSync('tar', ['-x', '-C', dir], { input: released.stdout });
    const { home, balancer, helm: run, spawn, verdict } = await releaseOf('old');
    succeeds(
      await run('install', { policies: { a: yamlOf(denyLabel('one')) } }, join(dir, 'charts/scopegate')),
    );
    succeeds(await run('upgrade', {}, CHART, '--reuse-values'));
    const before = await balancer.add(await spawn());
    await eventually(async () => (await verdict('one')) === 'denied');

    succeeds(await run('upgrade', { live: { policies: true } }, CHART, '--reuse-values'));
    const verdicts = new Set();
    const rollout = (async () => {
      await balancer.add(await spawn());
      await before.stop('SIGTERM');
      await inForce(client, home);
    })().then(() => true);
    do verdicts.add(await verdict('one'));
    while (!(await Promise.race([rollout, new Promise((resolve) => setTimeout(resolve, 50))])));
    expect([...verdicts]).toEqual(['denied']);
    expect((await run('upgrade', live({ a: withTypo(denyLabel('one')) }))).stderr).toContain(
      'denied the request',
    );
  },
  180_000,
);
