import { afterAll, beforeAll, expect } from 'vitest';
import { defineController, type KubeObject, type Subscriber } from '../../src/index.js';
import { generateKeys, parsePrivateKey } from '../../src/license/keys.js';
import { signToken } from '../../src/license/token.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import {
  configMap,
  configMaps,
  matching,
  OWN,
  refuseBad,
  scenarios,
  type Tenancy,
} from '../support/tenancy.js';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await ControlPlane.start({ auditLog: true });
  await plane.createNamespace(OWN);
});
afterAll(() => plane?.stop());

const test = scenarios(() => plane);
const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap' };
const keyOf = ({ namespace, name }: KubeObject['metadata']) => [namespace, name].filter(Boolean).join('/');
const put = (namespace: string, name: string, data: Record<string, string> = {}) =>
  plane.must('POST', configMaps(namespace), configMap(name, data));

function licensing(t: Tenancy) {
  const { publicKey, privateKey } = generateKeys('EdDSA');
  const product = t.instance;
  return {
    license: { product, publicKeys: [plane.write(`${product}.pem`, publicKey)] },
    async install(seconds: number) {
      const exp = Math.ceil(Date.now() / 1000 + seconds);
      const claims = { sub: 'customer', aud: product, exp, tier: 'enterprise' as const, features: ['*'] };
      const secret = {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: `${product}-license`, labels: { 'scopegate.dev/license': product } },
        data: { license: btoa(await signToken(claims, parsePrivateKey(privateKey, 'key'))) },
      };
      const path = `/api/v1/namespaces/${OWN}/secrets/${secret.metadata.name}?fieldManager=test`;
      const { status } = await plane.request('PATCH', path, secret, {
        'content-type': 'application/apply-patch+yaml',
      });
      expect(status).toBeLessThan(300);
    },
  };
}

test('with no licence later arrivals are Paused; a licence lets them in; its expiry tears nothing down', async (t) => {
  const { license, install } = licensing(t);
  const calls: string[] = [];
  const subscriber: Subscriber = {
    name: 'recording',
    enter: ({ name }) => void calls.push(`enter ${name}`),
    leave: ({ name }) => void calls.push(`leave ${name}`),
  };
  const licensed = new Map<string, boolean>();
  const controller = defineController({
    name: 'licensed',
    for: CONFIG_MAPS,
    async reconcile({ metadata }, context) {
      if (metadata.name === 'work') licensed.set(metadata.namespace!, await context.license.has());
    },
  });
  const setup = {
    templates: [configMap('settings')],
    onRemoval: 'delete' as const,
    subscribers: [subscriber],
    controllers: [controller],
    config: { license },
  };
  const provisioned = (name: string) => t.uid(configMaps(name, 'settings'));
  const arrive = (name: string) => t.create(name).then(() => put(name, 'work'));

  await arrive('founder');
  const first = await t.start(setup);
  await t.reaches('founder', 'Active');
  await arrive('late');
  await t.reaches('late', 'Paused');
  await eventually(async () =>
    expect(await t.events(OWN)).toContainEqual(
      expect.stringMatching(/^Warning OnboardingPaused Pod\/.* late /),
    ),
  );

  // The successor starts with `late` in scope, as it would after a restart, and stands by until the failover.
  const second = await t.start(setup);
  await first.stop();
  await eventually(() => calls.filter((call) => call === 'enter founder').length === 2, 60_000);
  await second.idle();
  expect((await t.condition('late'))?.reason).toBe('Paused');
  expect([calls.includes('enter late'), await provisioned('late')]).toEqual([false, undefined]);
  expect([...licensed]).toEqual([['founder', false]]);

  await install(3600);
  await t.reaches('late', 'Active');
  await eventually(() => expect(Object.fromEntries(licensed)).toEqual({ founder: true, late: true }));
  const uids = [await provisioned('founder'), await provisioned('late')];
  expect(uids).not.toContain(undefined);

  await install(2);
  await eventually(() => expect(Object.fromEntries(licensed)).toEqual({ founder: false, late: false }));
  await arrive('later');
  await t.reaches('later', 'Paused');
  expect([await provisioned('founder'), await provisioned('late')]).toEqual(uids);
  await plane.must('DELETE', configMaps('late', 'settings'));
  await eventually(() => plane.get(configMaps('late', 'settings')));
  expect([(await t.condition('founder'))?.reason, (await t.condition('late'))?.reason]).toEqual([
    'Active',
    'Active',
  ]);

  await t.unlabel('later');
  await t.reaches('later', 'Removed');
  expect(calls.filter((call) => /leave|later/.test(call))).toEqual([]);
  expect(licensed.has('later')).toBe(false);
});

test('a namespace labelled while no replica ran is Paused too, and one that was there at installation is not', async (t) => {
  const config = { license: licensing(t).license };
  await t.create('before-install');
  const first = await t.start({ config });
  await t.reaches('before-install', 'Active');
  await first.stop();
  await t.create('while-down');
  await t.start({ config });
  await t.reaches('while-down', 'Paused');
  expect((await t.condition('before-install'))?.reason).toBe('Active');
});

test('the moment of installation is stored as JSON, and is still read from the sentence that it used to be', async (t) => {
  const config = { license: licensing(t).license };
  const type = `${t.instance}.scopegate.dev/Installed`;
  const path = `/api/v1/namespaces/${OWN}/status`;
  const first = await t.start({ config });
  const recorded = await eventually(async () => {
    const condition = (await plane.get(path)).status.conditions.find((it) => it.type === type);
    expect(JSON.parse(condition.message)).toEqual({ resourceVersion: expect.stringMatching(/^\d+$/) });
    return condition;
  });
  await first.stop();

  const { resourceVersion } = (await t.create('at-install')).metadata;
  await t.create('after-install');
  const message = `Namespaces that were in scope at resourceVersion ${resourceVersion} are onboarded with no licence`;
  const patch = { status: { conditions: [{ ...recorded, message }] } };
  await plane.request('PATCH', path, patch, { 'content-type': 'application/strategic-merge-patch+json' });
  await t.start({ config });
  await t.reaches('at-install', 'Active');
  await t.reaches('after-install', 'Paused');
});

test('a Paused namespace is validated like any other, and one that left must pass the gate again', async (t) => {
  const port = await freePort();
  const config = { license: licensing(t).license, registration: { url: `https://127.0.0.1:${port}` } };
  // Only its own label's namespaces may reach this webhook, since other scenarios share the cluster.
  const scope = { consistency: 'watch' as const };
  const policies = structuredClone(refuseBad);
  Object.assign(policies[0]!.spec, { matchConstraints: matching('configmaps') });
  await t.create('returning');
  await t.start({ port, policies, config: { ...config, scope } });
  await t.reaches('returning', 'Active');
  await t.unlabel('returning');
  await t.reaches('returning', 'Removed');
  await t.label('returning');
  await t.reaches('returning', 'Paused');
  await eventually(async () => {
    const { body } = await plane.request(
      'POST',
      `${configMaps('returning')}?dryRun=All`,
      configMap('a', { bad: 'x' }),
    );
    expect(body.message).toMatch(/no-bad.*CREATE by admin of x/);
  });
});

test('a controller sees only the scope, follows it, and is told what to release', async (t) => {
  const seen: string[] = [];
  const released: string[] = [];
  const hooks = {
    reconcile: ({ metadata }: KubeObject) => void seen.push(keyOf(metadata)),
    release: (name: KubeObject['metadata'], why: string) => void released.push(`${keyOf(name)} ${why}`),
  };
  const namespaces = { name: 'namespaces', for: { apiVersion: 'v1', kind: 'Namespace' }, ...hooks };
  await t.create('inside');
  await plane.createNamespace('outside');
  const replica = await t.start({ controllers: [{ name: 'maps', for: CONFIG_MAPS, ...hooks }, namespaces] });
  await put('outside', 'a');
  await put('inside', 'a');
  await put('inside', 'b');
  await eventually(() => expect([...new Set(seen)].sort()).toEqual(['inside', 'inside/a', 'inside/b', OWN]));

  await t.label('outside');
  await eventually(() => seen.includes('outside/a') && seen.includes('outside'));
  await t.unlabel('outside');
  await plane.must('DELETE', configMaps('inside', 'b'));
  await eventually(() =>
    expect(released.toSorted()).toEqual([
      'inside/b deleted',
      'outside out-of-scope',
      'outside/a out-of-scope',
    ]),
  );

  seen.length = released.length = 0;
  await plane.must('PATCH', configMaps('outside', 'a'), { data: { changed: 'yes' } });
  await plane.must('PATCH', configMaps('inside', 'a'), { data: { changed: 'yes' } });
  await eventually(() => seen.includes('inside/a'));
  expect(seen).not.toContain('outside/a');
  await replica.stop();
  expect(released.toSorted()).toEqual(['inside not-leader', 'inside/a not-leader', `${OWN} not-leader`]);
});

test('the mapper requeues what refers into a namespace that leaves or returns', async (t) => {
  const states = new Map<string, boolean[]>();
  const controller = defineController<{ data: { target: string } }>({
    name: 'references',
    for: CONFIG_MAPS,
    async reconcile({ metadata: { name = '' }, data }, { reader }) {
      states.set(name, [...(states.get(name) ?? []), await reader.inScope(data.target)]);
    },
    mapNamespace: (namespace, objects) => objects.filter(({ data }) => data.target === namespace),
  });
  await t.create('source');
  await t.create('target');
  await t.start({ controllers: [controller] });
  for (const name of ['source', 'target']) await t.reaches(name, 'Active');
  await put('source', 'refers', { target: 'target' });
  await put('source', 'bystander', { target: 'source' });
  await eventually(() => states.size === 2);
  const before = states.get('bystander');
  await t.unlabel('target');
  await eventually(() => states.get('refers')?.at(-1) === false);
  await t.label('target');
  await eventually(() => states.get('refers')?.at(-1) === true);
  expect(states.get('bystander')).toEqual(before);
});

test('a reconcile is retried when it throws and repeated when it asks, and its writer ends with the term', async (t) => {
  let attempts = 0;
  let write: ((name: string) => Promise<unknown>) | undefined;
  const controller = defineController({
    name: 'retrying',
    for: CONFIG_MAPS,
    async reconcile({ metadata: { namespace } }, { writer }) {
      if (++attempts <= 2) throw new Error('not yet');
      if (attempts === 3) return { requeueAfterSeconds: 0.1 };
      write = (name) =>
        writer.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } });
      return void (await write('made'));
    },
  });
  await t.create('retry');
  const replica = await t.start({ controllers: [controller] });
  await t.reaches('retry', 'Active');
  await put('retry', 'a');
  const { metadata } = await eventually(() => plane.get('/api/v1/namespaces/retry/serviceaccounts/made'));
  expect(metadata.name).toBe('made');
  await replica.stop();
  await expect(write?.('late')).rejects.toThrow('no longer the leader');
});
