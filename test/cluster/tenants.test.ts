import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import type { Subscriber, Tenant } from '../../src/index.js';
import { readManifests } from '../../src/manifests/files.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Replica } from '../support/replica.js';
import { configMap, configMaps, OWN, scenarios, type Tenancy } from '../support/tenancy.js';
import { ROOT } from '../support/tools.js';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager();
  await plane.createNamespace(OWN);
});
afterAll(() => plane?.stop());

const test = scenarios(() => plane);
const testAlone = scenarios(() => plane, { concurrent: false });

const templates = [configMap('settings', { home: '${namespace}' })];
const settings = (namespace: string) => configMaps(namespace, 'settings');
const MERGE = { 'content-type': 'application/merge-patch+json' };
const never = new Promise<void>(() => {});

function recording(name = 'recording') {
  const calls: (Tenant & { call: string })[] = [];
  const subscriber: Subscriber = {
    name,
    enter: (tenant) => void calls.push({ call: 'enter', ...tenant }),
    leave: (tenant) => void calls.push({ call: 'leave', ...tenant }),
  };
  return {
    subscriber,
    calls,
    of: (namespace: string) => calls.filter((it) => it.name === namespace).map(({ call }) => call),
  };
}

async function deleteNamespace(t: Tenancy, name: string) {
  await plane.must('DELETE', `/api/v1/namespaces/${name}`);
  await eventually(async () => !(await t.uid(`/api/v1/namespaces/${name}`)), 90_000);
}

test('a namespace deleted and created again carries nothing over, even while the watch lags', async (t) => {
  const { subscriber, calls } = recording();
  const broken = new Set<string>();
  const picky: Subscriber = {
    name: 'picky',
    enter: ({ uid }) => (broken.has(uid) ? Promise.reject(new Error('no')) : undefined),
  };
  const first = (await plane.createNamespace('again')).metadata.uid;
  broken.add(first);
  const { link } = await t.start({ templates, onRemoval: 'delete', subscribers: [subscriber, picky] });
  await t.label('again');
  await t.reaches('again', 'Failed');
  const old = await eventually(async () => (await t.uid(settings('again'))) ?? false);

  link.stallWatches();
  await deleteNamespace(t, 'again');
  const second = (await t.create('again')).metadata.uid;
  link.resumeWatches();
  await t.reaches('again', 'Active');
  await eventually(() => calls.length >= 3);
  expect(calls.filter(({ uid }) => uid === first)).toMatchObject([
    { call: 'enter' },
    { call: 'leave', deleted: true },
  ]);
  expect(calls.filter(({ uid }) => uid === second)).toMatchObject([{ call: 'enter', resumed: false }]);
  expect((await plane.get(settings('again'))).metadata.uid).not.toBe(old);
});

test('a Terminating namespace is left alone, and a leave that it interrupted is still made', async (t) => {
  const { subscriber, of } = recording();
  const attempts: Tenant[] = [];
  const stubborn: Subscriber = {
    name: 'stubborn',
    leave(tenant) {
      attempts.push(tenant);
      if (!tenant.deleted) throw new Error('not yet');
    },
  };
  const replica = await t.start({ templates, onRemoval: 'delete', subscribers: [subscriber, stubborn] });
  for (const name of ['ending', 'leaving']) await t.create(name);
  for (const name of ['ending', 'leaving']) await t.reaches(name, 'Active');
  await plane.must('POST', configMaps('ending'), {
    metadata: { name: 'hold', finalizers: ['test.example/hold'] },
  });
  await t.unlabel('leaving');
  await t.reaches('leaving', 'Deregistering', /stubborn: not yet/);
  await plane.must('DELETE', '/api/v1/namespaces/leaving');
  await eventually(async () => (await t.events('ending')).length === 2);

  const before = replica.writes().length;
  await plane.must('DELETE', '/api/v1/namespaces/ending');
  await eventually(async () => !(await t.uid(settings('ending'))), 90_000);
  await t.unlabel('ending');
  await replica.idle();
  expect(
    replica
      .writes()
      .slice(before)
      .filter((write) => write.includes('/ending')),
  ).toEqual([]);
  expect(of('ending')).toEqual(['enter']);

  await plane.must('PATCH', configMaps('ending', 'hold'), { metadata: { finalizers: null } });
  await eventually(() => of('ending').includes('leave'), 90_000);
  await eventually(() => attempts.some(({ name, deleted }) => name === 'leaving' && deleted), 60_000);
});

test('the next leader finishes what a killed one began, and what changed in between', async (t) => {
  const stuck = plane.write(
    'stuck.mjs',
    `const stuck = (name) => (tenant) => (tenant.name.includes(name) ? new Promise(() => {}) : undefined);
     export default { name: 'stuck', timeoutSeconds: 600, enter: stuck('half-in'), leave: stuck('half-out') };`,
  );
  const onRemoval = 'delete';
  const config = t.configFile({
    templates,
    onRemoval,
    config: { modules: [stuck], server: { leaseSeconds: 6 } },
  });
  const leader = await Replica.start({ config, kubeconfig: plane.kubeconfig });
  const onboarded = ['steady', 'left', 'flipped', 'drifted', 'half-out', 'half-out-back'];
  try {
    for (const name of [...onboarded, 'half-in']) await t.create(name);
    for (const name of onboarded) await t.reaches(name, 'Active');
    for (const name of ['half-out', 'half-out-back']) await t.unlabel(name);
    for (const name of ['half-out', 'half-out-back']) await t.reaches(name, 'Deregistering');
    await t.reaches('half-in', 'Registering');
  } finally {
    await leader.stop();
  }
  const kept = () =>
    Promise.all(
      [settings('steady'), settings('flipped'), settings('drifted'), configMaps('left', 'mine')].map(
        async (path) => (await plane.get(path)).metadata.uid,
      ),
    );
  await plane.must('POST', configMaps('left'), configMap('mine'));
  const uids = await kept();
  await t.unlabel('left');
  await t.unlabel('flipped');
  await t.label('flipped');
  await t.label('half-out-back');
  await t.create('arrived');
  await plane.must('PATCH', settings('drifted'), { data: { home: 'elsewhere' } });

  const { subscriber, calls, of } = recording();
  const next = await t.start({ templates, onRemoval, subscribers: [subscriber] });
  for (const name of ['half-in', 'half-out-back', 'arrived']) {
    await t.reaches(name, 'Active');
    expect((await plane.get(settings(name))).data).toEqual({ home: name });
  }
  for (const name of ['left', 'half-out']) {
    await t.reaches(name, 'Removed');
    expect([await t.uid(settings(name)), of(name)]).toEqual([undefined, ['leave']]);
  }
  await eventually(async () => (await plane.get(settings('drifted'))).data.home === 'drifted');
  expect(await kept()).toEqual(uids);
  expect(calls.filter(({ name }) => name === 'steady')).toMatchObject([{ call: 'enter', resumed: true }]);
  expect(next.writes().filter((write) => /steady\/(status|events)/.test(write))).toEqual([]);
});

test('label, unlabel and relabel ends Active, with the example templates in place', async (t) => {
  const { subscriber, of } = recording();
  const example = readManifests([join(ROOT, 'examples/tenant')]).map(({ object }) => object);
  await plane.createNamespace('shop');
  await t.start({ templates: example, onRemoval: 'delete', subscribers: [subscriber] });
  const provisioned = async () => {
    const kinds = [...new Set(example.map(({ kind }) => kind))].join();
    const { stdout } = await plane.kubectl([
      'get',
      kinds,
      '-n',
      'shop',
      '-l',
      `scopegate.dev/instance=${t.instance}`,
      '-o',
      'json',
    ]);
    return JSON.parse(stdout).items as { metadata: { finalizers?: string[] } }[];
  };
  expect(await t.condition('shop')).toBeUndefined();
  await t.label('shop');
  const wait = [
    'wait',
    'namespace/shop',
    `--for=condition=${t.instance}.scopegate.dev/Ready`,
    '--timeout=60s',
  ];
  expect(await plane.kubectl(wait)).toMatchObject({ code: 0 });
  expect((await provisioned()).map(({ metadata }) => metadata.finalizers)).toEqual(
    example.map(() => undefined),
  );
  expect((await plane.get('/api/v1/namespaces/shop')).metadata.finalizers).toBeUndefined();

  await t.unlabel('shop');
  expect((await t.reaches('shop', 'Removed')).status).toBe('False');
  expect(await provisioned()).toEqual([]);
  await t.label('shop');
  await t.reaches('shop', 'Active');
  expect(of('shop')).toEqual(['enter', 'leave', 'enter']);
  await eventually(async () =>
    expect((await t.events('shop')).map((event) => event.split(':')[0])).toEqual([
      'Normal Active Namespace/shop x2',
      'Normal Deregistering Namespace/shop x1',
      'Normal Registering Namespace/shop x2',
      'Normal Removed Namespace/shop x1',
    ]),
  );

  for (let flips = 0; flips < 15; flips++) await t.unlabel('shop').then(() => t.label('shop'));
  // Events are delivered in order, so this one's arrival shows that the flips have been seen.
  await t.create('shop-after');
  await t.reaches('shop-after', 'Active');
  await eventually(async () => {
    expect([(await t.condition('shop'))?.reason, of('shop').at(-1)]).toEqual(['Active', 'enter']);
    expect(await provisioned()).toHaveLength(example.length);
  });
});

test('a failing subscriber recovers by itself, and a hanging one delays nobody else', async (t) => {
  let down = true;
  let hung: AbortSignal | undefined;
  const timedOut: AbortSignal[] = [];
  const subscribers: Subscriber[] = [
    {
      name: 'hangs',
      timeoutSeconds: 600,
      enter: ({ name }, { signal }) => (name === 'hung' ? ((hung = signal), never) : undefined),
    },
    {
      name: 'flaky',
      enter: ({ name }) =>
        name === 'flaky' && down ? Promise.reject(new Error('billing is down')) : undefined,
    },
    {
      name: 'slow',
      timeoutSeconds: 0.2,
      enter: ({ name }, { signal }) =>
        name === 'flaky' && down ? (timedOut.push(signal), never) : undefined,
    },
  ];
  const { subscriber, of } = recording();
  await t.start({ templates, subscribers: [...subscribers, subscriber] });
  await t.create('hung');
  await eventually(async () => Boolean(hung && (await t.uid(settings('hung')))));
  await t.create('flaky');
  await t.reaches('flaky', 'Failed', /flaky: billing is down; slow: timed out after 0.2 s/);
  expect(timedOut[0]?.aborted).toBe(true);
  down = false;
  await t.reaches('flaky', 'Active');
  expect(await t.events('flaky')).toContainEqual(expect.stringMatching(/^Warning Failed .*billing is down/));
  expect([of('hung'), of('flaky')]).toEqual([['enter'], ['enter']]);
  expect([hung?.aborted, (await t.condition('hung'))?.reason]).toEqual([false, 'Registering']);
});

test('a namespace both alwaysManaged and labelled is onboarded once, each write made once despite a late watch', async (t) => {
  const { subscriber, of } = recording();
  const replica = await t.start({
    templates,
    subscribers: [subscriber],
    config: { scope: { alwaysManaged: ['both'] } },
  });
  replica.link.watchDelayMs = 700;
  await t.create('both');
  await t.reaches('both', 'Active');
  await t.unlabel('both');
  await t.label('both');
  await replica.idle();
  expect([of('both'), of(OWN), await t.uid(settings(OWN))]).toEqual([['enter'], [], undefined]);
  const written = replica.writes().flatMap((write) => /\/both\/(\w+)/.exec(write)?.[1] ?? []);
  expect(written.sort()).toEqual(['configmaps', 'events', 'events', 'status', 'status']);
});

test("a newcomer's objects are created without being read first", async (t) => {
  const replica = await t.start({ templates });
  await t.create('unread');
  await t.reaches('unread', 'Active');
  const reads = replica.requests.filter((request) => request === `GET ${settings('unread')}`);
  expect([reads, (await plane.get(settings('unread'))).data]).toEqual([[], { home: 'unread' }]);
});

test('a newcomer that leaves during a slow step gets nothing, though the watch is late', async (t) => {
  const { link } = await t.start({ templates });
  await plane.createNamespace('brief');
  const left = new Promise<void>((resolve) => {
    link.intercept = (request, response) => {
      if (!request.url?.endsWith('/brief/events')) return false;
      link.intercept = ({ url }) => /\/brief(?:$|\/status)/.test(url ?? '') && Boolean(resolve());
      link.stallWatches();
      void t.unlabel('brief').then(() => setTimeout(() => link.forward(request, response), 300));
      return true;
    };
  });
  await t.label('brief');
  await left;
  link.resumeWatches();
  await t.reaches('brief', 'Removed');
  expect(await t.uid(settings('brief'))).toBeUndefined();
});

test('an annotation that changes while a newcomer is provisioned is rendered', async (t) => {
  const replica = await t.start({
    templates: [configMap('settings', { by: '${namespace.annotations.by}' })],
  });
  const annotate = (by: string) =>
    plane.request('PATCH', '/api/v1/namespaces/moving', { metadata: { annotations: { by } } }, MERGE);
  await plane.createNamespace('moving');
  await annotate('first');
  const { link } = replica;
  link.intercept = (request, response) => {
    if (!request.url?.startsWith(settings('moving'))) return false;
    link.intercept = undefined;
    void annotate('second').then(() => link.forward(request, response));
    return true;
  };
  await t.label('moving');
  await t.reaches('moving', 'Active');
  await eventually(async () => (await plane.get(settings('moving'))).data.by === 'second');
});

test('drift is repaired, and what a tenant adds is kept', async (t) => {
  await t.start({ templates });
  await t.create('drift');
  await t.reaches('drift', 'Active');
  const path = settings('drift');
  const changes = [
    { data: { home: 'changed', extra: 'mine' } },
    { data: { home: null } },
    { metadata: { labels: null, annotations: null } },
    { metadata: { managedFields: [{}] }, data: { home: 'changed' } },
  ];
  for (const change of changes) {
    await plane.must('PATCH', path, change);
    await eventually(async () =>
      expect(await plane.get(path)).toMatchObject({
        metadata: { labels: { 'scopegate.dev/instance': t.instance } },
        data: { home: 'drift', extra: 'mine' },
      }),
    );
  }
  await plane.must('DELETE', path);
  expect((await eventually(() => plane.get(path))).data).toEqual({ home: 'drift' });
});

test("pruning covers a kind that left the templates, and spares a tenant's copies", async (t) => {
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'robot' } };
  const first = await t.start({ templates: [...templates, configMap('old'), account] });
  await t.create('prune');
  await t.reaches('prune', 'Active');
  await first.stop();
  const { metadata, ...content } = await plane.get(configMaps('prune', 'old'));
  await plane.must('POST', configMaps('prune'), {
    ...content,
    metadata: { ...metadata, name: 'copy', uid: undefined, resourceVersion: undefined },
  });
  const names = async () =>
    (await plane.get(configMaps('prune'))).items.map((it: typeof account) => it.metadata.name);

  await t.start({ templates, onRemoval: 'delete' });
  await eventually(async () => expect(await names()).toEqual(['copy', 'settings']));
  await eventually(async () => !(await t.uid('/api/v1/namespaces/prune/serviceaccounts/robot')));
  await t.unlabel('prune');
  await t.reaches('prune', 'Removed');
  expect(await names()).toEqual(['copy']);
});

test('a foreign object is named and never taken over, even one that appears just before the apply', async (t) => {
  const replica = await t.start({ templates: [...templates, configMap('other')], onRemoval: 'delete' });
  await plane.createNamespace('foreign');
  const theirs = await plane.must('POST', configMaps('foreign'), configMap('settings', { home: 'theirs' }));
  const { intercept } = replica.link;
  // To the replica, the object does not exist yet when it looks.
  replica.link.intercept = ({ method, url }, response) =>
    method === 'GET' && url === settings('foreign') && Boolean(response.writeHead(404).end());
  await t.label('foreign');
  await t.reaches('foreign', 'Failed', /ConfigMap\/settings: .*has been modified/);
  replica.link.intercept = intercept;
  await t.reaches(
    'foreign',
    'Failed',
    /ConfigMap\/settings: it exists already and was not created by Scopegate/,
  );
  expect(await t.uid(configMaps('foreign', 'other'))).toBeDefined();
  await t.unlabel('foreign');
  await t.reaches('foreign', 'Removed');
  expect(await plane.get(settings('foreign'))).toEqual(theirs);

  await t.label('foreign');
  await t.reaches('foreign', 'Failed');
  await plane.must('DELETE', settings('foreign'));
  await t.reaches('foreign', 'Active');
});

test('onRemoval: keep leaves things be, and takes them up again on return', async (t) => {
  const replica = await t.start({ templates });
  await t.create('kept');
  await t.reaches('kept', 'Active');
  await t.unlabel('kept');
  await t.reaches('kept', 'Removed');
  const edited = await plane.must('PATCH', settings('kept'), { data: { home: 'mine now' } });
  await replica.idle();
  expect(await plane.get(settings('kept'))).toEqual(edited);
  await t.label('kept');
  await t.reaches('kept', 'Active');
  expect(await plane.get(settings('kept'))).toMatchObject({
    metadata: { uid: edited.metadata.uid },
    data: { home: 'kept' },
  });
});

test("onRemoval: delete deletes nothing on the watch's word alone", async (t) => {
  const replica = await t.start({ templates, onRemoval: 'delete' });
  await t.create('back');
  await t.reaches('back', 'Active');
  const uid = await t.uid(settings('back'));
  let refused = false;
  replica.faults.refuse = (request) => request.includes('/back/status') && (refused = true);
  await t.unlabel('back');
  await eventually(() => refused);
  replica.link.stallWatches();
  await t.label('back');
  delete replica.faults.refuse;
  await t.reaches('back', 'Deregistering');
  await replica.idle();
  expect(await t.uid(settings('back'))).toBe(uid);
  replica.link.resumeWatches();
  await t.reaches('back', 'Active');
  expect((await t.events('back')).filter((event) => event.startsWith('Warning'))).toEqual([]);
});

test('provisioning writes nothing into a namesake that the watch of namespaces has yet to show', async (t) => {
  const replica = await t.start({ templates });
  await t.create('namesake');
  await t.reaches('namesake', 'Active');
  replica.faults.refuse = (request) => request.startsWith('GET /api/v1/namespaces?');
  replica.link.cutWatches();
  // A broken watch sends the reader to the API server, so only a namesake in scope can be mistaken.
  await deleteNamespace(t, 'namesake');
  await t.create('namesake');
  await replica.idle();
  expect(replica.writes().filter((write) => write.includes(settings('namesake')))).toHaveLength(1);
  delete replica.faults.refuse;
  await t.reaches('namesake', 'Active');
});

test('a missing permission is named in the condition, and granting it is enough', async (t) => {
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const grant = async (name: string, apiGroups: string[], resources: string[], verbs: string[]) => {
    await plane.must('POST', `${rbac}/clusterroles`, {
      metadata: { name },
      rules: [{ apiGroups, resources, verbs }],
    });
    const binding = {
      metadata: { name },
      roleRef: { kind: 'ClusterRole', name },
      subjects: [{ kind: 'User', name: 'tenant' }],
    };
    await plane.must('POST', `${rbac}/clusterrolebindings`, binding);
  };
  await grant(
    'basics',
    ['', 'coordination.k8s.io'],
    ['namespaces', 'namespaces/status', 'events', 'secrets', 'leases'],
    ['*'],
  );
  await t.start({ templates, token: plane.tokens.tenant });
  await t.create('denied');
  await t.reaches('denied', 'Failed', /provisioning: .*cannot list resource "configmaps"/);
  await grant('read', [''], ['configmaps'], ['get', 'list', 'watch']);
  await t.reaches('denied', 'Failed', /ConfigMap\/settings: .*cannot patch resource "configmaps"/);
  await grant('write', [''], ['configmaps'], ['create', 'patch']);
  await t.reaches('denied', 'Active');
});

test('a crowd is onboarded no faster than tenants.perSecond, and taken over no faster by a new leader', async (t) => {
  const names = [1, 2, 3, 4, 5].map((index) => `crowd-${index}`);
  const first = await t.start({ templates, perSecond: 1 });
  const began = performance.now();
  await Promise.all(names.map((name) => t.create(name)));
  for (const name of names) await t.reaches(name, 'Active');
  expect(performance.now() - began).toBeGreaterThan(3900);

  await first.stop();
  const restarted = performance.now();
  const next = await t.start({ templates, perSecond: 1 });
  await eventually(() => names.every((name) => next.requests.includes(`GET ${settings(name)}`)), 60_000);
  expect(performance.now() - restarted).toBeGreaterThan(3900);
});

testAlone(
  '200 tenants take as many watches as 5, and once settled nothing is written but the Lease',
  async (t) => {
    const controllers = [{ name: 'idle', for: { apiVersion: 'v1', kind: 'ServiceAccount' }, reconcile() {} }];
    const replica = await t.start({ templates, controllers, perSecond: 1000 });
    let tenants = 0;
    const watchesWith = async (total: number) => {
      while (tenants < total) await Promise.all([1, 2, 3, 4, 5].map(() => t.create(`many-${tenants++}`)));
      // Each has two phases, an Event for each, and one object.
      await eventually(
        () => replica.writes().filter((write) => write.includes('/many-')).length >= 5 * total,
        150_000,
      );
      for (let index = 0; index < total; index++) await t.reaches(`many-${index}`, 'Active');
      const watches = replica.requests.filter((request) => /[?&]watch=/.test(request));
      const paths = [...new Set(watches.map((request) => request.split('?')[0]))].sort();
      await eventually(() => replica.link.watches.size === paths.length);
      return paths;
    };
    const few = await watchesWith(5);
    expect(few).toEqual(expect.arrayContaining(['GET /api/v1/configmaps', 'GET /api/v1/serviceaccounts']));
    expect(await watchesWith(200)).toEqual(few);

    const writes = replica.writes();
    expect(writes.filter((write) => write.includes('/many-'))).toHaveLength(5 * 200);
    replica.link.cutWatches();
    await plane.label('many-0', { unrelated: 'change' });
    await replica.idle();
    expect(replica.writes().slice(writes.length)).toEqual([]);
  },
);
