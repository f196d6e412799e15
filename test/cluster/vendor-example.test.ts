import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { freePort } from '../support/processes.js';
import { PACKAGE_CLI, Replica, writeFiles } from '../support/replica.js';
import { ROOT } from '../support/tools.js';

const EXAMPLE = join(ROOT, 'examples/vendor');
const ORDERS = join(EXAMPLE, 'manifests/orders.yaml');
const vendor = newVendor();
let plane: ControlPlane;
let replica: Replica;

const succeeds = (args, input?) =>
  eventually(async () => expect(await plane.kubectl(args, input)).toMatchObject({ code: 0 }));
const isRefused = (args, message) =>
  eventually(async () =>
    expect(await plane.kubectl([...args, '--dry-run=server'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    }),
  );
const patch = (spec) => [
  'patch',
  '-n',
  'store',
  'database',
  'orders',
  '--type=merge',
  '-p',
  JSON.stringify({ spec }),
];
const orders = () => plane.get('/apis/acme.example/v1/namespaces/store/databases/orders');
const hasStatus = (status) => eventually(async () => expect((await orders()).status).toEqual(status));

beforeAll(async () => {
  plane = await ControlPlane.start();
  await succeeds([
    'apply',
    '-f',
    join(EXAMPLE, 'crd.yaml'),
    '-f',
    join(EXAMPLE, 'manifests/namespaces.yaml'),
  ]);
  const example = parse(readFileSync(join(EXAMPLE, 'scopegate.yaml'), 'utf8'));
  const port = await freePort();
  const config = {
    ...example,
    policies: example.policies.map((path) => join(EXAMPLE, path)),
    modules: example.modules.map((path) => join(EXAMPLE, path)),
    registration: { url: `https://127.0.0.1:${port}` },
  };
  const dir = writeFiles({ 'scopegate.yaml': config, 'vendor.pem': vendor.publicKey }, plane.dir);
  replica = await Replica.start({
    cli: PACKAGE_CLI,
    config: join(dir, 'scopegate.yaml'),
    kubeconfig: plane.kubeconfigFor(plane.tokens.scopegate),
    port,
  });
});

afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

test('the gated field is refused, then admitted with a licence, and defaults are filled in', async () => {
  await isRefused(['apply', '-f', ORDERS], 'the feature "autoscaling" needs a licence');
  await succeeds(['apply', '-f', '-'], licenseSecret('store', 'acme-license', await vendor.issue()));
  const unsized = { ...parse(readFileSync(ORDERS, 'utf8')), spec: { engine: 'mysql' } };
  await eventually(async () => {
    const { spec } = await plane.must(
      'POST',
      '/apis/acme.example/v1/namespaces/store/databases?dryRun=All',
      unsized,
    );
    expect(spec).toEqual({ engine: 'mysql', storageGi: 10, autoscaling: { maxReplicas: 3 } });
  });
  await succeeds(['apply', '-f', ORDERS]);
});

test('the engine cannot change, and backups cannot leave the scope', async () => {
  await isRefused(patch({ engine: 'mysql' }), '[valid-database] spec.engine cannot be changed from postgres');
  await isRefused(
    patch({ backup: { namespace: 'default' } }),
    '[backup-target] refers to namespace "default"',
  );
  await succeeds(patch({ storageGi: 20 }));
});

test('a Database is Pending while its backup namespace is out of scope, and recovers', async () => {
  await hasStatus({ phase: 'Ready' });
  await succeeds(['label', 'namespace', 'vault', 'acme.example/managed-']);
  await hasStatus({ phase: 'Pending', message: 'the backup namespace "vault" is not managed' });
  await succeeds(['label', 'namespace', 'vault', 'acme.example/managed=true']);
  await hasStatus({ phase: 'Ready' });
});
