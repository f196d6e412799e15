import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { renew } from '../../src/registration/certificates.js';
import { every } from '../../src/runtime/clock.js';
import { binding, crd, on, policy } from '../rules/documents.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { denyBad, Fleet, servedBy, verdictOf } from '../support/fleet.js';
import { inDays, licenseSecret, newVendor } from '../support/licenses.js';
import { freePort } from '../support/processes.js';
import { scopegate } from '../support/replica.js';
import { ROOT } from '../support/tools.js';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const HOUR_MS = 3_600_000;
const PATIENCE_MS = 75_000;
let plane: ControlPlane;

beforeAll(async () => {
  plane = await ControlPlane.start();
});
afterAll(() => plane?.stop());

const skewed = (ms: number) => ({
  SKEW_MS: String(ms),
  NODE_OPTIONS: `--import=${join(ROOT, 'test/support/skewed-clock.mjs')}`,
});

async function status({ instance, namespace }: Fleet, env = {}) {
  const flags = ['--kubeconfig', plane.kubeconfig, '--instance', instance, '-n', namespace];
  return scopegate(['status', ...flags], { env });
}

/** Waits until the leader's note on the Lease has, or no longer has, such a line. */
const noted = ({ instance, namespace }: Fleet, pattern: RegExp, present = true) =>
  eventually(async () => {
    const lease = await plane.get(`/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/${instance}`);
    return pattern.test(lease.metadata.annotations['scopegate.dev/status']) === present;
  }, PATIENCE_MS);

const installed = test.extend<{ fleet: Fleet }>({
  fleet: async ({ task }, use) => {
    const fleet = await Fleet.create(plane, `health${task.id.replace(/^[^_]*/, '').replaceAll('_', '-')}`);
    await use(fleet);
    await fleet.stop();
  },
});

describe.concurrent('status, the metric and the log tell of', { timeout: 150_000 }, () => {
  installed('a port that accepts and never answers', async ({ fleet, expect, onTestFinished }) => {
    const port = await freePort();
    const hole = createServer((socket) => socket.on('error', () => {}).unref());
    await once(hole.listen(port, '127.0.0.1'), 'listening');
    onTestFinished(() => void hole.close());
    await fleet.configure({ registration: { url: `https://127.0.0.1:${port}` } }).add();
    await noted(fleet, /gets no answer/);
    expect(await status(fleet)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/the API server gets no answer from the webhook: .*127\.0\.0\.1/),
    });
    expect(await fleet.metric('scopegate_problems', 'part="webhook"')).toBe(1);
  });

  installed('a dry run that something else refuses, so that it shows nothing', async ({ fleet, expect }) => {
    const name = fleet.instance;
    const resourceRules = [
      on('coordination.k8s.io/v1', 'leases', 'CREATE', { resourceNames: [`${name}-probe`] }),
    ];
    const spec = {
      matchConstraints: { resourceRules },
      validations: [{ expression: 'false', message: 'not here' }],
    };
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicies`, policy(name, spec));
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding(name));
    await fleet.add();
    await noted(fleet, /cannot tell whether/);
    expect(await status(fleet)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/cannot tell whether the API server reaches the webhook.*not here/),
    });
  });

  installed('entries that the API server refuses, until it takes them', async ({ fleet, expect }) => {
    const name = fleet.instance;
    const resourceRules = [
      on('admissionregistration.k8s.io/v1', 'validatingwebhookconfigurations', 'UPDATE', {
        resourceNames: [name],
      }),
    ];
    const expression = "object.?webhooks.orValue([]).all(w, w.rules.all(r, !('secrets' in r.resources)))";
    const validations = [{ expression, message: 'no webhooks on Secrets here' }];
    await plane.must(
      'POST',
      `${ADMISSION}/validatingadmissionpolicies`,
      policy(name, { matchConstraints: { resourceRules }, validations }),
    );
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding(name));
    const [old] = await fleet.add();
    await fleet.enforcing();
    await old.stop('SIGINT');

    await fleet.configure({}, denyBad('no-bad', ['configmaps', 'secrets'])).add();
    await noted(fleet, /not the wanted ones/);
    expect(await status(fleet)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/are not the wanted ones.*no webhooks on Secrets here/),
    });
    expect(await fleet.metric('scopegate_problems', 'part="registration"')).toBe(1);
    await plane.must('DELETE', `${ADMISSION}/validatingadmissionpolicybindings/${name}`);
    await noted(fleet, /not the wanted ones/, false);
  });

  installed(
    "a provider's addition to the selectors, with which it settles",
    async ({ fleet, expect, onTestFinished }) => {
      await fleet.add();
      await fleet.enforcing();
      const provider = new AbortController();
      onTestFinished(() => provider.abort());
      const addition = { key: 'control-plane', operator: 'DoesNotExist' };
      void every(200, provider.signal, async () => {
        const { body } = await plane.request('GET', fleet.configurationPath);
        const lacking = body.webhooks?.filter(
          (it) => !JSON.stringify(it.namespaceSelector).includes(addition.key),
        );
        for (const { namespaceSelector } of lacking ?? []) namespaceSelector.matchExpressions.push(addition);
        if (lacking?.length) await plane.request('PUT', fleet.configurationPath, body);
      });
      await noted(fleet, /keeps adding !control-plane.*hides no managed namespace/);
      const writes = await fleet.metric('scopegate_registration_writes_total');
      expect(await status(fleet)).toMatchObject({ code: 0, stdout: expect.stringContaining('keeps adding') });

      await plane.createNamespace('hidden', { ...fleet.managed, 'control-plane': 'true' });
      await noted(fleet, /unchecked: hidden/);
      expect((await status(fleet)).code).toBe(1);
      expect(await fleet.metric('scopegate_registration_writes_total')).toBe(writes);
    },
  );

  installed(
    'a licence in its grace period, and an unserved resource until it is served',
    async ({ fleet, expect }) => {
      const vendor = newVendor();
      const secret = licenseSecret(fleet.namespace, 'licence', await vendor.issue({ exp: inDays(-2) }));
      await plane.must('POST', `/api/v1/namespaces/${fleet.namespace}/secrets`, secret);
      const license = {
        product: 'acme-db',
        graceDays: 10,
        publicKeys: [plane.write('vendor.pem', vendor.publicKey)],
      };
      await fleet.configure({ license }, denyBad('no-bad', ['gizmos'])).add();
      await noted(fleet, /"problems":.*gizmos.*grace period/);
      const { code, stdout } = await status(fleet);
      expect(code).toBe(1);
      expect(stdout).toMatch(/Problems:.*rule "no-bad" names the resource "gizmos".*grace period ends on/s);
      expect(stdout).not.toContain('valid until');
      expect(await fleet.metric('scopegate_problems', 'part="licence"')).toBe(1);
      await plane.must(
        'POST',
        '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
        crd('Gizmo', 'Namespaced'),
      );
      await noted(fleet, /gizmos/, false);
    },
  );

  installed(
    'nothing, though the clocks of the replica and of the caller are far off',
    async ({ fleet, expect }) => {
      const [replica] = await fleet.add(1, skewed(100 * 24 * HOUR_MS));
      await fleet.enforcing();
      expect(Date.parse((await servedBy(replica)).validFrom)).toBeLessThan(Date.now());
      await noted(fleet, /min ahead of the API server/);
      for (const ms of [2 * HOUR_MS, -2 * HOUR_MS])
        expect(await status(fleet, skewed(ms))).toMatchObject({
          code: 0,
          stdout: expect.stringMatching(/Problems: +none/),
        });
      expect(await fleet.metric('scopegate_reviews_total', 'outcome="no-rules"')).toBe(0);

      // As a replica of an older release would write it.
      const names = (await servedBy(replica)).subjectAltName
        .split(', ')
        .map((name) => name.replace(/^[^:]+:/, ''));
      const future = await renew({}, names, { certificateDays: 90, caDays: 3650 }, Date.now() + 2 * HOUR_MS);
      const data = Object.fromEntries(Object.entries(future).map(([file, pem]) => [file, btoa(pem)]));
      await plane.must('PATCH', fleet.secretPath, { data });
      await eventually(async () => (await plane.get(fleet.secretPath)).data['ca.crt'] !== data['ca.crt']);
      expect(Date.parse((await servedBy(replica)).validFrom)).toBeLessThan(Date.now());
      expect(verdictOf(await fleet.write(fleet.namespace))).toBe('denied');
    },
  );
});

installed(
  "a rule on Secrets lets cert-manager's temporary key through, at home only",
  async ({ fleet, expect }) => {
    await plane.createNamespace('tenant', fleet.managed);
    await fleet.configure({}, denyBad('no-bad', ['configmaps', 'secrets'])).add();
    await fleet.enforcing('tenant');
    const create = async (namespace: string, labels = {}) => {
      const metadata = { generateName: 'key-', labels: { bad: 'yes', ...labels } };
      return verdictOf(await plane.request('POST', `/api/v1/namespaces/${namespace}/secrets`, { metadata }));
    };
    const temporary = { 'cert-manager.io/next-private-key': 'true' };
    expect(await create(fleet.namespace, temporary)).toBe('admitted');
    expect(await create(fleet.namespace)).toBe('denied');
    expect(await create('tenant', temporary)).toBe('denied');
  },
);
