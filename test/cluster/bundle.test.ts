import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { podOn } from '../support/pod.js';
import { freePort, run } from '../support/processes.js';
import { PACKAGE_CLI, Replica, scopegate, writeFiles } from '../support/replica.js';

const MODULE = `
import { defineValidation, NotFoundError } from 'scopegate';
export const probe = defineValidation({
  name: 'probe',
  for: { apiVersion: 'v1', kind: 'ConfigMap' },
  async validate({ reader, license, deny }) {
    const error = await reader.get({ apiVersion: 'v1', kind: 'Secret', namespace: 'shop', name: 'none' }).catch((it) => it);
    setTimeout(() => undefined.stray);
    deny('the same class: ' + (error instanceof NotFoundError) + ', licensed: ' + (await license.has()));
  },
});`;

const onLinux = test.runIf(process.platform === 'linux');
let plane, pod, replica, config;
const bundled = (...args) =>
  run(process.execPath, [pod.cli, ...args], { env: { KUBECONFIG: plane.kubeconfig } });

beforeAll(async () => {
  if (process.platform !== 'linux') return;
  plane = await ControlPlane.start();
  plane.startControllerManager();
  const [vendor, port] = [newVendor(), await freePort()];
  for (const name of ['scopegate-system', 'shop']) await plane.createNamespace(name);
  await plane.must(
    'POST',
    '/api/v1/namespaces/shop/secrets',
    licenseSecret('shop', 'licence', await vendor.issue()),
  );
  const settings = {
    scope: { namespaces: ['shop'] },
    presets: { 'pod-security-baseline': 'Deny' },
    modules: ['rules.mjs'],
    license: { product: 'acme-db', publicKeys: ['vendor.pem'] },
    registration: { url: `https://127.0.0.1:${port}`, screen: true },
  };
  const files = { 'scopegate.yaml': settings, 'rules.mjs': MODULE, 'vendor.pem': vendor.publicKey };
  config = join(writeFiles(files, plane.dir), 'scopegate.yaml');
  pod = await podOn(plane);
  replica = await Replica.start({ config, pod, port });
});

afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

onLinux("the image's bundle issues a certificate, and enforces a preset", async () => {
  const spec = { containers: [{ name: 'a', image: 'a', securityContext: { privileged: true } }] };
  const { body } = await plane.request('POST', '/api/v1/namespaces/shop/pods', {
    metadata: { name: 'a' },
    spec,
  });
  expect(body.message).toMatch(/denied the request: .*privileged/);
});

onLinux("a user's module shares the bundle's classes, and its stray error is contained", async () => {
  const { body } = await plane.request('POST', '/api/v1/namespaces/shop/configmaps', {
    metadata: { name: 'a' },
  });
  expect(body.message).toContain('the same class: true, licensed: true');
  await eventually(() => replica.process.output().includes("uncaught error in users' code"));
  expect(await replica.isReady()).toBe(true);
});

onLinux('the bundle has every command, and reads a kubeconfig', async () => {
  expect(await bundled('--help')).toEqual(await scopegate(['--help'], { cli: PACKAGE_CLI }));
  expect((await bundled('explain', '--config', config, 'shop')).stdout).toMatch(/Managed: +yes/);
});
