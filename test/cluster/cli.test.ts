import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { on, own } from '../rules/documents.js';
import { DefaultsProof } from '../schema/proof.js';
import { MESH, meshed } from '../schema/samples.js';
import { CHART, helm, mount } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { freePort, run } from '../support/processes.js';
import { Replica, scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, namespace } from '../support/reviews.js';
import { tool } from '../support/tools.js';
import { container, workload } from '../support/workloads.js';

let plane, replica, mounted, marker;
const POLICIES = [
  ...boundPolicy(
    'no-bad',
    {
      expression: '!has(object.data.bad)',
      messageExpression: "'bad is ' + object.data.bad",
      reason: 'Invalid',
    },
    { rule: { operations: ['CREATE', 'UPDATE'] } },
  ),
  ...boundPolicy(
    'no-odd',
    { expression: '!has(object.data.odd)', messageExpression: "'odd is ' + object.data.odd" },
    { action: 'Warn' },
  ),
].map((it) => (it.spec.matchConstraints ? { ...it, spec: { ...it.spec, failurePolicy: 'Ignore' } } : it));

const settings = (data, name = 'settings') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const apply = (object, ...flags) => plane.kubectl(['apply', '-n', 'shop', '-f', '-', ...flags], object);
const cli = (line, objects = [], kubeconfig = plane.kubeconfig) =>
  scopegate(line.split(' '), {
    env: { KUBECONFIG: kubeconfig },
    input: objects.map((it) => stringify(it)).join('---\n'),
  });
const local = (config, files = {}) =>
  join(writeFiles({ 'scopegate.yaml': config, ...files }), 'scopegate.yaml');

async function install(release, home, values) {
  const args = ['install', release, CHART, '-n', home, '--create-namespace'];
  expect(await helm(plane.dir, args, values, plane.kubeconfig)).toMatchObject({ code: 0 });
}

beforeAll(async () => {
  plane = await ControlPlane.start();
  await Promise.all([plane.createNamespace('shop', MANAGED), plane.createNamespace('other')]);
  await apply(settings({ bad: 'before' }, 'legacy'));
  const port = await freePort();
  marker = join(plane.dir, 'module-ran');
  const module = `
    import { writeFileSync } from 'node:fs';
    import { defineValidation } from 'scopegate';
    writeFileSync(${JSON.stringify(marker)}, '');
    export default defineValidation({
      name: 'in-code',
      for: { apiVersion: 'v1', kind: 'ConfigMap' },
      validate: ({ object, deny }) => void (object.data?.code && deny('refused in code')),
    });`;
  await install('gate', 'platform', {
    policies: { data: POLICIES.map((it) => stringify(it)).join('---\n') },
    modules: { extra: module },
    registration: { url: `https://127.0.0.1:${port}` },
  });
  const { data } = await plane.get('/api/v1/namespaces/platform/configmaps/gate-scopegate');
  const config = { ...JSON.parse(data['scopegate.yaml']), modules: [] };
  mounted = mount({ data: { ...data, 'scopegate.yaml': JSON.stringify(config) } }, plane.dir);
  replica = await Replica.start({ config: mounted, kubeconfig: plane.kubeconfig, port });
  await eventually(async () => (await apply(settings({ bad: 'x' }), '--dry-run=server')).code === 1);
});
afterAll(() => Promise.all([replica?.stop(), plane?.stop()]));

describe('kubectl', () => {
  const FORGED = 'x\r\x1b[2K\u009b\u2028\u202e[forged] y';

  test('apply shows a denial and a warning on one line each', async () => {
    const { stderr } = await apply(settings({ bad: FORGED, odd: FORGED }));
    expect(stderr).toContain('Warning: [no-odd] odd is x [2K [forged] y [at data.odd]\n');
    expect(stderr).toContain('[no-bad] bad is x [2K [forged] y [at data.bad]\n');
  });

  test('edit shows the message of a denial whose reason is Invalid', async () => {
    await apply(settings({ good: 'value' }, 'edited'));
    const shown = join(plane.dir, 'shown');
    const editor = plane.write('editor.sh', `cp "$1" ${shown}; sed 's/^  good:/  bad:/' ${shown} > "$1"`);
    const env = {
      KUBECONFIG: plane.kubeconfig,
      KUBE_EDITOR: `sh ${editor}`,
      TMPDIR: plane.dir,
      HOME: plane.dir,
    };
    expect((await run(tool('kubectl'), ['edit', '-n', 'shop', 'configmap/edited'], { env })).code).toBe(1);
    expect(readFileSync(shown, 'utf8')).toMatch(/^# .*\[no-bad\] bad is value \[at data.bad\]$/m);
  });
});

describe('with no --config', () => {
  test('explain, audit and check use the installed rules, and run no module', async () => {
    const results = await Promise.all([
      cli('explain shop'),
      cli('audit shop -o wide'),
      cli('check -n shop -', [settings({ bad: 'x' }), namespace('shop')]),
      cli('check -n other -', [settings({ bad: 'x' })]),
    ]);
    expect(results).toMatchObject([
      { code: 0, stdout: expect.stringMatching(/Managed: +yes[^]*no-bad/) },
      { code: 1, stdout: expect.stringContaining('bad is before') },
      { code: 1, stdout: expect.stringContaining('denied [no-bad] bad is x') },
      { code: 0, stdout: expect.stringContaining('its namespace is not managed') },
    ]);
    for (const { stderr } of results)
      expect(stderr).toContain('the rules of the module "extra" are left out');
    expect(existsSync(marker)).toBe(false);
  });

  test('--run-modules runs them', async () => {
    const { code, stdout, stderr } = await cli('check -n shop --run-modules -', [settings({ code: 'x' })]);
    expect({ code, stdout }).toEqual({
      code: 1,
      stdout: expect.stringContaining('[in-code] refused in code'),
    });
    expect(stderr).not.toContain('left out');
    expect(existsSync(marker)).toBe(true);
  });

  test('a user who lacks a permission is told the way out', async () => {
    const tenant = plane.kubeconfigFor(plane.tokens.tenant);
    const lines = ['explain shop', 'explain shop --instance platform/gate-scopegate'];
    expect(await Promise.all(lines.map((line) => cli(line, [], tenant)))).toMatchObject([
      { code: 2, stderr: expect.stringMatching(/forbidden.*--instance NAMESPACE\/NAME\n.*pass --config/) },
      {
        code: 2,
        stderr: expect.stringMatching(/forbidden.*permission to get that ConfigMap\n.*pass --config/),
      },
    ]);
  });

  test("a stored configuration cannot name this machine's files", async () => {
    const store = (name, config) => apply(settings({ 'scopegate.yaml': JSON.stringify(config) }, name));
    await Promise.all([store('reads', { policies: [mounted] }), store('runs', { modules: [marker] })]);
    expect(
      await Promise.all(
        ['reads', 'runs'].map((it) => cli(`explain shop --run-modules --instance shop/${it}`)),
      ),
    ).toMatchObject([
      { code: 2, stderr: expect.stringContaining('which it does not hold') },
      { code: 0, stderr: expect.stringContaining('since only the replicas have it') },
    ]);
  });
});

describe('with --config', () => {
  const same = {
    instance: 'gate-scopegate',
    namespace: 'platform',
    scope: { namespaceSelector: { matchLabels: MANAGED } },
  };

  test('it warns of the keys that differ, whatever the files are called', async () => {
    const files = { 'other-name.yaml': POLICIES.toReversed() };
    const [alike, wrong] = await Promise.all([
      cli(`explain shop -o json -c ${local({ ...same, policies: ['other-name.yaml'] }, files)}`),
      cli(`explain shop -c ${local({ scope: { namespaces: ['other'] } })}`),
    ]);
    expect(JSON.parse(alike.stdout).warnings).toEqual([expect.stringMatching(/is running, in: modules$/)]);
    expect(wrong.stderr).toMatch(/^warning: .* "gate-scopegate" is running, in: .*scope, policies/);
  });

  test('check stays offline unless a flag names the cluster', async () => {
    const check = (flags) => cli(`check -c ${mounted} -n other${flags} -`, [settings({ bad: 'x' })]);
    expect(await Promise.all([check(''), check(' --context local')])).toMatchObject([
      { code: 1, stderr: expect.not.stringContaining('differs') },
      { code: 0, stderr: expect.stringContaining('differs') },
    ]);
  });

  test("check counts the cluster's licences, and those in the input", async () => {
    const vendor = newVendor();
    const secret = licenseSecret('shop', 'licence', await vendor.issue());
    const config = local(
      { ...same, policies: ['rule.yaml'], license: { product: 'acme-db', publicKeys: ['key.pem'] } },
      {
        'key.pem': vendor.publicKey,
        'rule.yaml': own('LicenseRule', 'paid', on('v1', 'configmaps'), { feature: 'autoscaling' }),
      },
    );
    const check = async (...more) =>
      (await cli(`check -c ${config} --context local -n shop -`, [settings({}), ...more])).code;
    expect(await Promise.all([check(), check(secret)])).toEqual([1, 0]);
    await apply(secret);
    expect(await Promise.all([check(), check({ ...secret, stringData: { license: 'spoilt' } })])).toEqual([
      0, 1,
    ]);
  });

  test('check asks the cluster what the user of --as may do', async () => {
    const rule = `
      import { defineValidation } from 'scopegate';
      export default defineValidation({
        name: 'admins',
        for: { apiVersion: 'v1', kind: 'ConfigMap' },
        async validate({ authorizer, deny }) {
          if (!(await authorizer.check({ verb: 'delete', resource: 'nodes' })).allowed) deny('not for you');
        },
      });`;
    const config = local({ ...same, modules: ['rule.mjs'] }, { 'rule.mjs': rule });
    const check = (flags) => cli(`check -c ${config} --context local -n shop ${flags} -`, [settings({})]);
    expect(await Promise.all([check('--as ann'), check('--as ann --as-group system:masters')])).toMatchObject(
      [{ code: 1, stdout: expect.stringContaining('not for you') }, { code: 0 }],
    );
  });

  test('without the ConfigMap, the scope is compared with the registered entries', async () => {
    await plane.must('DELETE', '/api/v1/namespaces/platform/configmaps/gate-scopegate');
    const wrong = local({ ...same, scope: { namespaces: ['other'] } });
    expect(
      await Promise.all([` -c ${wrong}`, ` -c ${mounted}`, ''].map((it) => cli(`explain shop${it}`))),
    ).toMatchObject([
      { code: 0, stderr: expect.stringContaining('is running, in: scope') },
      { code: 0, stderr: expect.stringMatching(/^note: could not compare/) },
      {
        code: 2,
        stderr: expect.stringMatching(/the chart did not install "gate-scopegate"\n.*pass --config/),
      },
    ]);
  });
});

test('of several instances, --instance chooses one, even before a replica has run', async () => {
  await install('second', 'elsewhere', { scope: { namespaces: ['other'] } });
  const same = local({
    instance: 'second-scopegate',
    namespace: 'elsewhere',
    scope: { namespaces: ['other'] },
  });
  const flags = ['', ' --instance second-scopegate', ` -c ${same}`];
  expect(await Promise.all(flags.map((it) => cli(`explain other${it}`)))).toMatchObject([
    { code: 2, stderr: expect.stringContaining('several instances (gate-scopegate, second-scopegate)') },
    { code: 0, stdout: expect.stringMatching(/Managed: +yes/) },
    { code: 0, stderr: '' },
  ]);
});

test('status takes --instance as the other commands do', async () => {
  const { stdout } = await cli('status --instance platform/gate-scopegate');
  expect(stdout).toMatch(/Instance: +gate-scopegate in platform\nLeader: .*renewed/);
  expect(await cli('status -n other --instance platform/gate-scopegate')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('name different namespaces'),
  });
});

test.each([
  ['cut-short', '{"problems'],
  ['null', 'null'],
  ['misshapen', '{"replica":"a","problems":7}'],
  ['bad-licence', '{"license":{"licensed":true}}'],
])('status reports a Lease whose annotations are damaged: %s', async (name, text) => {
  const lease = (suffix, key) =>
    plane.must('POST', '/apis/coordination.k8s.io/v1/namespaces/other/leases', {
      metadata: { name: name + suffix, annotations: { [key]: text } },
    });
  await Promise.all([lease('', 'scopegate.dev/status'), lease('.replicas', 'replicas.scopegate.dev/a')]);
  expect(await cli(`status --instance other/${name}`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('annotation scopegate.dev/status cannot be read'),
    stderr: '',
  });
});

test('audit reads past an aggregated API that writes its empty lists as null', async ({ onTestFinished }) => {
  const group = 'virt.example.com';
  const lists = { v1: [{ name: 'consoles', kind: 'Console', namespaced: true, verbs: null }], v2: null };
  const identity = { cert: plane.certificate, key: readFileSync(join(plane.dir, 'apiserver.key')) };
  const server = createServer(identity, ({ url }, response) => {
    const version = Object.keys(lists).find((it) => url?.split('?')[0] === `/apis/${group}/${it}`);
    response.writeHead(version ? 200 : 404, { 'content-type': 'application/json' });
    const list = { kind: 'APIResourceList', groupVersion: `${group}/${version}` };
    response.end(JSON.stringify(version ? { ...list, resources: lists[version] } : {}));
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const services = '/apis/apiregistration.k8s.io/v1/apiservices';
  onTestFinished(async () => {
    for (const version of Object.keys(lists))
      await plane.request('DELETE', `${services}/${version}.${group}`);
    server.close().closeAllConnections();
  });
  await plane.must('POST', '/api/v1/namespaces/other/services', {
    metadata: { name: 'virt' },
    spec: { type: 'ExternalName', externalName: 'localhost' },
  });
  for (const [version, resources] of Object.entries(lists)) {
    const service = { namespace: 'other', name: 'virt', port };
    await plane.must('POST', services, {
      metadata: { name: `${version}.${group}` },
      spec: {
        group,
        version,
        service,
        insecureSkipTLSVerify: true,
        groupPriorityMinimum: 1,
        versionPriority: 1,
      },
    });
    await eventually(async () =>
      expect(await plane.get(`/apis/${group}/${version}`)).toMatchObject({ resources }),
    );
  }
  const policies = boundPolicy('any-group', { expression: 'true' }, { rule: { apiGroups: ['*'] } });
  const config = local({ policies: ['./p.yaml'], scope: { namespaces: ['shop'] } }, { 'p.yaml': policies });
  const result = await cli(`audit --config ${config}`);
  expect(result.stdout + result.stderr).not.toContain(group);
  expect(result.code, result.stderr).toBe(0);
});

describe('for a team with edit and the reader role', () => {
  const deployment = (name, ...containers) => workload('Deployment', name, { containers });
  const privileged = (name) => deployment(name, container('app', true));
  const list = (items) => ({ apiVersion: 'v1', kind: 'List', items });
  const kubectl = (line, items?) => plane.kubectl(line.split(' '), items && list(items));
  const asTeam = (line, objects = []) => cli(line, objects, plane.kubeconfigFor(plane.tokens.tenant));
  const verdicts = async (line, objects, call = asTeam) => {
    const { stdout, stderr } = await call(`check -o json ${line} -`, objects);
    expect(stdout, stderr).not.toBe('');
    return JSON.parse(stdout);
  };
  const admitted = ({ results }) => results.filter((it) => it.allowed).map((it) => it.name);
  const applied = ({ stdout }) => [...stdout.matchAll(/\/(\S+) /g)].map((it) => it[1]);
  let tolerant;

  beforeAll(async () => {
    await plane.createNamespace('retail');
    await kubectl('create -n retail -f -', [
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } },
      ...['by-helm', 'left-out'].map(privileged),
    ]);
    await kubectl('apply -n retail -f -', ['same', 'bumped', 'worse', 'mended'].map(privileged));
    await kubectl('create rolebinding team -n retail --clusterrole=edit --group=tenants');
    // With no controller manager, nothing gathers the rules of `edit`.
    const roles = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
    const parts = await Promise.all(
      ['edit', 'view'].map((it) => plane.get(`${roles}/system:aggregate-to-${it}`)),
    );
    await plane.must('PATCH', `${roles}/edit`, { rules: parts.flatMap((it) => it.rules) });
    const port = await freePort();
    await install('tolerant', 'rules', {
      scope: { namespaces: ['retail'] },
      presets: { 'pod-security-baseline': 'Deny' },
      policies: { mesh: MESH.map((it) => stringify(it, { version: '1.1' })).join('---\n') },
      enforcement: { existing: 'tolerate', rollbackHours: 24 },
      live: { policies: true },
      rbac: { readers: [{ kind: 'Group', name: 'tenants' }] },
      registration: { url: `https://127.0.0.1:${port}` },
    });
    const config = mount(
      await plane.get('/api/v1/namespaces/rules/configmaps/tolerant-scopegate'),
      plane.dir,
    );
    tolerant = await Replica.start({ config, kubeconfig: plane.kubeconfig, port });
    const probe = () =>
      plane.request('POST', '/api/v1/namespaces/retail/pods?dryRun=All', meshed('probe', 'app'));
    await eventually(async () =>
      /^[^[]*\[fixed-size\] pin it[^[]*\[at [^;]*$/.test((await probe()).body.message),
    );
    await eventually(async () => {
      const { body } = await plane.request(
        'POST',
        '/api/v1/namespaces/retail/pods?dryRun=All',
        meshed('probe', 'app:1'),
      );
      return body.metadata.labels?.pulls === 'IfNotPresent';
    });
  });
  afterAll(() => tolerant?.stop());

  test('check admits just what kubectl apply does, and --as-new tolerates nothing', async () => {
    const { metadata, spec } = meshed('', 'app:1');
    const template = workload('Deployment', 'template', spec);
    Object.assign(template.spec.template.metadata.labels, metadata.labels);
    const manifests = [
      privileged('by-helm'),
      privileged('same'),
      deployment('bumped', container('app', true, { image: 'app:2' })),
      deployment('worse', container('extra', true), container('app', true)),
      deployment('mended', { name: 'app', image: 'app:1' }),
      deployment('left-out', { name: 'app', image: 'app:1' }),
      privileged('fresh'),
      meshed('pinned', 'app:1'),
      meshed('floating', 'app'),
      template,
    ];
    const [theirs, ours, asNew] = await Promise.all([
      kubectl('apply -n retail --dry-run=server -f -', manifests),
      verdicts('-n retail', manifests),
      verdicts('-n retail --as-new', manifests),
    ]);
    expect(applied(theirs)).toEqual([
      'by-helm',
      'same',
      'bumped',
      'mended',
      'left-out',
      'pinned',
      'template',
    ]);
    expect(admitted(ours)).toEqual(applied(theirs));
    expect(admitted(asNew)).toEqual(['mended', 'left-out', 'pinned', 'template']);
    const of = (name) => ours.results.find((it) => it.name === name);
    expect(of('by-helm')).toMatchObject({ operation: 'UPDATE', findings: [{ standing: 'tolerated' }] });
    expect([of('mended').findings, of('left-out').findings]).toMatchObject([[], [{ standing: 'tolerated' }]]);
    expect(of('worse').findings[0].fields).toContain(
      'spec.template.spec.containers[0].securityContext.privileged',
    );
    expect(of('pinned').mutations).toContainEqual({
      op: 'add',
      path: '/metadata/labels/pulls',
      value: 'IfNotPresent',
    });
    expect(ours).toMatchObject({
      warnings: [],
      notes: [expect.stringContaining('not made by kubectl apply')],
    });
  });

  test('what kubectl would not send is not refused, even with no tolerance', async () => {
    const manifests = [
      settings({ bad: 'before' }, 'legacy'),
      settings({ bad: 'before', more: 'x' }, 'legacy'),
    ];
    const [theirs, ours] = await Promise.all([
      kubectl('apply -n shop --dry-run=server -f -', manifests),
      verdicts(`-n shop -c ${mounted} --kubeconfig ${plane.kubeconfig}`, manifests, cli),
    ]);
    expect([theirs.stdout, theirs.stderr]).toEqual([
      expect.stringMatching(/^\S+ unchanged .*\n$/),
      expect.stringContaining('[no-bad]'),
    ]);
    expect(ours.results).toMatchObject([
      { allowed: true, unchanged: true, findings: [{ action: 'Warn', rule: 'no-bad' }] },
      { allowed: false },
    ]);
  });

  test('explain works, and an object that the team may not read is judged as new', async () => {
    const [explained, foreign] = await Promise.all([
      asTeam('explain retail'),
      verdicts('-n rules', [privileged('a')]),
    ]);
    expect(explained).toMatchObject({
      code: 0,
      stderr: '',
      stdout: expect.stringMatching(/Managed: +yes[^]*fixed-size/),
    });
    expect(foreign).toMatchObject({
      results: [{ operation: 'CREATE' }],
      notes: ['you may not read deployments.apps, so they are checked as new'],
    });
  });

  test('the role gives no Secret, key or other webhook away, and lets nothing be written', async () => {
    const call = (method, path, body?) =>
      plane.request(method, path, body, { authorization: `Bearer ${plane.tokens.tenant}` });
    const webhooks = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    const home = '/api/v1/namespaces/rules';
    const refused = await Promise.all([
      ...[
        `${home}/secrets`,
        `${home}/secrets/tolerant-scopegate-tls`,
        '/api/v1/configmaps',
        webhooks,
        `${webhooks}/gate-scopegate`,
      ].map((it) => call('GET', it)),
      call('PATCH', `${home}/configmaps/tolerant-scopegate`, {}),
      call('POST', `${home}/configmaps`, settings({})),
    ]);
    expect(refused.map((it) => it.status)).toEqual(refused.map(() => 403));
    const { data } = await plane.get(`${home}/secrets/tolerant-scopegate-tls`);
    const readable = await Promise.all([
      call('GET', `${home}/configmaps`),
      call('GET', `${webhooks}/tolerant-scopegate`),
    ]);
    expect(readable.map((it) => it.status)).toEqual([200, 200]);
    expect(JSON.stringify(readable)).not.toMatch(/PRIVATE KEY/);
    expect(JSON.stringify(readable)).not.toContain(data['tls.key']);
  });
});

test("check shows the rules what the API server would, of generated objects and kubectl's edits", async ({
  onTestFinished,
}) => {
  const proof = await DefaultsProof.start(plane, Number(process.env.DEFAULTS_SEED ?? 1));
  onTestFinished(proof.stop);
  await proof.creations(2);
  await proof.updates(1);
  expect(proof.faults).toEqual([]);
  expect(proof.counts.valid).toBeGreaterThan(120);
  expect(proof.counts.updates).toBeGreaterThan(60);
});
