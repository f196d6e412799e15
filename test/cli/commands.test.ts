import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { byLabels } from '../../src/cli/explain.js';
import { meetsAll } from '../../src/kube/selector.js';
import { on, own } from '../rules/documents.js';
import { scopegate, writeFiles } from '../support/replica.js';
import { MANAGED, namespace } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const cli = (line, options) => scopegate(line.split(' '), { cwd: join(ROOT, 'examples'), ...options });
const EXAMPLE = '--config scopegate.yaml --cluster-dir cluster';
const BAD = readFileSync(join(ROOT, 'examples/manifests/bad-pod.yaml'), 'utf8');

describe('check', () => {
  test('reports file, line, rule, message and mutations, with no colour off a terminal', async () => {
    const { code, stdout, stderr } = await cli(`check ${EXAMPLE} -n shop manifests`);
    expect(code).toBe(1);
    expect(stdout).toContain(
      'manifests/bad-deployment.yaml:1: Deployment shop/cache: denied [no-privileged] privileged containers are not allowed: tune-kernel\n',
    );
    expect(stdout).toContain(
      'manifests/good-pod.yaml:1: Pod shop/web: mutated add /metadata/labels/team = "retail"\n',
    );
    expect(stdout).toContain('Pod shop/nightly: warning [pinned-images]');
    expect(stdout).toContain('4 objects: 2 admitted, 2 denied');
    expect(stderr).toContain("the API server's defaults are not applied");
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

  test('an unknown namespace is judged as if managed', async () => {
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

  test('does not load the Kubernetes client', async () => {
    const hook = `export const resolve = (name, context, next) => { if (name.startsWith('@kubernetes')) throw new Error('client loaded'); return next(name, context); };`;
    const dir = writeFiles({
      'hook.mjs': hook,
      'on.mjs': "(await import('node:module')).register('./hook.mjs', import.meta.url);",
    });
    const env = { NODE_OPTIONS: `--import ${join(dir, 'on.mjs')}` };
    expect((await cli(`check ${EXAMPLE} -n shop manifests/good-pod.yaml`, { env })).code).toBe(0);
    expect((await cli('status --kubeconfig scopegate.yaml', { env })).stderr).toContain('client loaded');
  });
});

test.each([
  [`check ${EXAMPLE} missing.yaml`, 'error: missing.yaml: no such file or folder'],
  [`check ${EXAMPLE} -`, 'found no objects to check'],
  ['check manifests', "required option '-c, --config <file>'"],
  ['serve --config scopegate.yaml', 'pass --kubeconfig or --cluster-dir'],
  [`explain nowhere ${EXAMPLE}`, 'namespace "nowhere" does not exist'],
])('a mistake exits 2 with no stack trace: %s', async (line, message) => {
  const { code, stderr } = await cli(line, { env: { KUBERNETES_SERVICE_HOST: '' } });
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
    ['ValidatingWebhookConfiguration', ['outside', 'own', 'managed', 'cluster']],
    ['MutatingWebhookConfiguration', ['outside', 'own', 'managed', 'cluster']],
  ]);
});
