import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CHART, helm, mount, objectsIn } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Link } from '../support/link.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate } from '../support/replica.js';
import { OWN } from '../support/tenancy.js';
import { ROOT } from '../support/tools.js';

// The example onboarding, installed by the chart and run with its ServiceAccount.

const MANAGED = { 'scopegate.dev/managed': 'true' };
const RBAC = 'rbac.authorization.k8s.io';
const PROVISION = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
const LIMITS = `
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
  annotations: {example.com/owner: '\${namespace.annotations.example.com/owner}'}
spec: {limits: [{type: Container, default: {memory: 64Mi}}]}
`;

const ADOPTING = `
apiVersion: ${RBAC}/v1
kind: RoleBinding
metadata:
  name: shared
  annotations: {scopegate.dev/adopt: 'true', scopegate.dev/tenants: guests}
roleRef: {apiGroup: ${RBAC}, kind: ClusterRole, name: edit}
subjects: [{kind: Group, name: '\${namespace.labels.guests}'}, {kind: Group, name: auditors}]
`;

let plane: ControlPlane;
let link: Link;
let replica: Replica;
let config: string;
const writes: string[] = [];

const pod = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name },
  spec: { containers: [{ name: 'app', image: 'app' }] },
});
const pods = (namespace: string) => `/api/v1/namespaces/${namespace}/pods`;
const tryPod = (namespace: string) => plane.request('POST', `${pods(namespace)}?dryRun=All`, pod('try'));
const tenant = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels: { ...MANAGED, team: 'red' }, annotations: { 'example.com/owner': 'ann' } },
});
const reaches = (name: string, reason: string) =>
  eventually(async () => {
    const { status } = await plane.get(`/api/v1/namespaces/${name}`);
    expect(status.conditions).toContainEqual(expect.objectContaining({ reason }));
  }, 60_000);

beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager();
  await plane.createNamespace(OWN);
  await plane.must('POST', `/api/v1/namespaces/${OWN}/secrets`, {
    metadata: { name: 'registry' },
    stringData: { token: 'hunter2' },
  });
  const port = await freePort();
  const values = {
    registration: { url: `https://127.0.0.1:${port}`, screen: true },
    enforcement: { workloads: true },
    tenants: {
      holdPods: true,
      onRemoval: 'delete',
      templates: {
        onboarding: readFileSync(join(ROOT, 'examples/onboarding.yaml'), 'utf8'),
        limits: LIMITS,
        shared: ADOPTING,
      },
    },
    rbac: {
      extraRules: [
        {
          apiGroups: [''],
          resources: ['resourcequotas', 'secrets', 'serviceaccounts', 'limitranges'],
          verbs: PROVISION,
        },
        { apiGroups: [RBAC], resources: ['rolebindings'], verbs: PROVISION },
        { apiGroups: [RBAC], resources: ['clusterroles'], resourceNames: ['edit'], verbs: ['bind'] },
      ],
    },
  };
  const installed = await helm(plane.dir, ['install', 'scopegate', CHART], values, plane.kubeconfig);
  expect(installed.code, installed.stderr).toBe(0);
  const { status } = await plane.must('POST', `/api/v1/namespaces/${OWN}/serviceaccounts/scopegate/token`, {
    spec: {},
  });
  link = await Link.start(plane, status.token);
  link.intercept = ({ method, url = '' }) => {
    if (method !== 'GET') writes.push(url);
    return false;
  };
  config = mount(await plane.get(`/api/v1/namespaces/${OWN}/configmaps/scopegate`), plane.dir);
  replica = await Replica.start({ config, kubeconfig: link.kubeconfig, port });
  await plane.createNamespace('teamless', MANAGED);
  await eventually(async () => (await tryPod('teamless')).status === 429);
});

afterAll(async () => {
  await replica?.stop();
  link?.stop();
  await plane?.stop();
});

test('a Pod applied together with its namespace waits unseen, and gets the LimitRange', async () => {
  const items = [tenant('fresh'), { ...pod('app'), metadata: { name: 'app', namespace: 'fresh' } }];
  link.watchDelayMs = 500;
  const created = await plane.kubectl(['create', '-f', '-'], { apiVersion: 'v1', kind: 'List', items });
  link.watchDelayMs = 0;
  expect(created).toMatchObject({ code: 0 });
  expect((await plane.get(`${pods('fresh')}/app`)).spec.containers[0].resources.limits).toEqual({
    memory: '64Mi',
  });
  await reaches('fresh', 'Active');
  expect((await plane.get('/api/v1/namespaces/fresh/serviceaccounts/default')).imagePullSecrets).toEqual([
    { name: 'pull' },
  ]);
});

test('a tenant whose templates fail is held and told why, and only its Pods are', async () => {
  await reaches('teamless', 'Failed');
  expect(await tryPod('teamless')).toMatchObject({
    status: 429,
    body: {
      message: expect.stringMatching(/must wait until.*has no label "team"/),
      details: { retryAfterSeconds: 1 },
    },
  });
  const deployment = ['create', 'deployment', 'app', '--image=app', '-n', 'teamless'];
  expect(await plane.kubectl(deployment)).toMatchObject({ code: 0 });
  expect([(await tryPod('default')).status, (await tryPod(OWN)).status]).toEqual([201, 201]);
});

test('a namespace that already runs Pods is never held, even once they are gone', async () => {
  await plane.createNamespace('legacy');
  await plane.must('POST', pods('legacy'), pod('old'));
  link.stallWatches();
  await plane.label('legacy', MANAGED);
  expect((await tryPod('legacy')).status).toBe(201);
  link.resumeWatches();
  await reaches('legacy', 'Failed');
  await plane.must('DELETE', `${pods('legacy')}/old`);
  expect([(await plane.get(pods('legacy'))).items, (await tryPod('legacy')).status]).toEqual([[], 201]);
});

test('nor is an onboarded tenant that fails later', async () => {
  await plane.must('POST', '/api/v1/namespaces', tenant('lapsed'));
  await reaches('lapsed', 'Active');
  await plane.label('lapsed', { team: null });
  await reaches('lapsed', 'Failed');
  expect((await tryPod('lapsed')).status).toBe(201);
});

test('the label guard covers what templates read and select by', async () => {
  await plane.must('POST', '/api/v1/namespaces', tenant('guarded'));
  const role = ['create', 'clusterrole', 'editor', '--verb=get,patch', '--resource=namespaces'];
  await plane.kubectl(role);
  await plane.kubectl(['create', 'clusterrolebinding', 'editor', '--clusterrole=editor', '--user=tenant']);
  const edit = (metadata: object) =>
    plane.request(
      'PATCH',
      '/api/v1/namespaces/guarded',
      { metadata },
      { authorization: `Bearer ${plane.tokens.tenant}` },
    );
  await eventually(
    async () => (await edit({ labels: { other: 'a' }, annotations: { team: 'a' } })).status === 200,
  );
  const refusals = [
    await edit({ labels: { team: 'admins' } }),
    await edit({ labels: { tier: 'gold' } }),
    await edit({ annotations: { 'example.com/owner': null } }),
  ];
  expect(
    refusals.map(({ body }) => /the \w+ \S+ decides what Scopegate provisions/.exec(body.message)?.[0]),
  ).toEqual(
    ['label team', 'label tier', 'annotation example.com/owner'].map(
      (it) => `the ${it} decides what Scopegate provisions`,
    ),
  );
});

test.each([
  [
    'a folded selector',
    'metadata:\n  annotations:\n    scopegate.dev/tenants: >\n      a in (x,\n      y), !b,\n      c.io/c!=z\n# ${namespace.labels.no}',
  ],
  [
    'a List, with CRLF',
    'kind: x\r\n--- # next\r\nitems:\r\n- {metadata: {annotations: {"scopegate.dev/tenants": "b,a=x"}}, data: {k: "${namespace.labels.c.io/c}"}}\r\n',
  ],
  ['several JSON objects', '{"a": "${namespace.labels.a}"}\n{"scopegate.dev\\/tenants" : "b, c.io\\/c"}'],
])('and finds the keys in %s, with no selector for the scope', async (_, text) => {
  const values = { scope: { allNamespaces: true }, tenants: { templates: { text } } };
  const objects = objectsIn(await helm(plane.dir, ['template', 'scopegate', CHART], values));
  const { variables } = objects.find(({ kind }) => kind === 'ValidatingAdmissionPolicy').spec;
  expect(variables.map(({ expression }) => expression.split('.filter')[0])).toEqual(['["a","b","c.io/c"]']);
});

test('explain shows what would be provisioned, and no Secret', async () => {
  await plane.createNamespace('planned', { team: 'blue', tier: 'gold' });
  const explain = (...flags: string[]) =>
    scopegate(['explain', 'planned', '--kubeconfig', plane.kubeconfig, ...flags]);
  const [text, json] = await Promise.all([explain(), explain('-o', 'json')]);
  expect(
    text.stdout
      .split('If managed:')[1]
      ?.trim()
      .split(/\s*\n\s*/)
      .map((line) => line.split(/ {2,}/)),
  ).toEqual([
    ['LimitRange/defaults', 'fail', 'the namespace has no annotation "example.com/owner"'],
    ['ResourceQuota/tier', 'apply'],
    ['RoleBinding/team', 'apply'],
    ['Secret/pull', 'apply', 'a copy of registry'],
    ['ServiceAccount/default', 'adopt'],
    ['ResourceQuota/tier', 'skip', 'it is for tier!=gold'],
    ['RoleBinding/shared', 'skip', 'it is for guests'],
  ]);
  expect(JSON.parse(json.stdout).templates[2].object.subjects).toEqual([
    { kind: 'Group', name: 'team-blue' },
  ]);
  expect(json.stdout + replica.process.output()).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
});

type Stored = Awaited<ReturnType<ControlPlane['get']>>;
const account = (namespace: string) => `/api/v1/namespaces/${namespace}/serviceaccounts/default`;
const shared = (namespace: string) => `/apis/${RBAC}/v1/namespaces/${namespace}/rolebindings/shared`;
const named = (...names: string[]) => names.map((name) => ({ name }));
const groups = (...names: string[]) => names.map((name) => ({ kind: 'Group', name }));
const namesIn = (items: { name: string }[] = []) => items.map(({ name }) => name);
const pullSecrets = async (namespace: string) =>
  namesIn((await plane.get(account(namespace))).imagePullSecrets);
const subjectsBecome = (namespace: string, ...names: string[]) =>
  eventually(async () => expect(namesIn((await plane.get(shared(namespace))).subjects)).toEqual(names));
const writesTo = (path: string) => writes.filter((url) => url.startsWith(path)).length;
const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' };

async function occupied(name: string, ...secrets: string[]) {
  const { metadata } = tenant(name);
  await plane.must('POST', '/api/v1/namespaces', { metadata: { ...metadata, labels: { team: 'red' } } });
  await plane.takesPods(name);
  await plane.must('PATCH', account(name), { imagePullSecrets: named(...secrets) });
}

async function enter(name: string, labels = {}) {
  await plane.label(name, { ...MANAGED, ...labels });
  await reaches(name, 'Active');
}

async function leave(name: string) {
  await plane.label(name, { 'scopegate.dev/managed': null });
  await reaches(name, 'Removed');
}

/** Time for something that must not happen. It counts renewals of the Lease, so it slows down with the replica. */
async function idle() {
  const renewals = () => writes.filter((url) => url.includes('/leases/scopegate')).length;
  const until = renewals() + 2;
  await eventually(() => renewals() >= until, 60_000);
}

/** Another controller. It looks at an object time after time, and makes the patch that `change` gives. */
function controller(path: string, change: (object: Stored) => object | false) {
  const state = { writes: 0, stopped: false };
  const running = (async () => {
    for (; !state.stopped; await sleep(20)) {
      const { status, body } = await plane.request('GET', path);
      const patch = status === 200 && change(body);
      if (!patch) continue;
      const metadata = { resourceVersion: body.metadata.resourceVersion };
      const answer = await plane.request('PATCH', `${path}?fieldManager=other`, { ...patch, metadata });
      if (answer.status === 200) state.writes++;
    }
  })();
  return Object.assign(state, { stop: () => ((state.stopped = true), running) });
}

test.concurrent.for([
  ['keeps', ['a', 'b'], ['a', 'b', 'pull']],
  ['had', ['pull', 'a'], ['pull', 'a']],
  ['only', ['pull'], ['pull']],
  ['none', [], ['pull']],
] as const)('adoption adds to a list, and leaving takes out only that: %s', async ([name, own, adopted]) => {
  await occupied(name, ...own);
  await enter(name);
  expect(await pullSecrets(name)).toEqual(adopted);
  await leave(name);
  const { metadata, imagePullSecrets } = await plane.get(account(name));
  expect([namesIn(imagePullSecrets), metadata.labels, metadata.annotations]).toEqual([
    own,
    undefined,
    undefined,
  ]);
});

test.concurrent(
  'items are known in their defaulted form, through a change of the template and its end',
  async () => {
    await occupied('guests');
    const binding = { metadata: { name: 'shared' }, roleRef, subjects: groups('auditors', 'own') };
    await plane.must('POST', shared('guests').replace('/shared', ''), binding);
    await enter('guests', { guests: 'first' });
    await subjectsBecome('guests', 'auditors', 'own', 'first');
    await plane.label('guests', { guests: 'second' });
    await subjectsBecome('guests', 'auditors', 'own', 'second');
    await plane.label('guests', { guests: null });
    await subjectsBecome('guests', 'auditors', 'own');
  },
);

test.concurrent('an object that adoption had to create keeps what others add to it', async () => {
  await occupied('made');
  await enter('made', { guests: 'first' });
  await plane.must('PATCH', shared('made'), { subjects: groups('first', 'auditors', 'own') });
  await leave('made');
  await subjectsBecome('made', 'own');
});

test.concurrent.for([
  ['untouched', [], ['pull'], undefined, ['pull'], []],
  ['outdated', [], ['old'], undefined, ['pull'], []],
  ['edited', [], ['pull'], ['pull', 'own'], ['pull', 'own'], ['own']],
  ['equal', ['pull'], ['pull'], undefined, ['pull'], ['pull']],
] as const)(
  'a list that an earlier release applied whole is taken over: %s',
  async ([name, own, applied, edited, adopted, left]) => {
    await occupied(name, ...own);
    const body = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'default', labels: { 'scopegate.dev/instance': 'scopegate' }, annotations: {} },
      imagePullSecrets: named(...applied),
    };
    const url = `${account(name)}?force=true&fieldManager=scopegate/provisioning`;
    const answer = await plane.request('PATCH', url, body, {
      'content-type': 'application/apply-patch+yaml',
    });
    expect(answer.status).toBe(200);
    if (edited) await plane.must('PATCH', account(name), { imagePullSecrets: named(...edited) });
    await enter(name);
    expect(await pullSecrets(name)).toEqual(adopted);
    await leave(name);
    expect(await pullSecrets(name)).toEqual(left);
  },
);

test.concurrent(
  'a controller that puts its own item back has to do so once, and then nobody writes',
  async () => {
    await occupied('openshift');
    const other = controller(account('openshift'), ({ imagePullSecrets: items = [] }) => {
      return !namesIn(items).includes('dockercfg') && { imagePullSecrets: [...items, { name: 'dockercfg' }] };
    });
    try {
      await eventually(() => other.writes === 1);
      await enter('openshift', { guests: 'first' });
      await idle();
      const settled = writes.length;
      await idle();
      expect(writes.slice(settled).filter((url) => url.includes('/openshift'))).toEqual([]);
      expect(await pullSecrets('openshift')).toEqual(['dockercfg', 'pull']);
      await leave('openshift');
      expect([await pullSecrets('openshift'), other.writes]).toEqual([['dockercfg'], 1]);
    } finally {
      await other.stop();
    }
  },
);

test.concurrent.for([
  [
    'adopted',
    'ServiceAccount/default',
    { imagePullSecrets: named('own') },
    { imagePullSecrets: named('own', 'pull') },
  ],
  ['created', 'ResourceQuota/tier', { spec: { hard: { pods: '99' } } }, { spec: { hard: { pods: '20' } } }],
] as const)(
  'a fight is backed off from and reported, until it ends: %s',
  async ([name, what, theirs, ours]) => {
    const path = `/api/v1/namespaces/${name}/${what.toLowerCase().replace('/', 's/')}`;
    const status = async () => {
      const { stdout } = await scopegate(['status', '-o', 'json', '--kubeconfig', plane.kubeconfig]);
      return JSON.parse(stdout).problems.filter((it: string) => it.startsWith(`tenant ${name}:`));
    };
    const report = `${what}: another writer (field manager "other") keeps undoing the template`;
    await occupied(name);
    await enter(name);
    const other = controller(
      path,
      (object) =>
        Object.entries(theirs).some(([key, it]) => JSON.stringify(object[key]) !== JSON.stringify(it)) &&
        theirs,
    );
    try {
      await reaches(name, 'Failed');
      const { conditions } = (await plane.get(`/api/v1/namespaces/${name}`)).status;
      expect(conditions).toContainEqual(
        expect.objectContaining({ message: expect.stringContaining(report) }),
      );
      const reports = writesTo(`/api/v1/namespaces/${name}/status`);
      await eventually(async () => expect(await status()).toEqual([expect.stringContaining(report)]));
      await eventually(() => other.writes >= 8);
      // However slow the machine, the pauses allow no more than this within the test's time.
      expect(other.writes).toBeLessThan(14);
      expect(writesTo(`/api/v1/namespaces/${name}/status`)).toBe(reports);
    } finally {
      await other.stop();
    }
    await reaches(name, 'Active');
    expect(await plane.get(path)).toMatchObject(ours);
    await eventually(async () => expect(await status()).toEqual([]));
  },
);

test('an item that is added between our read and our write is not lost, on entering or on leaving', async () => {
  await occupied('raced', 'own');
  const stale = async (secrets: string[], step: () => Promise<void>) => {
    const before = JSON.stringify(await plane.get(account('raced')));
    await plane.must('PATCH', account('raced'), { imagePullSecrets: named(...secrets) });
    const { intercept } = link;
    link.intercept = ({ method, url }, response) => {
      if (method !== 'GET' || url !== account('raced')) return false;
      link.intercept = intercept;
      return Boolean(response.writeHead(200, { 'content-type': 'application/json' }).end(before));
    };
    await step();
    expect(link.intercept).toBe(intercept);
  };
  await stale(['own', 'early'], () => enter('raced'));
  expect(await pullSecrets('raced')).toEqual(['own', 'early', 'pull']);
  // Otherwise the tenant's edit would itself be looked at, and use up the stale answer.
  link.stallWatches();
  await stale(['own', 'early', 'pull', 'late'], async () => {
    await plane.label('raced', { 'scopegate.dev/managed': null });
    link.resumeWatches();
    await reaches('raced', 'Removed');
  });
  expect(await pullSecrets('raced')).toEqual(['own', 'early', 'late']);
});

test("helm's notes warn of an empty policy file, and not of one that is removed", async () => {
  const args = [
    'install',
    'empty',
    CHART,
    '--dry-run',
    '--set-file',
    `policies.pods=${plane.write('empty.yaml', '')}`,
  ];
  const { stdout } = await helm(plane.dir, args, { policies: { gone: null } }, plane.kubeconfig);
  expect(stdout.match(/WARNING: \S+ is empty/g)).toEqual(['WARNING: policies.pods is empty']);
  expect(stdout).toContain('No rules are loaded');
});
