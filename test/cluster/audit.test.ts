import { afterAll, beforeAll, expect } from 'vitest';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { newVendor } from '../support/licenses.js';
import { scopegate } from '../support/replica.js';
import { configMap, configMaps, matching, OWN, refuseBad, scenarios } from '../support/tenancy.js';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await ControlPlane.start({ auditLog: true });
  await plane.createNamespace(OWN);
});
afterAll(() => plane?.stop());

const test = scenarios(() => plane);
const put = (namespace: string, name: string, data: Record<string, string> = {}) =>
  plane.must('POST', configMaps(namespace), configMap(name, data));

const ownRule = (kind: string, spec: object) => ({
  apiVersion: 'scopegate.dev/v1',
  kind,
  metadata: { name: kind.toLowerCase() },
  spec: { matchConstraints: matching('configmaps'), ...spec },
});

test('violators get Events when their namespace enters, and referrers when their target leaves', async (t) => {
  const policies = [
    ...refuseBad,
    ownRule('ReferenceRule', { namespaces: "[object.?data.?target.orValue('')]" }),
    ownRule('MutationRule', { mutations: [{ path: '/data/bad', value: "'mutated'" }] }),
  ];
  await plane.createNamespace('audited');
  await t.create('pointed-at');
  await put('audited', 'bad', { bad: 'x' });
  await put('audited', 'refers', { target: 'pointed-at' });
  await plane.must('POST', '/api/v1/namespaces/audited/secrets', {
    metadata: { name: 'hidden' },
    data: { bad: btoa('password') },
  });
  const warnings = async () => (await t.events('audited')).filter((event) => event.startsWith('Warning'));
  const first = await t.start({ policies });
  await t.label('audited');
  const onEntry = [
    'Warning PolicyViolation ConfigMap/bad x1: [no-bad] CREATE by system:scopegate:audit of x [at data.bad]',
    'Warning PolicyViolation Secret/hidden x1: [no-bad] message withheld for a Secret [at data]',
  ];
  await eventually(async () => expect(await warnings()).toEqual(onEntry));

  // A new leader repeats no Event.
  await first.stop();
  await put('audited', 'later', { bad: 'y' });
  await t.start({ policies });
  const all = [onEntry[0], expect.stringContaining('ConfigMap/later x1'), onEntry[1]];
  await eventually(async () => expect(await warnings()).toEqual(all), 60_000);
  await t.unlabel('pointed-at');
  const left = expect.stringMatching(/^Warning ReferenceOutOfScope ConfigMap\/refers x1: .*"pointed-at"/);
  await eventually(async () => expect(await warnings()).toEqual([...all, left]));
});

test('scopegate audit lists, previews, pages, names what it could not read, and changes nothing', async (t) => {
  await t.create('cli');
  await t.create('cli-clean');
  await plane.createNamespace('cli-preview');
  await put('cli-preview', 'bad', { bad: 'p' });
  // The violator sorts last, so it is on the second page.
  for (let batch = 0; batch < 50; batch++)
    await Promise.all(Array.from({ length: 10 }, (_, index) => put('cli', `good-${batch}-${index}`)));
  await put('cli', 'z-bad', { bad: 'z' });
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const grant = (rules: object[]) =>
    plane.must('PUT', `${rbac}/clusterroles/auditor`, { metadata: { name: 'auditor' }, rules });
  const reading = (...resources: string[]) => [{ apiGroups: [''], resources, verbs: ['get', 'list'] }];
  await grant(reading('namespaces', 'configmaps', 'secrets'));
  await plane.must('POST', `${rbac}/clusterrolebindings`, {
    metadata: { name: 'auditor' },
    roleRef: { kind: 'ClusterRole', name: 'auditor' },
    subjects: [{ kind: 'User', name: 'tenant' }],
  });
  const options = [
    '--config',
    t.configFile({ policies: refuseBad }),
    '--kubeconfig',
    plane.kubeconfigFor(plane.tokens.tenant),
  ];
  const audit = (...args: string[]) => scopegate(['audit', ...args, ...options]);

  const [all, preview, missing] = await Promise.all([
    audit(),
    audit('cli-preview', '-o', 'json'),
    audit('nowhere'),
  ]);
  expect(all.stdout.split('\n').map((line) => line.split(/ {2,}/))).toEqual([
    ['NAMESPACE', 'RULE', 'REFUSED', 'TOLERATED'],
    ['cli', 'no-bad', '1', '0'],
    [''],
    // Scopegate's own namespace, shared with other scenarios, adds some.
    [expect.stringMatching(/^5\d\d objects checked, 1 violation: 1 refused$/)],
    [''],
  ]);
  expect(all).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('reading configmaps (500 checked so far)'),
  });
  expect(preview).toMatchObject({ code: 1, stderr: expect.stringContaining('this is a preview') });
  expect(JSON.parse(preview.stdout)).toMatchObject({
    judged: 1,
    preview: true,
    unread: [],
    violations: [
      {
        namespace: 'cli-preview',
        kind: 'ConfigMap',
        name: 'bad',
        rule: 'no-bad',
        action: 'Deny',
        message: 'CREATE by system:scopegate:audit of p',
      },
    ],
  });
  expect(missing).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('namespace "nowhere" does not exist'),
  });
  expect(await audit('cli-clean')).toMatchObject({ code: 0, stdout: '0 objects checked, 0 violations\n' });

  await grant(reading('namespaces', 'configmaps'));
  const partial = await audit('cli-clean');
  expect(partial).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/could not read secrets: .*forbidden/),
  });

  // Asking what one may do stores nothing.
  const requests = plane
    .auditLog()
    .filter((it) => it.user.username === 'tenant' && it.objectRef?.resource !== 'selfsubjectrulesreviews');
  expect([...new Set(requests.map(({ verb }) => verb))].sort()).toEqual(['get', 'list']);
  expect(requests.some(({ requestURI }) => /configmaps\?limit=\d+&continue=/.test(requestURI))).toBe(true);
});

test('a kind that cannot be read makes the audit incomplete, and holds up neither it nor the tenant', async (t) => {
  await plane.createNamespace('partial');
  await put('partial', 'bad', { bad: 'x' });
  await plane.must('POST', '/api/v1/namespaces/partial/secrets', { metadata: { name: 'any' } });
  const replica = await t.start({ policies: refuseBad });
  replica.faults.refuse = (request) => request.includes('/partial/secrets');
  await t.label('partial');
  await t.reaches('partial', 'Active');
  await eventually(async () =>
    expect((await t.events('partial')).filter((event) => event.startsWith('Warning'))).toEqual([
      expect.stringMatching(/^Warning AuditIncomplete Namespace\/partial x1: .*could not read secrets/),
      expect.stringMatching(/^Warning PolicyViolation ConfigMap\/bad /),
    ]),
  );
});

test('a rule that cannot read what it needs makes the audit incomplete, and accuses no object', async (t) => {
  await plane.createNamespace('undecided');
  await put('undecided', 'refers', { target: 'unreadable' });
  const policies = [ownRule('ReferenceRule', { namespaces: "[object.?data.?target.orValue('')]" })];
  const replica = await t.start({ policies });
  replica.faults.refuse = (request) => request.includes('/namespaces/unreadable');
  await t.label('undecided');
  await t.reaches('undecided', 'Active');
  await eventually(async () =>
    expect((await t.events('undecided')).filter((event) => event.startsWith('Warning'))).toEqual([
      expect.stringMatching(/^Warning AuditIncomplete Namespace\/undecided x1: .*what rule .* needs/),
    ]),
  );
});

test('200 objects with no licence, and 30 namespaces that leave, cost a few lists', async (t) => {
  const policies = [
    ownRule('LicenseRule', {}),
    ownRule('ReferenceRule', { namespaces: "[object.?data.?target.orValue('')]" }),
  ];
  const publicKeys = [plane.write('audit.pem', newVendor().publicKey)];
  const license = { product: t.instance, publicKeys, gateOnboarding: false };
  const leaving = Array.from({ length: 30 }, (_, index) => `leaving-${index}`);
  await Promise.all(['crowded', ...leaving].map((name) => t.create(name)));
  for (let batch = 0; batch < 20; batch++)
    await Promise.all(
      leaving.slice(0, 10).map((target, index) => put('crowded', `c-${batch}-${index}`, { target })),
    );
  const replica = await t.start({ policies, config: { license } });
  const events = (reason) => async () =>
    (await t.events('crowded')).filter((it) => it.includes(reason)).length === 200;
  await eventually(events('PolicyViolation'), 90_000);
  await Promise.all(leaving.map((name) => t.unlabel(name)));
  await eventually(events('ReferenceOutOfScope'), 90_000);
  const lists = (path) => replica.requests.filter((it) => it.startsWith(`GET /api/v1/${path}?limit`)).length;
  expect(lists('secrets')).toBeLessThan(20);
  // Only the watch lists the whole cluster, once more each time that it breaks.
  expect(lists('configmaps')).toBeLessThan(5);
});

test('it follows a param in the cluster, and a rule that is loaded later', async (t) => {
  const [policy, binding] = structuredClone(refuseBad);
  const validations = [{ expression: 'object.metadata.name != params.data.banned' }];
  Object.assign(policy.spec, {
    paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
    matchConstraints: matching('configmaps'),
    validations,
  });
  Object.assign(binding.spec, {
    paramRef: { name: 'banned', namespace: OWN, parameterNotFoundAction: 'Allow' },
  });
  await t.create('following');
  await Promise.all([
    put('following', 'first'),
    put('following', 'second'),
    put(OWN, 'banned', { banned: 'first' }),
  ]);
  await t.start({ config: { live: { policies: true, params: true } } });
  await t.reaches('following', 'Active');
  const reported = (name) => async () =>
    (await t.events('following')).some((it) => it.includes(`PolicyViolation ConfigMap/${name}`));

  const data = { 'ban.yaml': [policy, binding].map((it) => JSON.stringify(it)).join('\n---\n') };
  const metadata = { name: 'late', labels: { 'scopegate.dev/policies': t.instance } };
  await plane.must('POST', configMaps(OWN), { metadata, data });
  await eventually(reported('first'), 60_000);
  expect(await reported('second')()).toBe(false);
  await plane.must('PATCH', configMaps(OWN, 'banned'), { data: { banned: 'second' } });
  await eventually(reported('second'), 60_000);
});
