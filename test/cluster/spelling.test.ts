import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { binding, crd, on, policy } from '../rules/documents.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate, writeFiles } from '../support/replica.js';
import { ROOT } from '../support/tools.js';

/** The first YAML block of a page that holds `text`. */
const example = (page: string, text: string) =>
  [...readFileSync(join(ROOT, 'docs', page), 'utf8').matchAll(/```yaml\n(.*?)```/gs)].find((it) =>
    it[1]!.includes(text),
  )![1];

const REPLICAS = example('policies.md', 'name: max-replicas');
const WARNING = /widgets\.yaml:\d+:\d+: \[small\] unknown field \\?"sise\\?"; did you mean \\?"size/;
let plane: ControlPlane;
let replica: Replica;
let cwd: string;

beforeAll(async () => {
  plane = await ControlPlane.start();
  for (const name of ['scopegate-system', 'shop']) await plane.createNamespace(name);
  const spec = { type: 'object', properties: { size: { type: 'integer' } } };
  await plane.must(
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    crd('Widget', 'Namespaced', ['v1'], { spec }),
  );
  await eventually(() => plane.get('/openapi/v3/apis/lab.test/v1'));
  const port = await freePort();
  const matchConstraints = { resourceRules: [on('lab.test/v1', 'widgets')] };
  const files = {
    'scopegate.yaml': {
      scope: { namespaces: ['shop'] },
      policies: ['policies'],
      registration: { url: `https://127.0.0.1:${port}` },
    },
    'policies/replicas.yaml': REPLICAS,
    'policies/replicas.test.yaml': example('policies.md', 'cases:'),
    'policies/widgets.yaml': [
      policy('small', { matchConstraints, validations: [{ expression: '!has(object.spec.sise)' }] }),
      binding('small'),
    ],
    'map.yaml': { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } },
  };
  cwd = writeFiles(files, plane.dir);
  replica = await Replica.start({ config: join(cwd, 'scopegate.yaml'), kubeconfig: plane.kubeconfig, port });
});

afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

test("serve, status and check find a slip by the cluster's schema, which no file holds", async () => {
  const cluster = ['--kubeconfig', plane.kubeconfig];
  await eventually(() => WARNING.test(replica.process.output()));
  await eventually(async () => WARNING.test((await scopegate(['status', ...cluster])).stdout), 60_000);
  const check = (...flags: string[]) =>
    scopegate(['check', '-c', 'scopegate.yaml', 'map.yaml', ...flags], { cwd });
  expect(await check(...cluster)).toMatchObject({ code: 0, stderr: expect.stringMatching(WARNING) });
  expect((await check()).stderr).not.toMatch(WARNING);
});

test("the manual's max-replicas passes the manual's cases, and kubectl scale does not beat it", async () => {
  const tested = await scopegate(['test', '-c', 'scopegate.yaml'], { cwd });
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringContaining('2 passed') });

  const kubectl = (line: string) => plane.kubectl(['-n', 'shop', ...line.split(' ')]);
  await eventually(
    async () => (await kubectl('create deployment big --image=a --replicas=6 --dry-run=server')).code === 1,
  );
  expect((await kubectl('create deployment web --image=a')).code).toBe(0);
  expect((await kubectl('scale deployment web --replicas=6')).stderr).toContain('at most 5 replicas');
  for (const replicas of [5, 0])
    expect((await kubectl(`scale deployment web --replicas=${replicas}`)).code).toBe(0);
});
