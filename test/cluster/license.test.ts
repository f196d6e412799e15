import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { requestFor } from '../../src/rules/request.js';
import { Balancer } from '../support/balancer.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { inDays, licenseSecret, newVendor } from '../support/licenses.js';
import { Link } from '../support/link.js';
import { Replica, writeFiles } from '../support/replica.js';

const LABEL = 'scopegate.dev/managed';
const MANAGED = { [LABEL]: 'true' };
const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };
const RULE = {
  apiVersion: 'scopegate.dev/v1',
  kind: 'LicenseRule',
  metadata: { name: 'paid' },
  spec: {
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['configmaps'] }],
    },
    when: 'has(object.data.autoscaling)',
    feature: 'autoscaling',
  },
};
const NEEDS = '[paid] the feature "autoscaling" needs a licence';
const ABSENT = `${NEEDS}, but no licence is installed`;
const UNKNOWN = '[paid] could not check the licence, because reading it failed; try again';
/** What a busy machine makes of a live read's budget. It is no verdict, so it may be retried. */
const TOO_SLOW = /could not check|cannot tell|failed calling webhook/;

const [vendor, rotated, forger] = [newVendor(), newVendor('ES256'), newVendor()];
let plane: ControlPlane;
let balancer: Balancer;
let links: Link[] = [];
let replicas: Replica[] = [];
let installed: string[] = [];

function configure(config, license) {
  const files = {
    'scopegate.yaml': {
      scope: { namespaceSelector: { matchLabels: MANAGED } },
      policies: ['rule.yaml'],
      license: { publicKeys: ['old.pem', 'new.pem'], ...license },
      tenants: { enabled: false },
      ...config,
    },
    'rule.yaml': RULE,
    'old.pem': vendor.publicKey,
    'new.pem': rotated.publicKey,
  };
  return join(writeFiles(files, plane.dir), 'scopegate.yaml');
}

const gated = (namespace = 'shop', name = 'db') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name },
  data: { autoscaling: 'on' },
});
const date = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);
const secretPath = (namespace, name = '') => `/api/v1/namespaces/${namespace}/secrets/${name}`;

async function create(secret) {
  const { namespace, name } = secret.metadata;
  await plane.must('POST', secretPath(namespace), secret);
  installed.push(secretPath(namespace, name));
}
const install = async (...args) => create(licenseSecret(...args));

/** 'allowed' with any warnings, or the denial. */
async function verdict(replica, objects = { object: gated() }) {
  const request = requestFor(CONFIG_MAPS, objects, { username: 'tenant' });
  const { body } = await replica.post('/validate', {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request,
  });
  const { allowed, status, warnings = [] } = body.response;
  return allowed ? ['allowed', ...warnings].join(' ') : status.message;
}

const bothSay = (expected, objects?) =>
  eventually(async () =>
    expect(await Promise.all(replicas.map((it) => verdict(it, objects)))).toEqual([expected, expected]),
  );

const bothHold = (states) =>
  eventually(async () => {
    for (const replica of replicas) {
      const { secrets } = (await replica.report()).license;
      expect(Object.fromEntries(secrets.map(({ secret, state }) => [secret, state]))).toEqual(states);
    }
  });

/** Stalls the watches once they have caught up, for the rest of the test. */
async function stallWatches() {
  await bothHold({});
  for (const link of links) link.stallWatches();
}

/** Fails the requests for Secrets whose path matches. */
function failReads(path) {
  for (const link of links) {
    link.intercept = ({ url }, response) =>
      path.test(url) && !url.includes('watch=') && Boolean(response.writeHead(500).end());
  }
}

async function kubectl(args, input?) {
  return eventually(async () => {
    const result = await plane.kubectl(args.split(' '), input);
    expect(result.stderr).not.toMatch(TOO_SLOW);
    return result;
  });
}

const events = async (reason) => (await plane.get(`/api/v1/events?fieldSelector=reason=${reason}`)).items;
const secretCalls = (user) =>
  plane.auditLog().filter((it) => it.user.username === user && it.objectRef?.resource === 'secrets');
const fetched = () =>
  secretCalls('scopegate')
    .filter(({ verb }) => verb === 'get')
    .map(({ objectRef }) => `${objectRef.namespace}/${objectRef.name}`);
const listings: { url: string; accept: string }[] = [];

beforeAll(async () => {
  plane = await ControlPlane.start({ auditLog: true });
  for (const name of ['scopegate-system', 'outside']) await plane.createNamespace(name);
  for (const name of ['shop', 'billing']) await plane.createNamespace(name, MANAGED);
  balancer = await Balancer.start(plane);
  const config = configure({ registration: balancer.registration }, { product: 'acme-db' });
  links = [await Link.start(plane), await Link.start(plane)];
  for (const link of links) {
    link.intercept = ({ url, headers }) => {
      if (/\/secrets\?/.test(url) && !url.includes('scopegate-tls') && url.match(/watch=|limit=/))
        listings.push({ url, accept: headers.accept });
      return false;
    };
  }
  replicas = await Promise.all(
    links.map(async ({ kubeconfig }, index) =>
      balancer.add(await Replica.spawn({ config, kubeconfig, env: { POD_NAME: `pod-${index}` } })),
    ),
  );
  await eventually(
    async () =>
      (
        await plane.request('POST', '/api/v1/namespaces/shop/configmaps?dryRun=All', gated())
      ).body.message?.includes(ABSENT) === true,
  );
});

afterEach(async () => {
  for (const link of links) {
    link.intercept = undefined;
    link.resumeWatches();
  }
  for (const path of installed) await plane.request('DELETE', path);
  installed = [];
  await bothHold({});
});

afterAll(async () => {
  await balancer?.stop();
  for (const link of links) link.stop();
  await plane?.stop();
});

test('with no licence, both refuse, and the leader alone warns on its Pod', async () => {
  await bothSay(ABSENT);
  await bothSay('allowed', { object: { ...gated(), data: { free: 'on' } } });
  await bothSay('allowed', { object: gated('outside') });
  const leading = await Promise.all(replicas.map(async (replica) => (await replica.report()).leader));
  expect(leading.toSorted()).toEqual([false, true]);
  await eventually(async () =>
    expect(await events('Unlicensed')).toMatchObject([
      {
        type: 'Warning',
        message: 'No valid licence for acme-db: no licence is installed',
        involvedObject: { kind: 'Pod', name: `pod-${leading.indexOf(true)}` },
      },
    ]),
  );
});

test('Secrets are listed and watched by label, and as metadata only', () => {
  expect(new Set(listings.map(({ url }) => url.includes('watch=')))).toEqual(new Set([true, false]));
  for (const { url, accept } of listings) {
    expect(decodeURIComponent(url)).toMatch(/labelSelector=scopegate.dev\/license.*acme-db/);
    expect(accept).toMatch(/^application\/json;as=PartialObjectMetadata[^,]*$/);
  }
});

test("a tenant's licence counts for all, but only while its namespace is labelled", async () => {
  await install('billing', 'follows', await vendor.issue());
  await bothSay('allowed');
  await plane.label('billing', { [LABEL]: null });
  await bothSay(ABSENT);
  await plane.label('billing', MANAGED);
  await bothSay('allowed');
  await bothHold({ 'billing/follows': 'valid' });
});

test('a licence outside the scope, or without the label, never counts and is never fetched', async () => {
  // kubectl apply copies the token into an annotation, which even a metadata-only watch delivers.
  await kubectl('apply -f -', licenseSecret('outside', 'stray', await vendor.issue({ sub: 'outsider' })));
  await install('kube-system', 'excluded', await vendor.issue());
  await install('shop', 'other-label', await vendor.issue(), 'acme-cache');
  await create({
    ...licenseSecret('shop', 'unlabelled', await vendor.issue()),
    metadata: { namespace: 'shop', name: 'unlabelled' },
  });
  await bothSay(ABSENT);

  // Once this has come through the watch, so have those.
  await install('shop', 'marker', await vendor.issue({ features: [] }));
  await bothHold({ 'shop/marker': 'valid' });
  await bothSay(`${NEEDS}, but the installed licence lacks that feature`);
  await eventually(() => expect(fetched()).toContain('shop/marker'));
  expect(fetched().filter((name) => /stray|excluded|other-label|unlabelled/.test(name))).toEqual([]);
});

test('a denial gives the cause, and nothing about the Secret', async () => {
  const [past, future] = [inDays(-3), inDays(3)];
  const cases = [
    [await vendor.issue({ exp: past }), `the licence expired on ${date(past)}`],
    [await vendor.issue({ nbf: future }), `the licence is not yet valid; it starts on ${date(future)}`],
    [await vendor.issue({ aud: 'acme-cache' }), 'the installed licence is for another product'],
    [await forger.issue(), 'the installed licence is badly signed'],
    [btoa(await vendor.issue()), 'the installed licence is base64-encoded twice'],
  ];
  await install('billing', 'changing', '');
  await bothSay(`${NEEDS}, but the installed licence is malformed`);
  for (const [license, reason] of cases) {
    await plane.must('PATCH', secretPath('billing', 'changing'), { stringData: { license } });
    await bothSay(`${NEEDS}, but ${reason}`);
  }
});

test('broken Secrets each get an Event, and a valid licence beside them counts', async () => {
  await install('shop', 'a-forged', await forger.issue());
  await install('shop', 'a-huge', 'x'.repeat(500_000));
  await create({ ...licenseSecret('shop', 'a-keyless', ''), stringData: { licence: await vendor.issue() } });
  await install('shop', 'good', `\ufeff ${(await rotated.issue()).replace(/.{64}/g, '$&\r\n')}\n`);
  await bothHold({
    'shop/a-forged': 'badly-signed',
    'shop/a-huge': 'malformed',
    'shop/a-keyless': 'malformed',
    'shop/good': 'valid',
  });
  await bothSay('allowed');
  await eventually(async () => {
    const found = (await events('InvalidLicense')).filter(({ metadata }) => metadata.namespace === 'shop');
    expect(
      found
        .map(({ type, involvedObject: { kind, name }, message }) => `${type} ${kind} ${name}: ${message}`)
        .sort(),
    ).toEqual([
      'Warning Secret a-forged: the token is badly signed: no trusted key verifies it',
      'Warning Secret a-huge: the token is larger than the limit of 16 KiB',
      'Warning Secret a-keyless: the Secret has no key named "license"',
    ]);
  });
  for (const replica of replicas)
    expect(replica.process.output()).toMatch(/shop\/a-forged.*licence rejected/);
});

test('a version of a Secret is verified once, however many requests are refused', async () => {
  await install('shop', 'once', await vendor.issue({ features: ['other'] }));
  await bothHold({ 'shop/once': 'valid' });
  for (let round = 0; round < 5; round++)
    await bothSay(`${NEEDS}, but the installed licence lacks that feature`);
  for (const replica of replicas)
    expect(replica.process.output().match(/shop\/once.*licence verified/g)).toHaveLength(1);
});

test('expiry takes no event, and renewal no restart', async () => {
  // Each lifetime is longer than the last, until a slow machine sees the licence before it ends.
  await install('shop', 'brief', '');
  let exp;
  let seconds = 1;
  await eventually(async () => {
    exp = inDays(0) + (seconds *= 2);
    await plane.must('PATCH', secretPath('shop', 'brief'), {
      stringData: { license: await vendor.issue({ exp }) },
    });
    for (const replica of replicas)
      expect(await verdict(replica)).toBe(`allowed ${NEEDS}, and the licence expires on ${date(exp)}`);
  });
  await bothSay(`${NEEDS}, but the licence expired on ${date(exp)}`);
  for (const replica of replicas) expect(await replica.metric('scopegate_license_valid')).toBe(0);

  await plane.must('PATCH', secretPath('shop', 'brief'), { stringData: { license: await vendor.issue() } });
  await bothSay('allowed');
});

test('after a lapse, an object that had the feature can be updated, drop it or be deleted', async () => {
  await install('shop', 'lapsing', await vendor.issue());
  for (const name of ['kept', 'deleted'])
    expect((await kubectl('create -f -', gated('shop', name))).code).toBe(0);
  const exp = inDays(-1);
  await plane.must('PATCH', secretPath('shop', 'lapsing'), {
    stringData: { license: await vendor.issue({ exp }) },
  });
  const lapsed = `${NEEDS}, but the licence expired on ${date(exp)}`;
  await bothSay(lapsed);
  const warning = `${lapsed}; allowed because it was already in use`;
  await bothSay(`allowed ${warning}`, { object: gated(), oldObject: gated() });

  const patch = (data) => kubectl(`patch -n shop configmap kept --type=merge -p ${JSON.stringify({ data })}`);
  expect(await patch({ size: '2' })).toMatchObject({ code: 0, stderr: `Warning: ${warning}\n` });
  expect(await patch({ autoscaling: null })).toMatchObject({ code: 0, stderr: '' });
  expect(await patch({ autoscaling: 'on' })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(lapsed),
  });
  expect(await kubectl('delete -n shop configmap deleted')).toMatchObject({ code: 0, stderr: '' });
});

test('a namespace, its licence and a gated object come in one kubectl apply, with the watches stalled', async () => {
  await stallWatches();
  const exp = inDays(10);
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'fresh', labels: MANAGED } };
  const documents = [
    namespace,
    licenseSecret('fresh', 'bundled', await vendor.issue({ exp })),
    gated('fresh'),
  ];
  installed.push(secretPath('fresh', 'bundled'));
  const { code, stderr } = await kubectl(
    'apply -f -',
    documents.map((it) => stringify(it, { version: '1.1' })).join('---\n'),
  );
  expect(stderr).not.toContain('denied');
  expect(code).toBe(0);
  await bothSay(`allowed ${NEEDS}, and the licence expires on ${date(exp)}`, { object: gated('fresh') });
  for (const replica of replicas) expect((await replica.report()).license.secrets).toEqual([]);
});

test('"could not check" is not "unlicensed", and stops no object that had the feature', async () => {
  failReads(/\/secrets\?.*license/);
  await bothSay(UNKNOWN);
  await bothSay(`allowed ${UNKNOWN}`, { object: gated(), oldObject: gated() });
  await install('shop', 'cached', await vendor.issue());
  await bothSay('allowed');
});

test('a Secret that cannot be read hides no other', async () => {
  await stallWatches();
  failReads(/\/secrets\/unreadable/);
  await install('billing', 'unreadable', await vendor.issue());
  await bothSay(UNKNOWN);
  await install('shop', 'readable', await vendor.issue());
  await bothSay('allowed');
  for (const replica of replicas) expect((await replica.report()).license.secrets).toEqual([]);
});

test('from: own needs a Role alone, and graceDays keeps an expired licence counting', async () => {
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  async function grant(kind, prefix, rules) {
    const metadata = { name: 'cache' };
    await plane.must('POST', `${prefix}/${kind.toLowerCase()}s`, { metadata, rules });
    await plane.must('POST', `${prefix}/${kind.toLowerCase()}bindings`, {
      metadata,
      roleRef: { kind, name: 'cache' },
      subjects: [{ kind: 'User', name: 'tenant' }],
    });
  }
  const read = ['get', 'list', 'watch'];
  await plane.createNamespace('cache-system');
  await grant('ClusterRole', rbac, [{ apiGroups: [''], resources: ['namespaces'], verbs: read }]);
  await grant('Role', `${rbac}/namespaces/cache-system`, [
    {
      apiGroups: ['', 'coordination.k8s.io'],
      resources: ['secrets', 'events', 'leases'],
      verbs: [...read, 'create', 'update', 'patch'],
    },
  ]);
  await install('shop', 'cache', await vendor.issue({ aud: 'acme-cache' }), 'acme-cache');
  const config = configure(
    { instance: 'cache', namespace: 'cache-system' },
    { product: 'acme-cache', from: 'own', graceDays: 7 },
  );
  const replica = await Replica.start({ config, kubeconfig: plane.kubeconfigFor(plane.tokens.tenant) });
  try {
    await eventually(async () => expect(await verdict(replica)).toBe(ABSENT));
    const exp = inDays(-2);
    await install('cache-system', 'cache', await vendor.issue({ aud: 'acme-cache', exp }), 'acme-cache');
    await eventually(async () =>
      expect(await verdict(replica)).toContain(
        `allowed ${NEEDS}, and the licence expired on ${date(exp)}; its grace period ends`,
      ),
    );
    expect(new Set(secretCalls('tenant').map(({ objectRef }) => objectRef.namespace))).toEqual(
      new Set(['cache-system']),
    );
  } finally {
    await replica.stop();
  }
});

test('through all of the above, the Pod was warned once, and no token was shown anywhere', async () => {
  const warnings = (await events('Unlicensed')).filter(({ source }) => source.component === 'scopegate');
  expect(new Set(warnings.map(({ involvedObject }) => involvedObject.name)).size).toBe(warnings.length);
  expect(fetched().filter((name) => name.startsWith('outside/'))).toEqual([]);

  await kubectl('apply -f -', licenseSecret('shop', 'applied', await vendor.issue()));
  installed.push(secretPath('shop', 'applied'));
  await bothHold({ 'shop/applied': 'valid' });
  const shown = [
    JSON.stringify([
      await plane.get('/api/v1/events'),
      await plane.get('/apis/coordination.k8s.io/v1/leases'),
    ]),
  ];
  for (const replica of replicas)
    shown.push(
      replica.process.output(),
      (await replica.ops('/metrics')).body,
      (await replica.ops('/debug/scope')).body,
    );
  const text = shown.join('\n');
  expect(text).toContain('licence verified');
  expect(text).not.toContain('outsider');
  const pieces = [vendor, rotated, forger]
    .flatMap(({ issued }) => issued)
    .flatMap((token) => [token.slice(-30), token.slice(40, 70), btoa(token).slice(0, 30)]);
  expect(pieces.filter((piece) => text.includes(piece))).toEqual([]);
});
