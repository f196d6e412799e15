import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { LicenseChecker } from '../../src/license/checker.js';
import { summarize } from '../../src/license/summary.js';
import { Scope } from '../../src/scope/scope.js';
import { connect } from '../support/client.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { Fleet } from '../support/fleet.js';
import { hoardLicenses } from '../support/hoards.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { Link } from '../support/link.js';
import { Replica, writeFiles } from '../support/replica.js';

const MANAGED = { junk: 'true' };
const vendor = newVendor();
let plane: ControlPlane;

const install = async (namespace, feature, product = 'acme-db') => {
  const token = await vendor.issue({ aud: product, features: [feature] });
  const secret = licenseSecret(namespace, feature, token, product);
  await plane.must('POST', `/api/v1/namespaces/${namespace}/secrets`, secret);
};

beforeAll(async () => {
  plane = await ControlPlane.start();
  for (const name of ['shop', 'billing']) await plane.createNamespace(name, MANAGED);
  await hoardLicenses(plane, 600, MANAGED);
  await install('hoard-licenses', 'buried');
  await install('shop', 'stored');
});
afterAll(() => plane?.stop());

/** A checker in this process. `calls` has its requests for Secrets, bar watches; those that `hold` picks go unanswered. */
async function start(context, { product = 'acme-db', consistency = 'confirm', hold = (_url) => false } = {}) {
  const { link, api, signal } = await connect(plane, context);
  const calls: string[] = [];
  link.intercept = ({ url }) =>
    url.includes('/secrets') && !url.includes('watch=') && calls.push(url) > 0 && hold(url);
  const log = pino({ level: 'silent' });
  const config = configFrom({
    scope: { consistency, namespaceSelector: { matchLabels: MANAGED } },
    license: { product, publicKeys: ['unread.pem'] },
  });
  const scope = new Scope(config, api);
  const checker = new LicenseChecker(config.license, vendor.trusted, api, scope, log);
  scope.start(signal);
  checker.watched.start(signal);
  const clusterWide = () => calls.filter((url) => url.startsWith('/api/v1/secrets')).length;
  return { checker, link, calls, clusterWide };
}

const inHoard = (url) => url.includes('/hoard-licenses/');

test('a namespace full of junk takes one list, and hides no licence', async (context) => {
  const { checker, calls } = await start(context);
  await eventually(() => checker.watched.started);
  expect(calls.filter(inHoard).map((url) => url.includes('continue='))).toEqual([false, true, true]);
  const { features, secrets } = summarize(checker.watched.installed, checker.asOf);
  expect(features).toEqual(['buried', 'stored']);
  expect(secrets.map(({ state }) => state)).toEqual(['valid', 'valid', ...Array(5).fill('malformed')]);
  // Every refusal goes through what such a list gives.
  expect(await checker.readLive()).toHaveLength(secrets.length);
});

test.for(['confirm', 'exact'])(
  "unread junk holds up no other tenant's licence, under %s",
  async (consistency, context) => {
    const { checker } = await start(context, { consistency, hold: inHoard });
    await eventually(() => checker.watched.installed.length > 0);
    expect(await checker.check('stored', 'billing')).toEqual({ licensed: true });
    await install('billing', consistency);
    expect(await checker.check(consistency, 'shop')).toEqual({ licensed: true });
    await expect(checker.check('buried', 'shop')).rejects.toThrow('could not check the licence');
  },
);

test('junk spread over namespaces is fetched on six connections', async (context) => {
  for (let index = 0; index < 12; index++) {
    await plane.createNamespace(`spread-${index}`, MANAGED);
    await install(`spread-${index}`, 'spread', 'spread');
  }
  const { checker, calls } = await start(context, {
    product: 'spread',
    hold: (url) => url.includes('/spread-'),
  });
  await eventually(() => calls.length > 6);
  await expect(checker.check()).rejects.toThrow('could not check the licence');
  expect(calls.filter((url) => url.includes('/spread-'))).toHaveLength(6);
});

test('refusals share a few lists across the cluster, and a licence installed a moment ago counts', async (context) => {
  const { checker, link, clusterWide } = await start(context, { product: 'absent' });
  await eventually(() => checker.watched.complete);
  link.stallWatches();
  const began = performance.now();
  // Out of step, since callers that come together share a list in any case.
  const refuse = async (_, client) => {
    for (let round = 0; round < 6; round++) {
      await sleep(client * 20);
      expect((await checker.check('never', 'shop')).licensed).toBe(false);
    }
  };
  await Promise.all(Array.from({ length: 20 }, refuse));
  // The watch's own list, ten in a row, and two a second.
  expect(clusterWide()).toBeLessThanOrEqual(12 + (performance.now() - began) / 500);

  for (const namespace of ['billing', 'shop']) {
    await install(namespace, `in-${namespace}`, 'absent');
    expect(await checker.check(`in-${namespace}`, 'shop')).toEqual({ licensed: true });
  }
});

test('lists that take too long leave a refusal to the watch, and make no error of it', async (context) => {
  let slow = false;
  const { checker } = await start(context, { product: 'slow', hold: () => slow });
  await eventually(() => checker.watched.complete);
  slow = true;
  expect(await checker.check('never', 'shop')).toEqual({
    licensed: false,
    reason: 'no licence is installed',
  });
});

test('a replica is not ready until it has read the licences, unless they cannot be listed', async (context) => {
  const fleet = await Fleet.create(plane, 'junk');
  context.onTestFinished(() => fleet.stop());
  const dir = writeFiles(
    {
      'vendor.pem': vendor.publicKey,
      'scopegate.yaml': {
        instance: 'junk',
        namespace: fleet.namespace,
        scope: { namespaceSelector: { matchLabels: MANAGED } },
        registration: fleet.balancer.registration,
        tenants: { enabled: false },
        license: { product: 'acme-db', publicKeys: ['vendor.pem'] },
      },
    },
    plane.dir,
  );
  async function spawn(intercept) {
    const link = Object.assign(await Link.start(plane), { intercept });
    const replica = await Replica.spawn({ config: `${dir}/scopegate.yaml`, kubeconfig: link.kubeconfig });
    context.onTestFinished(async () => void (await replica.stop(), link.stop()));
    return { link, replica };
  }
  await (
    await spawn(
      ({ url }, response) => url.startsWith('/api/v1/secrets') && Boolean(response.writeHead(403).end()),
    )
  ).replica.ready();

  let release;
  const { link, replica } = await spawn((request, response) => {
    if (inHoard(request.url) && !release)
      return Boolean((release = () => link['forward'](request, response)));
    return false;
  });
  await eventually(() => release !== undefined);
  expect(await replica.ops('/readyz')).toMatchObject({
    status: 503,
    body: expect.stringContaining('licence'),
  });
  release();
  await replica.ready();
  expect((await replica.report()).license.features).toContain('buried');
});
