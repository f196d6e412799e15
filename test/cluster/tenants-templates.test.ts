import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { parse } from 'yaml';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { configMap, configMaps, OWN, scenarios, type Tenancy } from '../support/tenancy.js';
import { ROOT } from '../support/tools.js';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await ControlPlane.start();
  await plane.createNamespace(OWN);
});
afterAll(() => plane?.stop());

const test = scenarios(() => plane);
const RBAC = 'rbac.authorization.k8s.io';
const core = (namespace: string, rest: string) => `/api/v1/namespaces/${namespace}/${rest}`;
const rbac = (namespace: string, rest: string) => `/apis/${RBAC}/v1/namespaces/${namespace}/${rest}`;
const object = (kind: string, name: string, rest: object = {}, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  metadata: { name },
  ...rest,
});
const given = (directives: Record<string, string>, template: { metadata: object }) => {
  const annotations = Object.entries(directives).map(([key, value]) => [`scopegate.dev/${key}`, value]);
  return { ...template, metadata: { ...template.metadata, annotations: Object.fromEntries(annotations) } };
};
const binding = (name: string, role: string, group = 'team') =>
  object(
    'RoleBinding',
    name,
    {
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
      subjects: [{ kind: 'Group', name: group }],
    },
    `${RBAC}/v1`,
  );
const becomes = (path: string, shape: object) =>
  eventually(async () => expect(await plane.get(path)).toMatchObject(shape), 60_000);
const vanishes = (t: Tenancy, path: string) => eventually(async () => !(await t.uid(path)), 60_000);

async function applyAs(manager: string, path: string, body: object) {
  const url = `${path}?force=true&fieldManager=${encodeURIComponent(manager)}`;
  const answer = await plane.request('PATCH', url, body, { 'content-type': 'application/apply-patch+yaml' });
  expect(answer.status).toBeLessThan(300);
  return answer.body;
}

test('labels and annotations select and fill templates, and a change renders and prunes again', async (t) => {
  const quota = (pods: string) => object('ResourceQuota', 'tier', { spec: { hard: { pods } } });
  await t.start({
    templates: [
      given({ tenants: 'tier=gold' }, quota('50')),
      given({ tenants: 'tier in (silver)' }, quota('10')),
      binding('team-${namespace.labels.team}', 'view', '${namespace.labels.team}'),
      configMap('about', { owner: '${namespace.annotations.example.com/owner}' }),
    ],
  });
  await t.create('values');
  await t.reaches(
    'values',
    'Failed',
    /has no label "team".*ConfigMap\/about: .*no annotation "example.com\/owner"/,
  );
  const edit = (metadata: object) => plane.must('PATCH', '/api/v1/namespaces/values', { metadata });
  const owner = '${namespace}\n"a": [b]';
  await edit({ labels: { team: '123', tier: 'gold' }, annotations: { 'example.com/owner': owner } });
  await t.reaches('values', 'Active');
  expect((await plane.get(configMaps('values', 'about'))).data).toEqual({ owner });
  expect((await plane.get(rbac('values', 'rolebindings/team-123'))).subjects[0].name).toBe('123');
  const tier = core('values', 'resourcequotas/tier');
  const { metadata, spec } = await plane.get(tier);
  expect(spec.hard).toEqual({ pods: '50' });

  await edit({ annotations: { 'example.com/owner': 'other' } });
  await becomes(configMaps('values', 'about'), { data: { owner: 'other' } });
  await edit({ labels: { team: null, tier: 'silver' } });
  await t.reaches('values', 'Failed', /has no label "team"/);
  expect(await plane.get(tier)).toMatchObject({
    metadata: { uid: metadata.uid },
    spec: { hard: { pods: '10' } },
  });
  expect(await t.uid(rbac('values', 'rolebindings/team-123'))).toBeDefined();

  await edit({ labels: { team: 'red', tier: null } });
  await t.reaches('values', 'Active');
  const names = (await plane.get(rbac('values', 'rolebindings'))).items.map(
    (it: typeof metadata) => it.metadata.name,
  );
  expect([names, await t.uid(tier)]).toEqual([['team-red'], undefined]);
});

test('a copy follows its source, outlasts it, and is quoted nowhere', async (t) => {
  const [source, copy] = [core(OWN, 'secrets/registry'), core('copies', 'secrets/pull')];
  const publish = (data: Record<string, string>, type = 'Opaque') =>
    plane.must('POST', core(OWN, 'secrets'), {
      metadata: { name: 'registry', labels: { a: 'b' } },
      type,
      stringData: data,
    });
  await publish({ token: '${namespace}', old: 'x' });
  await plane.must('POST', configMaps(OWN), { metadata: { name: 'ca' }, binaryData: { der: 'AAE=' } });
  const replica = await t.start({
    templates: [
      given({ 'copy-from': 'registry' }, object('Secret', 'pull')),
      given({ 'copy-from': 'ca' }, configMap('trust')),
    ],
  });
  await t.create('copies');
  await t.reaches('copies', 'Active');
  const first = await plane.get(copy);
  expect([first.data.token, first.metadata.labels.a]).toEqual([btoa('${namespace}'), undefined]);
  expect((await plane.get(configMaps('copies', 'trust'))).binaryData).toEqual({ der: 'AAE=' });

  await plane.must('PATCH', source, { data: { token: btoa('second'), old: null } });
  await eventually(async () => expect((await plane.get(copy)).data).toEqual({ token: btoa('second') }));
  await plane.must('DELETE', source);
  await t.reaches(
    'copies',
    'Failed',
    /Secret\/pull: its source, Secret "registry", does not exist in namespace scopegate-system/,
  );
  expect(await t.uid(copy)).toBe(first.metadata.uid);

  await publish({ password: 'third' }, 'kubernetes.io/basic-auth');
  await t.reaches('copies', 'Active');
  expect(await plane.get(copy)).toMatchObject({
    type: 'kubernetes.io/basic-auth',
    data: { password: btoa('third') },
  });

  await plane.must('POST', '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies', {
    metadata: { name: 'quoting' },
    spec: {
      matchConstraints: {
        resourceRules: [
          {
            apiGroups: [''],
            apiVersions: ['v1'],
            operations: ['*'],
            resources: ['secrets'],
            resourceNames: ['pull'],
          },
        ],
      },
      validations: [{ expression: 'false', messageExpression: 'string(object.data.password)' }],
    },
  });
  await plane.must('POST', '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings', {
    metadata: { name: 'quoting' },
    spec: { policyName: 'quoting', validationActions: ['Deny'] },
  });
  await eventually(
    async () => (await plane.request('PATCH', `${copy}?dryRun=All`, { data: { a: '' } })).status === 422,
  );
  await plane.must('PATCH', source, { data: { password: btoa('hunter2') } });
  await t.reaches(
    'copies',
    'Failed',
    /Secret\/pull: ValidatingAdmissionPolicy 'quoting' refused it .*withheld/,
  );
  await replica.stop();
  const told = JSON.stringify([await t.events('copies'), await plane.get('/api/v1/namespaces/copies')]);
  expect([told.includes('hunter2'), told.includes(btoa('hunter2'))]).toEqual([false, false]);
});

test('an adopted object gets the fields, loses them again, and is never deleted', async (t) => {
  const account = object('ServiceAccount', 'default', { imagePullSecrets: [{ name: 'pull' }] });
  const path = core('adopts', 'serviceaccounts/default');
  await t.create('adopts');
  const theirs = await plane.must('POST', core('adopts', 'serviceaccounts'), {
    metadata: { name: 'default' },
    automountServiceAccountToken: false,
  });
  const first = await t.start({ templates: [account] });
  await t.reaches('adopts', 'Failed', /ServiceAccount\/default: .*scopegate.dev\/adopt: "true"/);
  await first.stop();

  await t.start({ templates: [given({ adopt: 'true' }, account)], onRemoval: 'delete' });
  await t.reaches('adopts', 'Active');
  await plane.must('PATCH', path, { imagePullSecrets: null });
  await becomes(path, { imagePullSecrets: [{ name: 'pull' }], automountServiceAccountToken: false });
  await t.unlabel('adopts');
  await t.reaches('adopts', 'Removed');
  const { metadata, imagePullSecrets } = await plane.get(path);
  expect([metadata.uid, metadata.labels, imagePullSecrets]).toEqual([
    theirs.metadata.uid,
    undefined,
    undefined,
  ]);
});

test('adopted lists that are nested, keyed or respelled outlast a new leader, and lose ours with the template', async (t) => {
  const pods = (spec: object) => ({ template: { spec } });
  const deployment = '/apis/apps/v1/namespaces/lists/deployments/web';
  const limits = core('lists', 'limitranges/limits');
  const own = { containers: [{ name: 'web', image: 'web' }], tolerations: [{ key: 'own' }] };
  const labels = { app: 'web' };
  await t.create('lists');
  await plane.must('POST', deployment.replace('/web', ''), {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: own } },
  });
  await plane.must('POST', core('lists', 'limitranges'), {
    metadata: { name: 'limits' },
    spec: { limits: [{ type: 'Pod', max: { cpu: '2' } }] },
  });
  const specs = () => Promise.all([deployment, limits].map(async (path) => (await plane.get(path)).spec));
  const before = await specs();
  const ours = { containers: [{ name: 'proxy', image: 'proxy' }], tolerations: [{ key: 'ours' }] };
  const templates = [
    object('Deployment', 'web', { spec: pods(ours) }, 'apps/v1'),
    object('LimitRange', 'limits', {
      spec: {
        limits: [
          { type: 'Container', max: { cpu: '1000m' } },
          { type: 'Pod', max: { cpu: '2000m' } },
        ],
      },
    }),
  ].map((it) => given({ adopt: 'true' }, it));
  const first = await t.start({ templates });
  await t.reaches('lists', 'Active');
  await first.stop();
  const objects = () => Promise.all([deployment, limits].map((path) => plane.get(path)));
  const adopted = await objects();
  expect(adopted).toMatchObject([
    { spec: pods({ containers: [{}, {}], tolerations: [{ key: 'own' }, { key: 'ours' }] }) },
    { spec: { limits: [{ type: 'Pod' }, { type: 'Container', default: { cpu: '1' } }] } },
  ]);

  const second = await t.start({ templates });
  await eventually(() => second.writes().some((it) => it.includes(`${limits}?force`)));
  await second.stop();
  expect(await objects()).toEqual(adopted);
  await t.start();
  await eventually(async () => expect(await specs()).toEqual(before));
});

test('a default-deny template is staged as the guide shows', async (t) => {
  const guide = readFileSync(join(ROOT, 'docs/tenants.md'), 'utf8');
  const section = guide.split('## Stage a default-deny policy')[1]?.split('\n## ')[0] ?? '';
  const [template = '', ...blocks] = Array.from(section.matchAll(/```\w+\n([^`]*)\n```/g), (it) => it[1]);
  const [mark, move, back] = blocks.filter((block) => block.startsWith('kubectl '));
  const run = async (commands = '') => {
    for (const line of commands.split('\n'))
      expect(await plane.kubectl(line.split(' ').slice(1)), line).toMatchObject({ code: 0 });
  };
  const has = async (name: string) =>
    Boolean(await t.uid(`/apis/networking.k8s.io/v1/namespaces/${name}/networkpolicies/default-deny`));
  const matchLabels = { 'scopegate.dev/managed': 'true' };
  await plane.createNamespace('shop', matchLabels);
  await run(mark);
  await t.start({ templates: [parse(template)], config: { scope: { namespaceSelector: { matchLabels } } } });
  await plane.createNamespace('newcomer', matchLabels);
  await Promise.all([t.reaches('shop', 'Active'), t.reaches('newcomer', 'Active')]);
  expect([await has('shop'), await has('newcomer')]).toEqual([false, true]);
  await run(move);
  expect(await has('shop')).toBe(true);
  await run(back);
  expect(await has('shop')).toBe(false);
});

test("an earlier release's marks count, and a namesake's inherited ones do not", async (t) => {
  await t.create('marks');
  const released = (path: string, template: ReturnType<typeof object>) =>
    applyAs(`${t.instance}/provisioning`, core('marks', path), {
      ...template,
      metadata: {
        ...template.metadata,
        labels: { 'scopegate.dev/instance': t.instance },
        annotations: { 'scopegate.dev/provisioned': `${t.instance}/marks/${template.metadata.name}` },
      },
    });
  const account = object('ServiceAccount', 'deployer');
  const { metadata } = await released('serviceaccounts/deployer', account);
  await released('configmaps/settings', configMap('settings', { a: 'old' }));
  await released('configmaps/dropped', configMap('dropped'));
  const namesake = await plane.must('POST', configMaps('marks'), {
    metadata: { ...metadata, uid: undefined, resourceVersion: undefined },
  });

  const templates = [account, configMap('settings', { a: 'new' })];
  const first = await t.start({ templates });
  await t.reaches('marks', 'Active');
  await vanishes(t, configMaps('marks', 'dropped'));
  expect((await plane.get(configMaps('marks', 'settings'))).data).toEqual({ a: 'new' });
  await first.stop();

  await t.start({ templates: [...templates, configMap('deployer')], onRemoval: 'delete' });
  await t.reaches('marks', 'Failed', /ConfigMap\/deployer: it exists already/);
  await t.unlabel('marks');
  await t.reaches('marks', 'Removed');
  expect((await plane.get(configMaps('marks'))).items).toMatchObject([{ metadata: namesake.metadata }]);
  expect(await t.uid(core('marks', 'serviceaccounts/deployer'))).toBeUndefined();
});

test('kubectl replace is undone, even if it came while nobody led; a new object of that name is not ours', async (t) => {
  const templates = ['a', 'b'].map((name) => configMap(name, { home: '${namespace}' }));
  const replace = async (name: string, ...flags: string[]) => {
    const result = await plane.kubectl(
      ['replace', '-n', 'replaced', '-f', '-', ...flags],
      configMap(name, { home: 'mine' }),
    );
    expect(result).toMatchObject({ code: 0 });
  };
  const first = await t.start({ templates });
  await t.create('replaced');
  await t.reaches('replaced', 'Active');
  await replace('a');
  await becomes(configMaps('replaced', 'a'), { data: { home: 'replaced' } });
  await first.stop();
  expect((await t.events('replaced')).filter((event) => event.startsWith('Warning'))).toEqual([]);

  await replace('a');
  await replace('b', '--force');
  await t.start({ templates });
  await t.reaches('replaced', 'Failed', /provisioning: ConfigMap\/b: it exists already/);
  const { items } = await plane.get(configMaps('replaced'));
  expect(items).toMatchObject([{ data: { home: 'replaced' } }, { data: { home: 'mine' } }]);
});

test('what is added to a NetworkPolicy, Role or binding is taken out, as are other values under our own name', async (t) => {
  const policy = object('NetworkPolicy', 'deny', { spec: { podSelector: {} } }, 'networking.k8s.io/v1');
  const { subjects, ...nobody } = binding('nobody', 'view') as ReturnType<typeof object> & {
    subjects: object[];
  };
  const role = object('Role', 'nothing', {}, `${RBAC}/v1`);
  await t.start({ templates: [policy, nobody, role, configMap('settings', { a: 'ours' })] });
  await t.create('added');
  await t.reaches('added', 'Active');
  const deny = '/apis/networking.k8s.io/v1/namespaces/added/networkpolicies/deny';
  const content = async (path: string) => ({ ...(await plane.get(path)), metadata: undefined });
  const changes: [string, object][] = [
    [deny, { spec: { ingress: [{}] } }],
    [deny, { spec: { policyTypes: ['Egress'], egress: [{}] } }],
    [deny, { spec: { podSelector: { matchLabels: { no: 'pod' } } } }],
    [rbac('added', 'rolebindings/nobody'), { subjects }],
    [rbac('added', 'roles/nothing'), { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] }],
  ];
  for (const [path, change] of changes) {
    const before = await content(path);
    await plane.must('PATCH', path, change);
    await eventually(async () => expect(await content(path)).toEqual(before));
  }

  const path = configMaps('added', 'settings');
  const { name, labels, annotations } = (await plane.get(path)).metadata;
  const forged = { ...configMap(name, { a: 'theirs' }), metadata: { name, labels, annotations } };
  expect((await applyAs(`${t.instance}/provisioning`, path, forged)).data).toEqual({ a: 'theirs' });
  await becomes(path, { data: { a: 'ours' } });
});

test('an immutable change re-creates an object, unless it could lose data or the new one would be refused', async (t) => {
  const claim = (storageClassName: string) =>
    object('PersistentVolumeClaim', 'data', {
      spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
  const frozen = (name: string, a: string) => ({ ...configMap(name, { a }), immutable: true });
  const first = await t.start({
    templates: [
      binding('team', 'admin'),
      binding('valid', 'view'),
      claim('a'),
      frozen('plain', '1'),
      configMap('shared', { a: '1' }),
    ],
  });
  await t.create('immutable');
  await t.reaches('immutable', 'Active');
  await plane.must('PATCH', configMaps('immutable', 'shared'), { data: { mine: 'x' }, immutable: true });
  await first.stop();
  const kept = () =>
    Promise.all(
      [
        core('immutable', 'persistentvolumeclaims/data'),
        configMaps('immutable', 'shared'),
        rbac('immutable', 'rolebindings/valid'),
      ].map(async (path) =>
        plane.get(path).then(({ metadata }) => [metadata.uid, metadata.deletionTimestamp]),
      ),
    );
  const before = await kept();

  await t.start({
    templates: [
      binding('team', 'view'),
      binding('valid', 'edit', ''),
      claim('b'),
      frozen('plain', '2'),
      configMap('shared', { a: '2' }),
    ],
  });
  await t.reaches(
    'immutable',
    'Failed',
    /provisioning: RoleBinding\/valid: .*PersistentVolumeClaim\/data: [^]*ConfigMap\/shared: /,
  );
  expect((await plane.get(rbac('immutable', 'rolebindings/team'))).roleRef.name).toBe('view');
  expect((await plane.get(configMaps('immutable', 'plain'))).data).toEqual({ a: '2' });
  expect(await kept()).toEqual(before);
});

test('a kind that is not served or cannot be listed holds up no other, and the last template takes its objects along', async (t) => {
  const templates = [
    object('Widget', 'a', {}, 'example.com/v1'),
    object('LimitRange', 'a'),
    configMap('settings'),
  ];
  const first = await t.start({ templates });
  first.faults.refuse = (request) => request.includes('/limitranges');
  await t.create('kinds');
  await t.reaches('kinds', 'Failed', /Widget\/a: the cluster serves no kind Widget.*LimitRange\/a: /);
  // This leader never gets to list the object that it restores.
  first.faults.refuse = (request) => /\/limitranges|\/status/.test(request);
  await plane.must('DELETE', configMaps('kinds', 'settings'));
  await becomes(configMaps('kinds', 'settings'), {});
  await first.stop();

  await t.start();
  await t.reaches('kinds', 'Active');
  expect(await t.uid(configMaps('kinds', 'settings'))).toBeUndefined();
});

test('an object that is deleted before the watch ever saw it is restored', async (t) => {
  const replica = await t.start({ templates: [configMap('settings')] });
  await t.create('seen');
  await t.reaches('seen', 'Active');
  replica.faults.refuse = (request) => request.startsWith('GET /api/v1/configmaps?');
  replica.link.cutWatches();
  await t.create('unseen');
  await t.reaches('unseen', 'Active');
  await replica.idle();
  await plane.must('DELETE', configMaps('unseen', 'settings'));
  delete replica.faults.refuse;
  await becomes(configMaps('unseen', 'settings'), {});
});
