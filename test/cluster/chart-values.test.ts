import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { differingKeys } from '../../src/cli/configuration/differences.js';
import { withLocal } from '../../src/cli/configuration/local.js';
import { DEPLOYMENT_KEYS } from '../../src/cli/configuration/values.js';
import { loadConfig } from '../../src/config/load.js';
import { configSchema } from '../../src/config/schema.js';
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

  test.each([
    [{ polices: {} }, /0.yaml:1:1: .*did you mean "policies"/],
    [{ policies: { a: 'a.yaml' } }, /0.yaml:2:3: policies.a: must be a file's text/],
    [{ scope: { allNamespaces: true, namespaces: ['a'] } }, /0.yaml:2:3: scope.allNamespaces: excludes/],
    [{ scope: { namespaceSelector: {} } }, /0.yaml:2:3: .*must not be empty/],
    [{ presets: { 'pod-security-baseline': 'deny' } }, /0.yaml:2:3: .*must be one of Deny/],
    [{ license: { product: 'acme' } }, /license.publicKeys: must not be empty/],
  ])('are refused where Helm refuses them: %j', async (layer, message) => {
    const { cwd, values } = written([layer]);
    expect((await render(cwd, 'scopegate', values)).code).toBe(1);
    await expect(withLocal({ values }, () => {})).rejects.toThrow(message);
  });

  test('every value of the chart is known', () => {
    const { properties } = JSON.parse(readFileSync(join(CHART, 'values.schema.json'), 'utf8'));
    const known = [...DEPLOYMENT_KEYS, ...Object.keys(configSchema.shape), 'modulePaths'];
    expect(Object.keys(properties).filter((key) => !known.includes(key))).toEqual([]);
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
