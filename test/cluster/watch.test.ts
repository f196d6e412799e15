import { Agent, request } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test, type TestContext } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { ApiServer } from '../../src/kube/api-server.js';
import { Election } from '../../src/kube/lease.js';
import { NAMESPACES } from '../../src/kube/resources.js';
import { casOf } from '../../src/registration/bundle.js';
import { systemClock } from '../../src/runtime/clock.js';
import { Scope } from '../../src/scope/scope.js';
import { Watches } from '../../src/tenants/watches.js';
import { crd } from '../rules/documents.js';
import { connect } from '../support/client.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Fleet, servedBy, verdictOf } from '../support/fleet.js';

// A custom resource's history starts when it is defined, so the API server has surely forgotten version 1.
const WIDGET = { apiVersion: 'lab.test/v1', kind: 'Widget' };
const WIDGETS = { ...WIDGET, plural: 'widgets', namespaced: true };
const log = pino({ level: 'silent' });
let plane: ControlPlane;
let serial = 0;
beforeAll(async () => {
  plane = await ControlPlane.start();
  await plane.must(
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    crd('Widget', 'Namespaced'),
  );
  await eventually(() => plane.get('/apis/lab.test/v1/widgets'));
});
afterAll(() => plane?.stop());

/** Watches the Widgets of a new namespace that holds `names`. */
async function watching(context: TestContext, names = ['first']) {
  const namespace = `watch-${serial++}`;
  const path = `/apis/lab.test/v1/namespaces/${namespace}/widgets`;
  const create = (name: string) => plane.must('POST', path, { ...WIDGET, metadata: { name } });
  await plane.createNamespace(namespace);
  for (let at = 0; at < names.length; at += 10) await Promise.all(names.slice(at, at + 10).map(create));
  const { link, api, running } = await connect(plane, context);
  const cache = api.caches.get({ resource: WIDGETS, query: { namespace } }).use(running.signal);
  await cache.synced;
  // Only a watch that has delivered is there to be cut. Twice, since a new CRD's first watch can get a 429,
  // and the short one that follows ends just as the cache stops being stale.
  for (const round of [1, 2]) {
    await plane.must('PATCH', `${path}/${names[0]}`, { round });
    await eventually(() => cache.get(`${namespace}/${names[0]}`)?.round === round && !cache.stale);
  }
  const changes: string[] = [];
  cache.subscribe((before, after) => {
    changes.push(`${!before ? 'arrived' : after ? 'changed' : 'removed'} ${(after ?? before).metadata.name}`);
  }, running.signal);
  const recovers = async () => {
    await create('later');
    await eventually(() => changes.includes('arrived later') && !cache.stale);
  };
  return { link, cache, changes, path, create, recovers };
}

const isWatch = ({ url }) => url.includes('watch=');

describe.concurrent('faults', () => {
  describe('a replica', () => {
    let fleet: Fleet;
    beforeAll(async () => {
      fleet = (await Fleet.create(plane, 'hole')).configure({ scope: { consistency: 'watch' } });
      await plane.createNamespace('shop', fleet.managed);
      await fleet.add();
      await fleet.enforcing('shop');
    });
    afterAll(() => fleet?.stop());

    test('notices a black-holed watch within 30 s, reads live, and stays ready and alive', async () => {
      const [replica] = fleet.replicas;
      const link = fleet.link(replica);
      link.stallWatches();
      // Or else a new list would catch the cache up.
      link.intercept = ({ url }) => url.startsWith('/api/v1/namespaces?');
      await plane.label('shop', { hole: null });
      const { watch } = await eventually(async () => {
        const report = await replica.report();
        expect(report.watch.stale).toBe(true);
        return report;
      }, 60_000);
      expect(watch.ageSeconds).toBeLessThan(30);
      expect(await replica.metric('scopegate_watch_stale')).toBe(1);
      expect((await replica.ops('/readyz')).status).toBe(200);
      expect((await replica.ops('/livez')).status).toBe(200);

      // The cache still says managed, and the API server knows better.
      expect((await replica.report()).managed).toContain('shop');
      const subject = { version: 'v1', kind: 'ConfigMap', resource: 'configmaps' };
      const { body } = await replica.post('/validate', {
        apiVersion: 'admission.k8s.io/v1',
        kind: 'AdmissionReview',
        request: {
          uid: 'u',
          kind: subject,
          resource: subject,
          operation: 'CREATE',
          namespace: 'shop',
          object: { metadata: { labels: { bad: 'yes' } } },
        },
      });
      expect(body.response.allowed).toBe(true);
      expect(verdictOf(await fleet.write('hole-system'))).toBe('denied');
    });

    test('asks a busy connection to close in the end, so that other replicas get a turn', async () => {
      const agent = new Agent({ keepAlive: true, rejectUnauthorized: false });
      const url = `https://127.0.0.1:${fleet.replicas[0].port}/validate`;
      const call = () =>
        new Promise((resolve, reject) => {
          const options = { agent, method: 'POST', headers: { 'content-type': 'application/json' } };
          request(url, options, (response) =>
            response.resume().on('end', () => resolve(response.headers.connection)),
          )
            .on('error', reject)
            .end('{}');
        });
      expect([await call(), await call()]).toEqual(['keep-alive', 'keep-alive']);
      await eventually(async () => (await call()) === 'close', 60_000);
      agent.destroy();
    });
  });

  describe('a change of CA', () => {
    test('keeps the old one for a replica whose watches are black-holed, until that has switched', async (context) => {
      const fleet = await Fleet.create(plane, 'deaf');
      context.onTestFinished(() => fleet.stop());
      await fleet.add();
      const [standby] = await fleet.add();
      const bundle = async () => casOf((await fleet.entries())[0]);
      const [[ca], old] = [await bundle(), await servedBy(standby)];
      fleet.link(standby).stallWatches();
      await plane.must('DELETE', fleet.secretPath);
      let dropped = false;
      await eventually(async () => {
        const trusted = (await bundle()).includes(ca);
        const switched = (await servedBy(standby)).fingerprint !== old.fingerprint;
        dropped ||= !trusted && !switched;
        return switched;
      }, 90_000);
      expect(dropped).toBe(false);
    }, 180_000);
  });

  describe('a watch', () => {
    test('gives up a black-holed connection by itself, and recovers on another', async (context) => {
      const { link, cache, recovers } = await watching(context);
      for (const watch of link.watches) watch.write = watch.end = (() => true) as never;
      await eventually(() => cache.problem !== undefined, 60_000);
      expect(cache.problem).toMatch(/did not answer within (1\d|2[0-4])\d{3} ms/);
      await recovers();
    });

    test('gives up within the limits that it is given', async (context) => {
      const { link, http, signal } = await connect(plane, context);
      link.stallWatches();
      const api = new ApiServer(http, log, { seconds: 1, lateMs: 234 });
      const cache = api.caches.get({ resource: NAMESPACES, query: { name: 'default' } }).use(signal);
      await eventually(() => expect(cache.problem).toMatch(/did not answer within 1234 ms/));
    });

    test('lists past the first page of 500', async (context) => {
      const { cache } = await watching(
        context,
        Array.from({ length: 510 }, (_, index) => `item-${index}`),
      );
      expect([...cache.values()]).toHaveLength(510);
    });

    test('reports what changed while it was cut, and a new uid as a removal and an arrival', async (context) => {
      const { link, cache, changes, path, create } = await watching(context, [
        'edited',
        'gone',
        'reborn',
        'same',
      ]);
      link.intercept = (_, response) => Boolean(response.destroy());
      link.cutWatches();
      await eventually(() => cache.stale);
      await plane.must('PATCH', `${path}/edited`, { data: { a: 'b' } });
      await plane.must('DELETE', `${path}/gone`);
      await plane.must('DELETE', `${path}/reborn`);
      await create('reborn');
      await create('new');
      link.intercept = undefined;
      await eventually(() => !cache.stale);
      expect(changes).toEqual([
        'removed gone',
        'changed edited',
        'arrived new',
        'removed reborn',
        'arrived reborn',
      ]);
    });

    test('recovers from 410 Gone', async (context) => {
      const { link, cache, recovers } = await watching(context);
      // Until it lists again, it asks for a version that the API server has long forgotten.
      let listed = false;
      let problem;
      link.intercept = (incoming) => {
        if (!isWatch(incoming)) [listed, problem] = [true, problem ?? cache.problem];
        else if (!listed) incoming.url = incoming.url.replace(/resourceVersion=\d+/, 'resourceVersion=1');
        return false;
      };
      await sleep(600);
      for (const watch of link.watches) watch.end();
      await eventually(() => listed);
      expect(problem).toMatch(/too old resource version/);
      await recovers();
    });

    test('backs off from errors in the stream, and is stale until a watch works again', async (context) => {
      const { link, cache, recovers } = await watching(context);
      const attempts = [];
      link.intercept = (incoming, response) => {
        if (!isWatch(incoming)) return false;
        attempts.push({ at: performance.now(), stale: cache.stale });
        response.end(
          `${JSON.stringify({ type: 'ERROR', object: { code: 500, message: 'etcd is down' } })}\n`,
        );
        return true;
      };
      link.cutWatches();
      await eventually(() => attempts.length >= 4);
      link.intercept = undefined;
      expect(cache.problem).toBe('etcd is down');
      expect(attempts.every(({ stale }) => stale)).toBe(true);
      expect(attempts[3].at - attempts[2].at).toBeGreaterThan(750);
      await recovers();
    });

    test.for(['list', 'watch'])('waits as long as a 429 to a %s says', async (verb, context) => {
      const { link, recovers } = await watching(context);
      const attempts = [];
      link.intercept = (incoming, response) => {
        if (isWatch(incoming) !== (verb === 'watch') || attempts.push(performance.now()) > 1) return false;
        response.writeHead(429, { 'retry-after': '2' }).end();
        return true;
      };
      link.cutWatches();
      await eventually(() => attempts.length >= 2);
      expect(attempts[1] - attempts[0]).toBeGreaterThan(1950);
      await recovers();
    });
  });

  test("a controller's watch keeps dense objects within its budget, and reads the rest for each call", async (context) => {
    const { api, signal } = await connect(plane, context);
    const labels = { dense: 'yes' };
    // 30 KB of JSON, and 640 KB once parsed. With this heap, a namespace may cache one, and a call read ten.
    const [terms, heapBytes] = [Array.from({ length: 10_000 }, () => ({})), 56 << 20];
    const path = (namespace) => `/apis/lab.test/v1/namespaces/${namespace}/widgets`;
    for (const [namespace, count] of Object.entries({ 'dense-many': 14, 'dense-one': 1 })) {
      await plane.createNamespace(namespace);
      for (let at = 0; at < count; at++)
        await plane.must('POST', path(namespace), { ...WIDGET, metadata: { name: `w${at}`, labels }, terms });
    }
    const scope = new Scope(configFrom({}), api);
    scope.start(signal);
    const watches = new Watches(api, scope, signal, heapBytes);
    const cache = await eventually(() => watches.get({ ...WIDGET, selector: { matchLabels: labels } }));
    const kept = [...cache.values()].filter((item) => item.terms).map(({ metadata }) => metadata.namespace);
    expect(kept).toEqual(['dense-many', 'dense-one']);

    const items = cache.in('dense-many').map((item) => [cache, item] as const);
    const read = (count) =>
      watches.withCopies(items.slice(0, count), signal, (copies) => copies.map((it) => it.terms.length));
    await expect(read(14)).rejects.toThrow('too large to hold in memory');
    for (const _ of [1, 2]) expect(await read(10)).toEqual(Array(10).fill(10_000));
    await plane.must('DELETE', `${path('dense-many')}/${items[1][1].metadata.name}`);
    expect(await read(3)).toHaveLength(2);
  });

  describe('an election', () => {
    const leasePath = (name) => `/apis/coordination.k8s.io/v1/namespaces/default/leases/${name}`;

    async function candidate(
      context: TestContext,
      name: string,
      identity: string,
      leaseSeconds: number,
      history: string[],
    ) {
      const { link, api, running } = await connect(plane, context);
      const lead = (term: AbortSignal) => {
        history.push(`${identity} leads`);
        term.addEventListener('abort', () => history.push(`${identity} stops`));
      };
      const election = new Election({
        api,
        name,
        namespace: 'default',
        identity,
        leaseSeconds,
        clock: systemClock,
        log,
      });
      const done = election.run({ onStartedLeading: lead, annotations: () => ({}) }, running.signal);
      return { link, election, resign: () => (running.abort(), done) };
    }

    test('is released on shutdown, so that a successor need not wait out the Lease', async (context) => {
      const history = [];
      const first = await candidate(context, 'release', 'a', 3600, history);
      await eventually(() => first.election.leading);
      await first.resign();
      expect((await plane.get(leasePath('release'))).spec.holderIdentity).toBe('');
      const second = await candidate(context, 'release', 'b', 3600, history);
      await eventually(() => second.election.leading);
      expect(history).toEqual(['a leads', 'a stops', 'b leads']);
    });

    test('stops a leader that cannot renew before another takes over', async (context) => {
      const history = [];
      const first = await candidate(context, 'cut-off', 'a', 9, history);
      await eventually(() => first.election.leading);
      const second = await candidate(context, 'cut-off', 'b', 9, history);
      first.link.intercept = () => true;
      await eventually(() => second.election.leading);
      expect(history.slice(-3)).toEqual(['a leads', 'a stops', 'b leads']);
      expect((await plane.get(leasePath('cut-off'))).spec).toMatchObject({
        holderIdentity: 'b',
        leaseTransitions: 1,
      });
    });

    test('does not take a deleted Lease while its holder may still believe in it', async (context) => {
      const history = [];
      const first = await candidate(context, 'deleted', 'a', 9, history);
      await eventually(() => first.election.leading);
      const second = await candidate(context, 'deleted', 'b', 9, history);
      let looks = 0;
      second.link.intercept = () => ++looks < 0;
      await eventually(() => looks >= 2);
      first.link.intercept = () => true;
      await plane.must('DELETE', leasePath('deleted'));
      await eventually(() => second.election.leading);
      expect(history.slice(-3)).toEqual(['a leads', 'a stops', 'b leads']);
    });
  });
});
