import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { every } from '../../src/runtime/clock.js';
import { on } from '../rules/documents.js';
import { CHART, helm, mount } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';
import { container, pathOf, workload } from '../support/workloads.js';

// Real Helm releases and controllers, with Scopegate on the chart's permissions.

const OWN = 'scopegate-system';
const PASSWORD = 'correct-horse';
const PRIVILEGED = {
  containers: [container('app', true, { env: [{ name: 'A', value: '{{ .Values.password }}' }] })],
};

const hook = (events: string, { metadata, ...object }) =>
  stringify(
    { ...object, metadata: { ...metadata, annotations: { 'helm.sh/hook': events } } },
    { lineWidth: 0 },
  );
const job = (events: string, metadata: object) =>
  hook(events, { ...workload('Job', 'hook', PRIVILEGED), metadata });
const chart = (templates: Record<string, string>) =>
  writeFiles({
    'Chart.yaml': { apiVersion: 'v2', name: 'app', version: '1.0.0' },
    ...Object.fromEntries(Object.entries(templates).map(([name, text]) => [`templates/${name}.yaml`, text])),
  });
const RULES = boundPolicy(
  'unprivileged',
  {
    expression: 'object.spec.containers.all(c, !c.securityContext.privileged)',
  },
  { rule: on('v1', 'pods') },
);

let plane: ControlPlane;
let replica: Replica | undefined;
const kubelet = new AbortController();

const release = (verb: string, namespace: string, folder: string) =>
  helm(
    plane.dir,
    [verb, 'app', folder, '-n', namespace, '--timeout=60s'],
    { password: PASSWORD },
    plane.kubeconfig,
  );

async function audit(args: string[], kubeconfig = plane.kubeconfig) {
  const result = await scopegate(['audit', ...args, '--kubeconfig', kubeconfig]);
  expect(result.stdout + result.stderr).not.toContain(PASSWORD);
  return result;
}

async function finishPods() {
  const { items } = await plane.get('/api/v1/pods?fieldSelector=status.phase=Pending');
  for (const { metadata } of items) {
    const path = `${pathOf(metadata.namespace, 'Pod', metadata.name)}/status`;
    await plane.request('PATCH', path, { status: { phase: 'Succeeded' } });
  }
}

beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager({ workloads: true });
  await Promise.all([OWN, 'shop', 'varying'].map((name) => plane.createNamespace(name)));
  void every(150, kubelet.signal, () => finishPods().catch(() => {}));
});

afterAll(async () => {
  kubelet.abort();
  await replica?.stop();
  await plane?.stop();
});

test('a hook that would fail an upgrade is found before the install, and its exception lets it through', async () => {
  const app = chart({
    migrate: job('pre-install,pre-upgrade', { name: 'migrate' }),
    check: job('post-upgrade', { name: 'check' }),
    seed: job('post-install', { name: 'seed' }),
  });
  expect(await release('install', 'shop', app)).toMatchObject({ code: 0 });
  const port = await freePort();
  const values = {
    enforcement: { existing: 'tolerate' },
    policies: { rules: RULES.map((it) => stringify(it)).join('---\n') },
    registration: { url: `https://127.0.0.1:${port}` },
    tenants: { enabled: false },
    live: { policies: true },
  };
  const preview = ['shop', '-f', plane.write('values.json', JSON.stringify(values))];
  const [table, json, exceptions] = await Promise.all([
    audit(preview),
    audit([...preview, '-o', 'json']),
    audit([...preview, '--exceptions']),
  ]);
  expect(table.code).toBe(1);
  expect(table.stdout).toMatch(/^shop +app +Job\/migrate +pre-install,pre-upgrade +unprivileged +refused$/m);
  expect(table.stdout).toContain('2 Helm hooks checked, 2 violations: 2 refused');
  expect(JSON.parse(json.stdout)).toMatchObject({
    // The copies that the install left behind.
    violations: ['migrate', 'seed'].map((name) => ({ name, standing: 'tolerated' })),
    hooks: {
      judged: 2,
      unread: [],
      violations: ['check', 'migrate'].map((name) => ({
        name,
        release: 'app',
        revision: 1,
        standing: 'refused',
        fields: ['spec.template.spec.containers[0].securityContext.privileged'],
      })),
    },
  });
  expect(parseAllDocuments(exceptions.stdout).map((it) => it.toJS().spec.objects[0].name)).toEqual([
    'migrate',
    'seed',
    'check',
  ]);

  const deploy = async (more: object) => {
    await replica?.stop();
    const policies = { ...values.policies, ...more };
    const args = ['upgrade', '--install', 'scopegate', CHART];
    const given = { ...values, policies, live: {} };
    expect(await helm(plane.dir, args, given, plane.kubeconfig)).toMatchObject({ code: 0 });
    const account = pathOf(OWN, 'ServiceAccount', 'scopegate');
    const { status } = await plane.must('POST', `${account}/token`, { spec: {} });
    const config = mount(await plane.get(pathOf(OWN, 'ConfigMap', 'scopegate')), plane.dir);
    replica = await Replica.start({ config, kubeconfig: plane.kubeconfigFor(status.token), port });
    const probe = workload('Job', 'probe', PRIVILEGED);
    await eventually(async () => {
      const { body } = await plane.request('POST', `${pathOf('shop', 'Job')}?dryRun=All`, probe);
      expect(body.message).toContain('[unprivileged]');
    });
  };
  await plane.label('shop', MANAGED);
  await deploy({});
  expect(await release('upgrade', 'shop', app)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/pre-upgrade[^]*\[unprivileged\]/),
  });

  await deploy({ exceptions: exceptions.stdout });
  // Helm waits for each Job, so its Pod was admitted too. The second time, it replaces the copies of the first.
  for (let time = 0; time < 2; time++)
    expect(await release('upgrade', 'shop', app)).toMatchObject({ code: 0 });
  expect(await audit(['shop'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('2 Helm hooks checked, 2 violations: 2 excepted'),
  });
}, 180_000);

test('hooks whose names vary get no exception, and a user who may not read Secrets is told so', async () => {
  const app = chart({
    generated: job('pre-delete', { generateName: 'generated-' }),
    numbered: job('pre-rollback', { name: 'numbered-{{ .Release.Revision }}-job' }),
    hidden: `{{ $suffix := randAlpha 8 | lower }}\n${job('test', { name: 'hidden-{{ $suffix }}' })}`,
    fixed: job('pre-delete', { name: 'fixed-2' }),
  });
  for (const verb of ['install', 'upgrade'])
    expect(await release(verb, 'varying', app)).toMatchObject({ code: 0 });
  const args = ['varying', '-f', join(ROOT, 'examples/values.yaml')];
  const { stdout, stderr } = await audit([...args, '--exceptions']);
  expect(parseAllDocuments(stdout).map((it) => it.toJS().spec.objects)).toEqual([
    [{ kind: 'Job', name: 'fixed-2' }],
  ]);
  expect(stderr).toMatch(/no exception can name the hook Job\/generated- .* it has a generateName/);
  expect(stderr).toMatch(/Job\/numbered-2-job .* its name changes with each revision/);
  expect(stderr).toMatch(/Job\/hidden-\w+ .* its name changed with the last revision/);

  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const verbs = ['get', 'list'];
  await plane.must('POST', `${rbac}/clusterroles`, {
    metadata: { name: 'auditor' },
    rules: [
      { apiGroups: [''], resources: ['namespaces', 'pods', 'replicationcontrollers'], verbs },
      { apiGroups: ['apps', 'batch'], resources: ['*'], verbs },
    ],
  });
  await plane.must('POST', `${rbac}/clusterrolebindings`, {
    metadata: { name: 'auditor' },
    roleRef: { kind: 'ClusterRole', name: 'auditor' },
    subjects: [{ kind: 'User', name: 'tenant' }],
  });
  expect(await audit(args)).toMatchObject({ code: 1 });
  expect(await audit(args, plane.kubeconfigFor(plane.tokens.tenant))).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/did not check the hooks of Helm releases in "varying": .*forbidden/),
  });
});
