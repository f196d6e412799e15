import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { differingKeys } from '../../src/cli/configuration/differences.js';
import { withLocal } from '../../src/cli/configuration/local.js';
import { loadConfig } from '../../src/config/load.js';
import { messageOf } from '../../src/runtime/errors.js';
import { CHART, helm, mount, objectsIn } from '../support/chart.js';
import { newVendor } from '../support/licenses.js';
import { scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const FILE = join(ROOT, 'examples/policies/no-privileged.yaml');
const POD = join(ROOT, 'examples/manifests/bad-pod.yaml');
const textOf = (name: string, expression = 'true') =>
  boundPolicy(name, { expression })
    .map((it) => stringify(it))
    .join('---\n');
const MODULE = "export default { name: 'listens', enter() {} };";
const TEMPLATE = 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: a }\n';

/** The chart without its schema and checks, which shows what `serve` would have been given. */
const UNGUARDED = join(writeFiles({}), 'scopegate');
cpSync(CHART, UNGUARDED, { recursive: true, filter: (file) => !/(schema.json|checks.yaml)$/.test(file) });

const render = (cwd: string, release: string, files: string[], flags: string[] = []) => {
  const [name, namespace = 'scopegate-system'] = release.split('/').reverse();
  return helm(cwd, [
    'template',
    name!,
    CHART,
    '-n',
    namespace,
    ...files.flatMap((it) => ['-f', it]),
    ...flags,
  ]);
};
const written = (layers: object[]) => {
  const cwd = writeFiles(Object.fromEntries(layers.map((it, at) => [`${at}.yaml`, it])));
  return { cwd, values: layers.map((_, at) => join(cwd, `${at}.yaml`)) };
};

describe.concurrent("the chart's values as a configuration", () => {
  test.each([
    ['none', 'scopegate', [{}]],
    ['an unquoted version', 'scopegate', ['podSecurityVersion: 1.35\n']],
    ["the chart's own", 'gates/prod', [readFileSync(join(CHART, 'values.yaml'), 'utf8')]],
    ['every namespace', 'scopegate', [{ scope: { allNamespaces: true, exclude: [] }, instance: 7 }]],
    [
      'a list',
      'scopegate',
      [{ scope: { namespaces: ['shop', 1234567], alwaysManaged: [true], consistency: 'exact' } }],
    ],
    [
      'layers',
      'scopegate',
      [
        {
          scope: { namespaceSelector: { matchLabels: { a: 'b', c: 'd' } } },
          policies: { z: textOf('z'), gone: textOf('gone') },
        },
        {
          scope: {
            namespaceSelector: {
              matchLabels: { a: null, e: true },
              matchExpressions: [{ key: 'k', operator: 'In', values: [1] }],
            },
          },
          policies: { gone: null, empty: '', B: textOf('b'), 'a.yaml': textOf('a') },
        },
      ],
    ],
    [
      'every section',
      'scopegate',
      [
        {
          presets: { 'pod-security-baseline': 'Warn' },
          enforcement: { existing: 'tolerate' },
          live: { params: true },
          modules: { listens: MODULE },
          license: { product: 'acme', graceDays: 3, publicKeys: { vendor: newVendor().publicKey } },
          tenants: { onRemoval: 'delete', templates: { a: TEMPLATE } },
          replicas: 2,
        },
      ],
    ],
  ])('mean what they mean to Helm: %s', async (_, release, layers) => {
    const { cwd, values } = written(layers);
    const objects = objectsIn(await render(cwd, release, values, ['--set-file', `policies.pods=${FILE}`]));
    const config = loadConfig(
      mount(
        objects.find(({ data }) => data?.['scopegate.yaml']),
        cwd,
      ),
    );
    const setFile = [{ section: 'policies' as const, name: 'pods', path: FILE }];
    await withLocal({ values, setFile, release }, ({ installation: { config: ours } }) => {
      expect(differingKeys(ours, { config, imageModules: [], relabel: String })).toEqual([]);
      const order = ({ policies }) => policies.map((file) => readFileSync(file, 'utf8'));
      expect(order(ours)).toEqual(order(config));
    });
  });

  /** Whether Helm renders them, why `check` refuses them, and why `serve` refuses what an unguarded chart renders. */
  const answers = async (layer: object) => {
    const { cwd, values } = written([layer]);
    const guarded = await render(cwd, 'scopegate', values);
    const rendered =
      guarded.code === 0 ? guarded : await helm(cwd, ['template', 'scopegate', UNGUARDED], layer);
    const load = async () =>
      loadConfig(
        mount(
          objectsIn(rendered).find(({ data }) => data?.['scopegate.yaml']),
          cwd,
        ),
      );
    const outcome = (work: Promise<unknown>) => work.then(() => 'accepted', messageOf);
    return {
      helm: guarded.code === 0 ? 'accepted' : 'refused',
      check: await outcome(withLocal({ values }, () => {})),
      serve: rendered.code === 0 ? await outcome(load()) : undefined,
    };
  };
  const selecting = (matchLabels: object) => ({ scope: { namespaceSelector: { matchLabels } } });

  test.each([
    { tenants: { reports: true } },
    { tenants: { reports: true, audit: null } },
    { tenants: { enabled: false, audit: false } },
    selecting({ [`${'a'.repeat(253)}/b`]: 0, 'a.b/c': true }),
    { registration: { url: 'https://[::1]:65535/hooks' } },
    { registration: { url: 'https://gate.example.com' }, tls: { mode: 'cert-manager' } },
  ])('are accepted by Helm, check and serve alike: %j', async (layer) => {
    expect(await answers(layer)).toEqual({ helm: 'accepted', check: 'accepted', serve: 'accepted' });
  });

  test.each([
    [{ tenants: { reports: true, audit: false } }, /0.yaml:2:3: tenants.reports: would never be written/],
    [{ tenants: { reports: true, enabled: false } }, /tenants.reports: would never be written/],
    [{ tenants: { enabled: false, templates: { a: TEMPLATE } } }, /would never be applied/],
    [{ scope: { namespaceSelector: {} } }, /0.yaml:2:3: .*must not be empty/],
    [{ scope: { alwaysManaged: ['kube-system'] } }, /also in scope.exclude/],
    [{ scope: { namespaces: [-1] } }, /scope.namespaces\[0\]: must be at most 63/],
    [selecting({ 'a..b/c': 'd' }), /not a valid label key/],
    [selecting({ [`${'a'.repeat(254)}/b`]: 'c' }), /not a valid label key/],
    [{ presets: { 'pod-security-baseline': 'deny' } }, /0.yaml:2:3: .*must be one of Deny/],
    [{ license: { product: 'acme' } }, /license.publicKeys: must not be empty/],
    [{ tls: { caDays: 0 } }, /0.yaml:2:3: tls.caDays: /],
    [{ server: { leaseSeconds: 1 } }, /0.yaml:2:3: server.leaseSeconds: /],
    [{ registration: { timeoutSeconds: 31 } }, /0.yaml:2:3: registration.timeoutSeconds: /],
    [{ registration: { sceen: true } }, /0.yaml:2:3: .*did you mean "screen"/],
    [{ registration: { url: 'http://a' } }, /registration.url: must be an https/],
    [{ registration: { url: 'https://a b' } }, /registration.url: .* valid host and port/],
    [{ registration: { url: 'https://a:65536' } }, /registration.url: .* valid host and port/],
  ])('are refused by Helm, check and serve alike: %j', async (layer, message) => {
    expect(await answers(layer)).toEqual({
      helm: 'refused',
      check: expect.stringMatching(message),
      serve: expect.stringContaining('scopegate.yaml:'),
    });
  });

  test.each([
    [{ polices: {} }, /0.yaml:1:1: .*did you mean "policies"/],
    [{ policies: { a: 'a.yaml' } }, /0.yaml:2:3: policies.a: must be a file's text/],
    [{ policies: { a: { yaml: 'b' } } }, /0.yaml:2:3: policies.a: must be a file's text/],
    [{ policies: { '../a': 'b' } }, /0.yaml:2:3: policies\["..\/a"\]: /],
    [{ policies: ['./policies'] }, /0.yaml:1:1: policies: must be a mapping/],
    [{ scope: { allNamespaces: true, namespaces: ['a'] } }, /0.yaml:2:3: scope.allNamespaces: excludes/],
    [{ scope: { exclude: null } }, /0.yaml:2:3: scope.exclude: /],
    [selecting({ a: 1.5 }), /0.yaml:4:7: .*put quotes around it/],
    [{ replicas: 'three' }, /0.yaml:1:1: replicas: must be a/],
  ])('are refused by Helm and check, where only values can be wrong: %j', async (layer, message) => {
    expect(await answers(layer)).toMatchObject({ helm: 'refused', check: expect.stringMatching(message) });
  });

  test("may not exclude Scopegate's own namespace, though a scopegate.yaml that does so still loads", async () => {
    expect(await answers({ scope: { exclude: ['scopegate-system'] } })).toEqual({
      helm: 'refused',
      check: expect.stringMatching(/0.yaml:2:3: scope.exclude: .*own namespace is always managed/),
      serve: 'accepted',
    });
  });

  test('check warns of an empty file', async () => {
    const cwd = writeFiles({ 'pods.yaml': '\n' });
    const { stderr } = await scopegate(['check', '--set-file', 'policies.pods=pods.yaml', POD], { cwd });
    expect(stderr).toContain('warning: pods.yaml is empty');
  });

  test('check recognises them in --config, and places a warning in the values file', async () => {
    const text = stringify({ replicas: 2, policies: { typo: textOf('typo', '!has(object.imutable)') } });
    const cwd = writeFiles({ 'values.yaml': text });
    const lines = text.split('\n');
    const line = lines.findIndex((it) => it.includes('imutable'));
    const args = ['check', '-c', 'values.yaml', '--set-file', `policies.pods=${FILE}`, POD];
    const { code, stdout, stderr } = await scopegate(args, { cwd });
    expect(stderr).toContain(
      `warning: values.yaml:${line + 1}:${lines[line]!.indexOf('imutable') + 1}: [typo] unknown field`,
    );
    expect(stdout).toContain('denied [no-privileged]');
    expect(code).toBe(1);
    expect((await scopegate(['check', '-c', 'values.yaml', POD], { cwd })).code).toBe(0);
  });
});
