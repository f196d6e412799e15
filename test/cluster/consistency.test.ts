import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { denyBad, Fleet, verdictOf } from '../support/fleet.js';

vi.stubEnv('NODE_OPTIONS', `--import=${new URL('../support/patient-reads.mjs', import.meta.url)}`);

type Fault = 'delayed' | 'stalled';
let plane: ControlPlane;
let serial = 0;
beforeAll(async () => void (plane = await ControlPlane.start()));
afterAll(() => plane?.stop());

async function start(consistency: 'watch' | 'confirm' | 'exact') {
  const fleet = await Fleet.create(plane, consistency);
  fleet.configure(
    {
      scope: { consistency, alwaysManaged: [`${consistency}-always`] },
      registration: { ...fleet.balancer.registration, timeoutSeconds: 30 },
    },
    denyBad('no-bad', ['configmaps', 'clusterroles', 'namespaces']),
  );
  await fleet.add(3);
  await fleet.enforcing();
  return fleet;
}

/** Eight clients change a namespace and write to it at once, while one replica's watch is late or silent. */
async function race(fleet: Fleet, fault: Fault, until = (_seen) => true) {
  const names = Array.from({ length: 8 }, () => `race-${serial++}`);
  // A stalled replica goes on believing that half of them are managed, and half not.
  await Promise.all(names.map((name, index) => plane.createNamespace(name, index % 2 ? fleet.managed : {})));
  await fleet.caughtUp();
  const lagging = fleet.replicas[0];
  const link = fleet.link(lagging);
  const served = () => lagging.metric('scopegate_reviews_total');
  const enough = (await served()) + 30;
  if (fault === 'stalled') link.stallWatches();
  else link.watchDelayMs = 200;

  const seen = { slipsAfterCreate: 0, slipsAfterLabel: 0, wrongDenials: 0 };
  async function client(name: string) {
    const fresh = `race-${serial++}`;
    await plane.createNamespace(fresh, fleet.managed);
    if (verdictOf(await fleet.write(fresh)) !== 'denied') seen.slipsAfterCreate++;
    await plane.label(name, fleet.managed);
    if (verdictOf(await fleet.write(name)) !== 'denied') seen.slipsAfterLabel++;
    await plane.label(name, { [fleet.instance]: null });
    if (verdictOf(await fleet.write(name)) !== 'admitted') seen.wrongDenials++;
  }
  for (let round = 0; round < 5 || (await served()) < enough || (round < 50 && !until(seen)); round++)
    await Promise.all(names.map(client));
  link.watchDelayMs = 0;
  link.resumeWatches();
  return seen;
}

describe('watch', () => {
  test('lets writes slip, which shows that the race can see it', async () => {
    const fleet = await start('watch');
    onTestFinished(() => fleet.stop());
    const seen = await race(fleet, 'stalled', ({ slipsAfterLabel }) => slipsAfterLabel > 0);
    expect(seen.slipsAfterLabel).toBeGreaterThan(0);
    // A namespace that the cache has never heard of is read live in every mode.
    expect(seen.slipsAfterCreate).toBe(0);
  });
});

describe('confirm', () => {
  let fleet: Fleet;
  beforeAll(async () => {
    fleet = await start('confirm');
    await plane.createNamespace('shop', fleet.managed);
    await plane.createNamespace('playground');
    await plane.createNamespace('confirm-always');
    await fleet.caughtUp();
  });
  afterAll(() => fleet?.stop());

  async function cost(metric: string, write: () => Promise<unknown>) {
    const before = await fleet.metric(metric);
    await write();
    return (await fleet.metric(metric)) - before;
  }
  const calls = (write) => cost('scopegate_reviews_total', write);
  const reads = (write) => cost('scopegate_live_reads_total', write);

  test.each(['delayed', 'stalled'] as const)(
    'lets nothing slip past a %s watch, but enforces a moment too long',
    async (fault) => {
      const seen = await race(fleet, fault, ({ wrongDenials }) => wrongDenials > 0);
      expect(seen).toMatchObject({ slipsAfterCreate: 0, slipsAfterLabel: 0 });
      expect(seen.wrongDenials).toBeGreaterThan(0);
    },
  );

  test.each([
    ['shop', 1, 'denied'],
    ['playground', 1, 'admitted'],
    ['confirm-always', 1, 'denied'],
    ['confirm-system', 1, 'denied'],
    ['kube-system', 0, 'admitted'],
  ])('a write in %s makes %i call(s) and is %s', async (namespace, count, verdict) => {
    expect(await calls(() => fleet.write(namespace, {}))).toBe(count);
    expect(verdictOf(await fleet.write(namespace))).toBe(verdict);
  });

  test.each([
    ['a ClusterRole', '/apis/rbac.authorization.k8s.io/v1/clusterroles', {}, 'denied'],
    ['a managed Namespace', '/api/v1/namespaces', { confirm: 'true' }, 'denied'],
    ['an unmanaged Namespace', '/api/v1/namespaces', {}, 'admitted'],
  ])('%s makes one call', async (_, path, own, verdict) => {
    const create = (labels) =>
      plane.request('POST', `${path}?dryRun=All`, { metadata: { name: 'probe', labels } });
    expect(await calls(() => create(own))).toBe(1);
    expect(verdictOf(await create({ ...own, bad: 'yes' }))).toBe(verdict);
  });

  function review(namespace: string, kind = 'ConfigMap') {
    const request = {
      uid: 'u',
      kind: { version: 'v1', kind },
      resource: { version: 'v1', resource: `${kind.toLowerCase()}s` },
      operation: 'CREATE',
      namespace,
      object: { metadata: { name: 'probe', labels: { bad: 'yes' } } },
    };
    const body = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
    return fleet.replicas[1].post('/validate', body);
  }

  test('reads only when a rule matches and the cache says unmanaged', async () => {
    await eventually(async () => (await fleet.metric('scopegate_watch_stale')) === 0);
    expect(await reads(() => review('playground'))).toBe(1);
    expect(await reads(() => review('playground', 'Secret'))).toBe(0);
    expect(await reads(() => review('shop'))).toBe(0);
    expect(await reads(() => review('kube-system'))).toBe(0);
  });

  test('a namespace that does not exist is unmanaged', async () => {
    expect((await review('nowhere')).body.response.allowed).toBe(true);
  });

  test.each([
    ['is refused', (response) => response.writeHead(500).end()],
    ['hangs', () => {}],
  ])('when the read %s, the cache enforces, or else the answer is 503', async (_, answer) => {
    const replica = fleet.replicas[1];
    const link = fleet.link(replica);
    const fallbacks = (result) => replica.metric('scopegate_live_read_fallbacks_total', result);
    const before = [await fallbacks('enforced'), await fallbacks('unanswered')];
    onTestFinished(() => void (link.intercept = undefined));
    link.intercept = ({ url }, response) => {
      if (url.startsWith('/api/v1/namespaces?')) response.writeHead(500).end();
      else if (/^\/api\/v1\/namespaces\/[^/]+$/.test(url)) answer(response);
      else return false;
      return true;
    };
    // Only a stale watch makes it read a namespace that it believes managed.
    link.cutWatches();
    await eventually(async () => (await replica.report()).watch.stale);

    const [shop, playground] = await Promise.all([review('shop'), review('playground')]);
    expect(shop.body.response.allowed).toBe(false);
    expect(playground.status).toBe(503);
    expect(playground.body.message).toMatch(/cannot tell whether namespace "playground" is managed/);
    expect([await fallbacks('enforced'), await fallbacks('unanswered')]).toEqual(before.map((n) => n + 1));
  });

  describe('beside an instance in exact mode', () => {
    let other: Fleet;
    beforeAll(async () => void (other = await start('exact')));
    afterAll(() => other?.stop());

    test('each judges its own namespaces, with its own leader and CA, and neither rewrites anything', async () => {
      const versions = () =>
        Promise.all(
          [fleet, other]
            .flatMap((it) => [it.configurationPath, it.secretPath])
            .map(async (path) => (await plane.get(path)).metadata.resourceVersion),
        );
      const before = await versions();
      await plane.createNamespace('bank', other.managed);
      await Promise.all([fleet.caughtUp(), other.caughtUp()]);
      expect((await fleet.write('shop')).body.message).toMatch(/\.confirm\.scopegate\.dev" denied/);
      expect((await fleet.write('bank')).body.message).toMatch(/\.exact\.scopegate\.dev" denied/);
      expect(verdictOf(await fleet.write('playground'))).toBe('admitted');
      await Promise.all([fleet.leader(), other.leader()]);
      const [[ours], [theirs]] = [await fleet.entries(), await other.entries()];
      expect(ours.clientConfig.caBundle).not.toBe(theirs.clientConfig.caBundle);
      expect(await versions()).toEqual(before);
    });

    test('one going down costs the other nothing', async () => {
      await Promise.all(fleet.replicas.map((replica) => replica.stop()));
      expect(verdictOf(await fleet.write('shop', {}))).toBe('failed');
      expect(verdictOf(await fleet.write('bank', {}))).toBe('admitted');
      expect(verdictOf(await fleet.write('bank'))).toBe('denied');
      await fleet.stop();
    });

    test.each(['delayed', 'stalled'] as const)(
      'exact lets nothing slip past a %s watch, and denies nothing after unlabelling',
      async (fault) => {
        expect(await race(other, fault)).toEqual({
          slipsAfterCreate: 0,
          slipsAfterLabel: 0,
          wrongDenials: 0,
        });
      },
    );
  });
});
