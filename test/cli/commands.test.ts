import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { byLabels } from '../../src/cli/explain.js';
import { meetsAll } from '../../src/kube/selector.js';
import { on, own } from '../rules/documents.js';
import { freePort } from '../support/processes.js';
import { PACKAGE_CLI, scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, namespace } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const cli = (line, options) => scopegate(line.split(' '), { cwd: join(ROOT, 'examples'), ...options });
const EXAMPLE = '--config scopegate.yaml --cluster-dir cluster';
const BAD = readFileSync(join(ROOT, 'examples/manifests/bad-pod.yaml'), 'utf8');

describe('check', () => {
  test('reports file, line, rule, message and mutations, with no colour off a terminal', async () => {
    const { code, stdout, stderr } = await cli(`check ${EXAMPLE} -n shop manifests`);
    expect(code).toBe(1);
    expect(stdout).toContain(
      'manifests/bad-deployment.yaml:1: Deployment shop/cache: denied [no-privileged] privileged containers are not allowed: tune-kernel [at spec.template.spec.initContainers[0].securityContext.privileged]\n',
    );
    expect(stdout).toContain(
      'manifests/good-pod.yaml:1: Pod shop/web: mutated add /metadata/labels/team = "retail"\n',
    );
    expect(stdout).toContain('Pod shop/nightly: warning [pinned-images]');
    expect(stdout).toContain('4 objects: 2 admitted, 2 denied');
    expect(stderr).toBe('');
  });

  test('Namespaces on standard input count', async () => {
    const input = (labels) => `${BAD}---\n${stringify(namespace('fresh', labels))}`;
    const check = (labels) =>
      cli('check --config scopegate.yaml -n fresh -o json -', { input: input(labels) });
    const [managed, unmanaged] = await Promise.all([check(MANAGED), check({})]);
    expect([managed.code, unmanaged.code]).toEqual([1, 0]);
    expect(JSON.parse(managed.stdout).results[0]).toMatchObject({
      file: '<stdin>',
      line: 1,
      allowed: false,
      namespace: 'fresh',
    });
    expect(JSON.parse(unmanaged.stdout).results[0]).toMatchObject({ allowed: true, skipped: 'unmanaged' });
  });

  test.each([
    ['a bare Namespace keeps its labels', {}, undefined, 1],
    ['another label joins them', { tier: 'gold' }, undefined, 1],
    ['a new value replaces the old', { 'scopegate.dev/managed': 'false' }, undefined, 0],
    ['null removes a label', { 'scopegate.dev/managed': null }, undefined, 0],
    ['a label that the last apply set goes when it is left out', {}, MANAGED, 0],
    ['a label that the last apply did not set stays', {}, { tier: 'gold' }, 1],
  ])('the input is merged over the cluster: %s', async (_, labels, last, code) => {
    const live = namespace('shop', MANAGED);
    const applied = JSON.stringify(namespace('shop', last));
    if (last) live.metadata.annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied };
    const input = `${BAD}---\n${stringify(namespace('shop', labels))}`;
    const line = `check --config scopegate.yaml --cluster-dir ${writeFiles({ 'shop.yaml': live })} -n shop -`;
    expect((await cli(line, { input })).code).toBe(code);
  });

  const settings = (data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data });

  test.each([
    ['', 'system:scopegate:check system:authenticated'],
    [' --as ann --as-group a --as-group b', 'ann a b system:authenticated'],
    [
      ' --as system:serviceaccount:ci:bot',
      'system:serviceaccount:ci:bot system:serviceaccounts system:serviceaccounts:ci system:authenticated',
    ],
  ])('rules see the user of check%s', async (flags, user) => {
    const messageExpression = "request.userInfo.username + ' ' + request.userInfo.groups.join(' ')";
    const cwd = writeFiles({
      'scopegate.yaml': { policies: ['rule.yaml'] },
      'rule.yaml': boundPolicy('who', { expression: 'false', messageExpression }),
    });
    const { stdout } = await cli(`check -c scopegate.yaml${flags} -`, {
      cwd,
      input: stringify(settings({})),
    });
    expect(stdout).toContain(`denied [who] ${user}\n`);
  });

  test('--old makes an UPDATE of its namesakes', async () => {
    const rule = { operations: ['UPDATE'] };
    const cwd = writeFiles({
      'scopegate.yaml': { policies: ['rule.yaml'] },
      'rule.yaml': boundPolicy('frozen', { expression: 'object.data == oldObject.data' }, { rule }),
      'old.yaml': settings({ a: '1' }),
      'new.yaml': settings({ a: '2' }),
    });
    const lines = ['new.yaml', '--old old.yaml old.yaml', '--old old.yaml new.yaml'];
    const results = await Promise.all(lines.map((line) => cli(`check -c scopegate.yaml ${line}`, { cwd })));
    expect(results.map(({ code }) => code)).toEqual([0, 0, 1]);
  });

  test('an unknown namespace is checked as if managed', async () => {
    expect(await cli(`check ${EXAMPLE} -n shoop manifests/bad-pod.yaml`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('as if managed'),
    });
  });

  test.each([
    ['v1', 'pod'],
    ['apps/v1', 'pods'],
  ])('notes a rule for %s %s, which misses a Pod narrowly', async (apiVersion, resource) => {
    const cwd = writeFiles({
      'scopegate.yaml': { policies: ['rule.yaml'] },
      'rule.yaml': own('ReferenceRule', 'typo', on(apiVersion, resource, 'CREATE'), { namespaces: "['a']" }),
    });
    const { stderr } = await cli('check --config scopegate.yaml -', { cwd, input: BAD });
    expect(stderr).toContain(
      'rule "typo" was not applied to Pod, whose resource is "pods" in the API group ""',
    );
  });

  test('notes that a licence in an unknown namespace does not count', async () => {
    const metadata = { name: 'a', labels: { 'scopegate.dev/license': 'acme' } };
    const input = stringify({ apiVersion: 'v1', kind: 'Secret', metadata });
    const { stderr } = await cli(`check ${EXAMPLE} -`, { input });
    expect(stderr).toContain('the licence in "default" does not count');
  });

  test('loads the Kubernetes client only for a kubeconfig that needs it', async () => {
    const hook = `export const resolve = (name, context, next) => { if (name.startsWith('@kubernetes')) throw new Error('client loaded'); return next(name, context); };`;
    const server = `https://127.0.0.1:${await freePort()}`;
    const kubeconfig = (cluster) => ({
      'current-context': 'local',
      contexts: [{ name: 'local', context: { cluster: 'local' } }],
      clusters: [{ name: 'local', cluster: { server, ...cluster } }],
    });
    const dir = writeFiles({
      'hook.mjs': hook,
      'on.mjs': "(await import('node:module')).register('./hook.mjs', import.meta.url);",
      plain: kubeconfig({}),
      proxied: kubeconfig({ 'proxy-url': server }),
    });
    const options = { cli: PACKAGE_CLI, env: { NODE_OPTIONS: `--import ${join(dir, 'on.mjs')}` } };
    expect((await cli(`check ${EXAMPLE} -n shop manifests/good-pod.yaml`, options)).code).toBe(0);
    const status = async (file) =>
      (await cli(`status --kubeconfig ${file}`, { ...options, cwd: dir })).stderr;
    expect(await status('plain')).toContain('ECONNREFUSED');
    expect(await status('proxied')).toContain('client loaded');
  });
});

test.each([
  [`check ${EXAMPLE} missing.yaml`, 'error: missing.yaml: no such file or folder'],
  [`check ${EXAMPLE} -`, 'found no objects to check'],
  ['check manifests', 'to use a local configuration instead, pass --config'],
  ['check --cluster-dir cluster manifests', '--cluster-dir holds no configuration'],
  ['explain shop --instance a/b/c', 'must look like scopegate or'],
  [
    `check ${EXAMPLE} --old manifests/good-pod.yaml manifests/bad-pod.yaml`,
    'no object has the apiVersion, kind',
  ],
  [`check ${EXAMPLE} --old - -`, 'standard input cannot hold both'],
  ['serve --config scopegate.yaml', 'pass --kubeconfig or --cluster-dir'],
  [`explain nowhere ${EXAMPLE}`, 'namespace "nowhere" does not exist'],
])('a mistake exits 2 with no stack trace: %s', async (line, message) => {
  const { code, stderr } = await cli(line, { env: { KUBERNETES_SERVICE_HOST: '', KUBECONFIG: 'absent' } });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
});

test('explain names the requirement that decided, and the command that would change it', async () => {
  const [other, shop] = await Promise.all([
    cli(`explain playground ${EXAMPLE}`),
    cli(`explain shop ${EXAMPLE} -o json`),
  ]);
  expect(other.stdout).toMatch(
    /Managed: +no\nBecause: +the selector needs scopegate.dev\/managed=true, and it has no label/,
  );
  expect(other.stdout).toContain('kubectl label namespace playground scopegate.dev/managed=true');
  expect(JSON.parse(shop.stdout)).toMatchObject({
    managed: true,
    rules: expect.arrayContaining([{ name: 'team-label', phase: 'mutate', resources: ['pods'] }]),
  });
});

test("explain's command does change the answer", () => {
  const [key, value] = [fc.constantFrom('a', 'b'), fc.constantFrom('x', 'y', 'true')];
  const requirement = fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist'),
    values: fc.array(value, { minLength: 1, maxLength: 2 }),
  });
  const property = fc.property(
    fc.array(requirement, { minLength: 1, maxLength: 3 }),
    fc.dictionary(key, value),
    (requirements, labels) => {
      const [, command] = byLabels('shop', requirements, labels);
      fc.pre(command.startsWith('kubectl'));
      const edited = { ...labels };
      for (const edit of command.split(' ').slice(4, -1)) {
        if (edit.endsWith('-')) delete edited[edit[0]];
        else edited[edit[0]] = edit.slice(2);
      }
      expect(meetsAll(requirements, edited)).toBe(!meetsAll(requirements, labels));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('registration prints both configurations', async () => {
  const { stdout } = await cli('registration --config scopegate.yaml');
  const documents = parseAllDocuments(stdout).map((document) => document.toJS());
  expect(
    documents.map(({ kind, webhooks }) => [kind, webhooks.map(({ name }) => name.split('.')[0])]),
  ).toEqual([
    ['ValidatingWebhookConfiguration', ['outside', 'own', 'managed', 'cluster', 'probe']],
    ['MutatingWebhookConfiguration', ['outside', 'own', 'managed', 'cluster', 'probe']],
  ]);
});
