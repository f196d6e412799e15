import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { READ_BUDGET_MS } from '../../src/scope/scope.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { denyBad, Fleet, verdictOf } from '../support/fleet.js';

type Fault = 'delayed' | 'stalled';
let plane: ControlPlane;
let serial = 0;
const excusedDenials = new Map<Fleet, number>();
beforeAll(async () => void (plane = await ControlPlane.start({ auditLog: true })));
afterAll(() => plane?.stop());

async function start(consistency: 'watch' | 'confirm' | 'exact') {
  const fleet = await Fleet.create(plane, consistency);
  fleet.configure(
    { scope: { consistency, alwaysManaged: [`${consistency}-always`] } },
    denyBad('no-bad', ['configmaps', 'clusterroles', 'namespaces']),
  );
  await fleet.add(3);
  await fleet.enforcing();
  return fleet;
}

/**
 * Makes a bad write. On a busy machine a read can pass its limit, and the verdict is then documented to differ.
 * Such a write is `late`, but only if the API server or a replica bears that out.
 */
async function attempt(fleet: Fleet, namespace: string, due: 'denied' | 'admitted') {
  const id = randomUUID();
  const path = `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`;
  const object = { metadata: { name: 'probe', labels: { bad: 'yes' } } };
  const began = performance.now();
  const answer = await plane.request('POST', path, object, { 'audit-id': id });
  const verdict = verdictOf(answer);
  if (verdict === due) return 'right';
  if (performance.now() - began < READ_BUDGET_MS) return 'wrong';

  const { annotations, requestReceivedTimestamp, stageTimestamp } = await eventually(() => {
    const entry = plane.auditLog().find(({ auditID }) => auditID === id);
    if (!entry) throw new Error('the write is not in the audit log yet');
    return entry;
  });
  if (Date.parse(stageTimestamp) - Date.parse(requestReceivedTimestamp) < READ_BUDGET_MS) return 'wrong';
  const failedOpen = Object.entries(annotations ?? {}).some(
    ([key, webhook]) => key.startsWith('failed-open.') && webhook.startsWith('outside.'),
  );
  if (verdict === 'admitted') return failedOpen ? 'late' : 'wrong';
  if (verdict === 'failed' || answer.status === 429) return 'late';
  // A replica whose read fails enforces by its cache, and counts that. Each count excuses one denial.
  const counted = await fleet.metric('scopegate_live_read_fallbacks_total', 'enforced');
  const excused = excusedDenials.get(fleet) ?? 0;
  if (excused >= counted) return 'wrong';
  excusedDenials.set(fleet, excused + 1);
  return 'late';
}

/** Eight clients change a namespace and write to it at once, while one replica's watch is late or silent. */
async function race(fleet: Fleet, fault: Fault, until = (_seen) => true) {
  const names = Array.from({ length: 8 }, () => `race-${serial++}`);
  await Promise.all(names.map((name) => plane.createNamespace(name)));
  const lagging = fleet.replicas[0];
  const link = fleet.link(lagging);
  const served = () => lagging.metric('scopegate_reviews_total');
  const trustsItsCache = async () => !(await lagging.report()).watch.stale;
  function heal() {
    link.watchDelayMs = 0;
    link.resumeWatches();
  }
  async function mislead() {
    heal();
    // A stalled replica goes on believing that half of them are managed, and half not.
    await Promise.all(names.flatMap((name, index) => (index % 2 ? plane.label(name, fleet.managed) : [])));
    await eventually(trustsItsCache);
    await fleet.caughtUp();
    if (fault === 'stalled') link.stallWatches();
    else link.watchDelayMs = 200;
  }

  const seen = { slipsAfterCreate: 0, slipsAfterLabel: 0, wrongDenials: 0 };
  const writes = { right: 0, wrong: 0, late: 0 };
  async function write(name: string, due: 'denied' | 'admitted', otherwise: keyof typeof seen) {
    const outcome = await attempt(fleet, name, due);
    writes[outcome]++;
    if (outcome === 'wrong') seen[otherwise]++;
  }
  async function client(name: string) {
    const fresh = `race-${serial++}`;
    await plane.createNamespace(fresh, fleet.managed);
    await write(fresh, 'denied', 'slipsAfterCreate');
    await plane.label(name, fleet.managed);
    await write(name, 'denied', 'slipsAfterLabel');
    await plane.label(name, { [fleet.instance]: null });
    await write(name, 'admitted', 'wrongDenials');
  }

  // A replica that has noticed the stall reads live, so only the rounds before that put its cache to the test.
  const misled = { rounds: 0, reviews: 0 };
  const isConclusive = () => writes.late <= (writes.right + writes.wrong) / 19;
  const isDone = () => misled.rounds >= 5 && misled.reviews >= 30 && isConclusive();
  onTestFinished(heal);
  await mislead();
  for (let round = 0; round < 50 && !(isDone() && until(seen)); round++) {
    const before = await served();
    await Promise.all(names.map(client));
    const reviews = (await served()) - before;
    if (await trustsItsCache())
      Object.assign(misled, { rounds: misled.rounds + 1, reviews: misled.reviews + reviews });
    else await mislead();
  }
  expect(isDone(), `the race proves too little: ${JSON.stringify({ misled, writes })}`).toBe(true);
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
    ['is refused at once', 'wrong', (response) => response.writeHead(500).end()],
    ['passes its limit', 'late', () => {}],
  ])(
    'a write that is let through because the read %s counts in the race as %s',
    async (_, outcome, answer) => {
      for (const link of fleet.replicas.map((replica) => fleet.link(replica))) {
        link.intercept = ({ url }, response) =>
          url === '/api/v1/namespaces/playground' && (answer(response), true);
        onTestFinished(() => void (link.intercept = undefined));
      }
      expect(await attempt(fleet, 'playground', 'denied')).toBe(outcome);
    },
  );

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
