import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { meetsAll, requirementsOf, selectorText } from '../../src/kube/selector.js';
import { parseManifests } from '../../src/manifests/files.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import { Replica, scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

let plane, replica, config;
const manifest = (name) => join(ROOT, `examples/manifests/${name}.yaml`);
const apply = (namespace, name, ...flags) =>
  plane.kubectl(['apply', '-n', namespace, '-f', manifest(name), ...flags]);
const DRY = '--dry-run=server';

beforeAll(async () => {
  plane = await ControlPlane.start();
  plane.startControllerManager();
  await Promise.all([
    plane.createNamespace('scopegate-system'),
    plane.createNamespace('shop', MANAGED),
    plane.createNamespace('other'),
  ]);
  const port = await freePort();
  const dir = writeFiles({
    'scopegate.yaml': {
      scope: { namespaceSelector: { matchLabels: MANAGED } },
      policies: [join(ROOT, 'examples/policies'), 'more.yaml'],
      registration: { url: `https://127.0.0.1:${port}` },
    },
    'more.yaml': [
      ...boundPolicy(
        'keep',
        { expression: "oldObject.metadata.name != 'keep'" },
        { rule: { operations: ['DELETE'] } },
      ),
      ...boundPolicy('no-proto', { expression: "!('__proto__' in object.?data.orValue({}))" }),
      ...boundPolicy(
        'no-shell',
        { expression: "object.command[0] != 'sh'" },
        { rule: { operations: ['CONNECT'], resources: ['pods/exec'] } },
      ),
      ...boundPolicy(
        'owner',
        { expression: "!('legacy' in object.metadata.?labels.orValue({}))" },
        {
          rule: {
            apiGroups: ['', 'rbac.authorization.k8s.io'],
            operations: ['CREATE', 'UPDATE'],
            resources: ['namespaces', 'clusterroles'],
          },
        },
      ),
    ],
  });
  config = join(dir, 'scopegate.yaml');
  replica = await Replica.start({ config, kubeconfig: plane.kubeconfigFor(plane.tokens.scopegate), port });
  await eventually(async () => (await apply('shop', 'bad-pod', DRY)).stderr.includes('4 violations'));
});
afterAll(() => Promise.all([replica?.stop(), plane?.stop()]));

describe('through kubectl', () => {
  test('a bad Pod is refused in a labelled namespace, with every violation listed', async () => {
    const { code, stderr } = await apply('shop', 'bad-pod');
    expect(code).toBe(1);
    expect(stderr).toContain('Error from server (Forbidden)');
    expect(stderr.match(/^\[[\w-]+\]/gm)).toEqual([
      '[allowed-registries]',
      '[no-host-access]',
      '[no-privileged]',
      '[required-label]',
    ]);
    expect((await apply('shop', 'bad-deployment')).stderr).toContain(
      'privileged containers are not allowed: tune-kernel',
    );
  });

  test('the same Pod is admitted in an unlabelled one', async () => {
    expect(await apply('other', 'bad-pod')).toEqual({ code: 0, stdout: 'pod/debug created\n', stderr: '' });
  });

  test('a warning is printed', async () => {
    expect(await apply('shop', 'warned-pod')).toMatchObject({
      code: 0,
      stderr:
        'Warning: [pinned-images] pin images to a version: registry.example.com/web:latest [at spec.containers[0].image]\n',
    });
  });

  test('labelling and unlabelling take effect with no restart', async () => {
    await plane.createNamespace('late');
    expect((await apply('late', 'bad-pod', DRY)).code).toBe(0);
    await plane.kubectl(['label', 'namespace', 'late', 'scopegate.dev/managed=true']);
    expect((await apply('late', 'bad-pod', DRY)).stderr).toContain('[no-privileged]');
    await plane.kubectl(['label', 'namespace', 'late', 'scopegate.dev/managed-']);
    await eventually(async () => (await apply('late', 'bad-pod', DRY)).code === 0);
  });

  test('DELETE, deletecollection and CONNECT are judged', async () => {
    await plane.must('POST', '/api/v1/namespaces/shop/configmaps', { metadata: { name: 'keep' } });
    expect((await plane.kubectl(['delete', '-n', 'shop', 'configmap', 'keep'])).stderr).toContain('[keep]');
    expect((await plane.request('DELETE', '/api/v1/namespaces/shop/configmaps')).body.message).toContain(
      '[keep]',
    );
    await apply('shop', 'good-pod');
    expect((await plane.kubectl(['exec', '-n', 'shop', 'web', '--', 'sh'])).stderr).toContain('[no-shell]');
    expect((await plane.kubectl(['exec', '-n', 'shop', 'web', '--', 'ls'])).stderr).toContain(
      'does not have a host assigned',
    );
  });
});

test('cluster-scoped objects are always judged, and a Namespace when its old or new labels match', async () => {
  const legacy = { legacy: 'yes' };
  await expect(
    plane.must('POST', '/apis/rbac.authorization.k8s.io/v1/clusterroles', {
      metadata: { name: 'a', labels: legacy },
    }),
  ).rejects.toThrow('[owner]');
  await plane.createNamespace('old', legacy);
  await expect(plane.label('old', MANAGED)).rejects.toThrow('[owner]');
  await expect(plane.label('shop', { ...legacy, 'scopegate.dev/managed': null })).rejects.toThrow('[owner]');
  await plane.label('kube-system', { ...legacy, ...MANAGED });
});

test("Scopegate's own namespace is judged, except for what it needs in order to run", async () => {
  const create = (namespace, labels, headers) =>
    plane.request(
      'POST',
      `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`,
      { metadata: { name: 'a', labels }, data: { ['__proto__']: 'x' } },
      headers,
    );
  const ours = { 'scopegate.dev/instance': 'scopegate' };
  const self = {
    'impersonate-user': 'system:serviceaccount:scopegate-system:scopegate',
    'impersonate-group': 'system:masters',
  };
  const answers = await Promise.all([
    create('scopegate-system', {}),
    create('scopegate-system', ours),
    create('scopegate-system', {}, self),
    create('shop', ours),
    create('shop', {}, self),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([403, 201, 201, 403, 403]);
});

test("the selector agrees with the API server's own on generated cases", async () => {
  const key = fc.constantFrom('a', 'constructor', 'example.com/b');
  const value = fc.constantFrom('', 'x', 'Y.1');
  const labelSets = fc.sample(fc.dictionary(key, value), { seed: 1, numRuns: 30 });
  for (const [index, labels] of labelSets.entries()) {
    await plane.must('POST', '/api/v1/namespaces/other/secrets', { metadata: { name: `s${index}`, labels } });
  }
  const requirement = fc.oneof(
    fc.record({
      key,
      operator: fc.constantFrom('In', 'NotIn'),
      values: fc.uniqueArray(value, { minLength: 1 }),
    }),
    fc.record({ key, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
  );
  const selector = fc.record({
    matchLabels: fc.dictionary(key, value, { maxKeys: 1 }),
    matchExpressions: fc.array(requirement, { maxLength: 2 }),
  });
  const property = fc.asyncProperty(selector, async (generated) => {
    const requirements = requirementsOf(generated);
    const { items } = await plane.get(
      `/api/v1/namespaces/other/secrets?labelSelector=${encodeURIComponent(selectorText(requirements))}`,
    );
    const ours = labelSets.flatMap((labels, index) => (meetsAll(requirements, labels) ? [`s${index}`] : []));
    expect(ours.sort()).toEqual(items.map(({ metadata }) => metadata.name).sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('YAML means what it means to kubectl', async () => {
  const scalars =
    'y N yes No on OFF true oN ~ null Null 0644 0o644 08 0x1F 0b11 -012 1_000 1e3 1.5 .5 +1 1. 1:30 2024-01-02 1.2.3 "yes" !!str|1 - _1 0x';
  const list = scalars
    .split(' ')
    .filter((it) => it !== '-')
    .map((it) => `  - ${it.replace('|', ' ')}`);
  const text = `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nlist:\n${list.join('\n')}\nkeys: {on: 1, 010: 2}\nbase: &b {p: 1, q: 1}\nmerged: {p: 2, <<: [*b, {q: 3, r: 3}], r: 4}\n`;
  const { stdout } = await plane.kubectl(
    ['create', '--dry-run=client', '--validate=false', '-o', 'json', '-f', '-'],
    text,
  );
  expect({ ...parseManifests(text, 'f')[0].object, metadata: {} }).toEqual({
    ...JSON.parse(stdout),
    metadata: {},
  });
});

describe('the CLI', () => {
  const cli = (...args) => scopegate(args, { env: { KUBECONFIG: plane.kubeconfig } });

  test('status needs only a kubeconfig, and compares the replicas it is given', async () => {
    await plane.kubectl(['wait', 'namespace/shop', '--for=condition=scopegate.dev/Ready']);
    const { code, stdout } = await cli('status', '-o', 'json', replica.opsUrl);
    expect(JSON.parse(stdout)).toMatchObject({
      leader: { identity: (await replica.report()).replica },
      registration: [
        { entries: ['outside', 'own', 'managed', 'cluster'] },
        { kind: 'MutatingWebhookConfiguration' },
      ],
      namespaces: { managed: 2, phases: { Active: 1 } },
      certificateExpires: expect.stringMatching(/^\d{4}-/),
      digestsAgree: true,
      problems: [],
    });
    expect(code).toBe(0);

    const odd = await Replica.start({
      config: join(writeFiles({ 'c.yaml': '' }), 'c.yaml'),
      clusterDir: join(ROOT, 'examples/cluster'),
    });
    const differing = await cli('status', '--config', config, replica.opsUrl, odd.opsUrl).finally(() =>
      odd.stop(),
    );
    expect(differing).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Digests: +differ on 2 replicas/),
    });
  });

  test('status does not guess the scope when nothing is registered', async () => {
    const { code, stdout } = await cli('status', '--instance', 'absent');
    expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining('scope unknown') });
  });

  test("explain shows the tenant's phase", async () => {
    expect((await cli('explain', 'shop', '--config', config)).stdout).toMatch(/Tenant: +Active/);
  });

  test('check reads what kubectl exports, and the API server takes what registration prints', async () => {
    const exported = await plane.kubectl([
      'get',
      'namespace/other',
      'pod/debug',
      '-n',
      'other',
      '-o',
      'yaml',
      '--show-managed-fields',
    ]);
    expect(await scopegate(['check', '--config', config, '-'], { input: exported.stdout })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Pod other/debug: skipped'),
    });
    const printed = await cli('registration', '--config', config);
    expect(
      (await plane.kubectl(['apply', '--server-side', '--force-conflicts', DRY, '-f', '-'], printed.stdout))
        .code,
    ).toBe(0);
  });
});
