import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { crd } from '../rules/documents.js';
import { CHART, helm, mount, objectsIn } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Replica, scopegate } from '../support/replica.js';
import { boundPolicy, MANAGED } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const OWN = 'scopegate-system';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const OPEN_REPORT = '/apis/openreports.io/v1alpha1/namespaces/shop/reports/scopegate';
const POLICY_REPORT = '/apis/wgpolicyk8s.io/v1alpha2/namespaces/shop/policyreports/scopegate';
const MINUTE = 75_000;
let plane: ControlPlane;
let replica: Replica;
let config: string;
let kubeconfig: string;

const template = (app: string, privileged = true) => ({
  metadata: { labels: { app } },
  spec: { containers: [{ name: 'main', image: 'app:1', securityContext: { privileged } }] },
});
const deploy = (name: string, namespace = 'shop') =>
  plane.must('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name },
    spec: { replicas: 3, selector: { matchLabels: { app: name } }, template: template(name) },
  });

function serveReports(group: string, version: string, kind: string) {
  const { spec } = crd(kind, 'Namespaced', [version]);
  return plane.must('POST', CRDS, {
    metadata: { name: `${spec.names.plural}.${group}` },
    spec: { ...spec, group },
  });
}

async function rows(path = OPEN_REPORT) {
  const { results = [] } = await plane.get(path);
  return results.map(
    ({ policy, result, resources: [{ kind, name }], properties }) =>
      `${kind}/${name} ${policy} ${result} ${Object.values(properties).join(' ')}`,
  );
}
const shows = (expected, path?) => eventually(async () => expect(await rows(path)).toEqual(expected), MINUTE);
const status = async () => (await scopegate(['status', '--kubeconfig', plane.kubeconfig])).stdout;
const audit = (...args) =>
  scopegate(['audit', ...args, '--config', config, '--kubeconfig', plane.kubeconfig]);

const EXPIRES = '2099-01-01T00:00:00Z';
const values = {
  enforcement: { existing: 'tolerate' },
  tenants: { reports: true },
  server: { leaseSeconds: 4, drainSeconds: 0 },
  policies: {
    privileged: readFileSync(join(ROOT, 'examples/policies/no-privileged.yaml'), 'utf8'),
    more: [
      ...boundPolicy('no-bad', { expression: "object.metadata.name != 'bad'" }, { action: 'Warn' }),
      {
        apiVersion: 'scopegate.dev/v1',
        kind: 'RuleException',
        metadata: { name: 'agent' },
        spec: {
          rules: ['no-privileged'],
          namespace: 'shop',
          objects: [{ kind: 'Deployment', name: 'agent' }],
          expires: EXPIRES,
          reason: 'test',
        },
      },
    ]
      .map((it) => JSON.stringify(it))
      .join('\n---\n'),
  },
};
const AGENT = `Deployment/agent no-privileged skip agent excepted ${EXPIRES}`;
const WEB = 'Deployment/web no-privileged fail tolerated';

beforeAll(async () => {
  plane = await ControlPlane.start({ auditLog: true });
  plane.startControllerManager({ workloads: true });
  await plane.createNamespace(OWN);
  await plane.createNamespace('shop', { team: 'retail' });
  await plane.createNamespace('lab');
  await Promise.all([deploy('web'), deploy('agent'), deploy('toy', 'lab')]);
  await plane.must('POST', '/api/v1/namespaces/shop/configmaps', { metadata: { name: 'bad' } });
  await eventually(async () => (await plane.get('/api/v1/pods')).items.length === 9, MINUTE);

  // The chart's permissions and configuration. No webhook is registered, since the audit needs none.
  const objects = objectsIn(await helm(plane.dir, ['template', 'scopegate', CHART], values));
  const items = objects.filter(({ kind }) => /ServiceAccount|Role/.test(kind));
  await plane.kubectl(['apply', '-n', OWN, '-f', '-'], { apiVersion: 'v1', kind: 'List', items });
  const { data } = objects.find((it) => it.data?.['scopegate.yaml']);
  const { registration: _, ...unregistered } = JSON.parse(data['scopegate.yaml']);
  config = mount({ data: { ...data, 'scopegate.yaml': JSON.stringify(unregistered) } }, plane.dir);
  const { stdout } = await plane.kubectl(['create', 'token', 'scopegate', '-n', OWN]);
  kubeconfig = plane.kubeconfigFor(stdout.trim());
  replica = await Replica.start({ config, kubeconfig });
});
afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

test('before any label, the command previews a rollout, and writes exceptions that load', async () => {
  const [none, all, wide, exceptions] = await Promise.all([
    audit(),
    audit('-A'),
    audit('shop', 'lab', '-o', 'wide'),
    audit('-l', 'team=retail', '--exceptions', '--days', '14'),
  ]);
  expect(none).toMatchObject({ code: 0, stderr: expect.stringContaining('no tenant was audited') });
  expect(all.stdout.split('\n').map((line) => line.split(/ {2,}/).join('|'))).toEqual([
    'NAMESPACE|RULE|REFUSED|TOLERATED|EXCEPTED|WARNED',
    'lab|no-privileged|0|1|0|0',
    'shop|no-bad|0|0|0|1',
    'shop|no-privileged|0|1|1|0',
    '',
    expect.stringMatching(/objects checked, 4 violations: 2 tolerated, 1 excepted, 1 warned$/),
    '',
  ]);
  expect(all.code).toBe(0);
  expect(wide.stdout).toMatch(/^lab +Deployment\/toy +no-privileged +tolerated +privileged containers/m);

  const documents = parseAllDocuments(exceptions.stdout).map((it) => it.toJS());
  expect(documents).toMatchObject([
    { spec: { namespace: 'shop', objects: [{ kind: 'Deployment', name: 'web' }] } },
  ]);
  expect(Math.round((Date.parse(documents[0].spec.expires) - Date.now()) / 86_400_000)).toBe(14);
  const policies = [
    join(ROOT, 'examples/policies/no-privileged.yaml'),
    plane.write('exceptions.yaml', exceptions.stdout),
  ];
  const strict = plane.write('strict.yaml', JSON.stringify({ policies }));
  const after = await scopegate([
    'audit',
    'shop',
    '-o',
    'json',
    '--config',
    strict,
    '--kubeconfig',
    plane.kubeconfig,
  ]);
  expect(JSON.parse(after.stdout).violations.map(({ name, standing }) => `${name} ${standing}`)).toEqual([
    'agent refused',
    'web excepted',
  ]);
  expect(after.code).toBe(1);
});

test(
  'with no CRD, status says how to get one; with one, each workload is a row',
  { timeout: 200_000 },
  async () => {
    await plane.label('shop', MANAGED);
    // Asking the replica is cheaper than starting the command again and again.
    await eventually(async () => JSON.stringify(await replica.report()).includes('install the Report CRD'));
    await eventually(async () =>
      expect(await status()).toMatch(/could not read configmaps.*install the Report CRD/s),
    );
    await serveReports('wgpolicyk8s.io', 'v1alpha2', 'PolicyReport');
    await shows([WEB, AGENT], POLICY_REPORT);
    expect(
      await replica.metric('scopegate_open_violations', 'rule="no-privileged",standing="tolerated"'),
    ).toBe(1);
  },
);

test('it follows a new permission, and prefers OpenReports once that is served', async () => {
  await serveReports('openreports.io', 'v1alpha1', 'Report');
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  await plane.must('POST', `${RBAC}/clusterroles`, { metadata: { name: 'extra' }, rules });
  const subjects = [{ kind: 'ServiceAccount', name: 'scopegate', namespace: OWN }];
  await plane.must('POST', `${RBAC}/clusterrolebindings`, {
    metadata: { name: 'extra' },
    roleRef: { kind: 'ClusterRole', name: 'extra' },
    subjects,
  });
  await shows([WEB, AGENT, 'ConfigMap/bad no-bad warn warned']);
  await eventually(async () => expect(await status()).not.toContain('could not read'));
  await eventually(async () => (await plane.request('GET', POLICY_REPORT)).status === 404);
});

test('it follows objects, whether or not it may watch them, and no owner reference hides one', async () => {
  await plane.must('DELETE', '/api/v1/namespaces/shop/configmaps/bad');
  const spec = { strategy: { type: 'Recreate', rollingUpdate: null }, template: template('web', false) };
  await plane.must('PATCH', '/apis/apps/v1/namespaces/shop/deployments/web', { spec });
  const { metadata } = await plane.get('/apis/apps/v1/namespaces/shop/deployments/web');
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: metadata.uid, controller: true },
  ];
  await shows([AGENT]);
  await plane.must('POST', '/api/v1/namespaces/shop/pods', {
    ...template('stowaway'),
    metadata: { name: 'stowaway', ownerReferences },
  });
  await shows([expect.stringMatching(/^Pod\/stowaway no-privileged fail/), AGENT]);
});

test('whoever may view a namespace may read its report', () => {
  const aggregated = {
    labelSelector: 'rbac.authorization.k8s.io/aggregate-to-view=true,scopegate.dev/instance',
  };
  return expect(plane.get(`${RBAC}/clusterroles?${new URLSearchParams(aggregated)}`)).resolves.toMatchObject({
    items: [{ rules: [{ resources: ['reports', 'policyreports'], verbs: ['get', 'list', 'watch'] }] }],
  });
});

test('a new leader in a settled cluster writes nothing, and removes the report of a namespace that left', async () => {
  const writes = () =>
    plane
      .auditLog()
      .filter(({ user, verb }) => user.username.endsWith(':scopegate') && !/get|list|watch/.test(verb))
      .filter(({ objectRef }) => !['leases', 'selfsubjectreviews'].includes(objectRef?.resource))
      .map(({ verb, requestURI }) => `${verb} ${requestURI}`);
  await eventually(
    async () =>
      JSON.stringify(await plane.get('/api/v1/namespaces/shop/events')).match(
        /"name":"stowaway".*PolicyViolation/,
      ) !== null,
  );
  await replica.stop('SIGTERM');
  const before = writes().length;
  replica = await Replica.start({ config, kubeconfig });
  await eventually(async () => (await replica.metric('scopegate_open_violations')) === 2);
  const renewals = () =>
    plane.auditLog().filter(({ verb, objectRef }) => verb === 'patch' && objectRef?.resource === 'leases')
      .length;
  const enough = renewals() + 6;
  await eventually(() => renewals() >= enough);
  expect(writes().slice(before)).toEqual([]);

  await replica.stop('SIGTERM');
  await plane.label('shop', { 'scopegate.dev/managed': null });
  replica = await Replica.start({ config, kubeconfig });
  await eventually(async () => (await plane.request('GET', OPEN_REPORT)).status === 404);
});
