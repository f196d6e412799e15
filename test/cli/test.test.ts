import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { binding, on, own, policy } from '../rules/documents.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { PACKAGE_CLI, scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, namespace } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const settings = (data = {}, kind = 'ConfigMap') => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'a' },
  data,
});
const rule = (name, resourceRule, expression, validationActions = ['Deny']) => [
  policy(name, {
    matchConstraints: { resourceRules: [resourceRule] },
    validations: [{ expression, message: `${name} says no` }],
  }),
  binding(name, { validationActions }),
];
const WRITES = on('v1', 'configmaps secrets', 'CREATE UPDATE');
const RULES = [
  ...rule('no-bad', WRITES, '!has(object.data.bad)'),
  ...rule('odd', WRITES, '!has(object.data.odd)', ['Warn']),
  ...rule('number', WRITES, "int(object.data.?n.orValue('1')) > 0"),
  ...rule('fixed', on('v1', 'configmaps', 'UPDATE'), 'object.data == oldObject.data'),
  ...rule('keep', on('v1', 'configmaps', 'DELETE'), "object == null && 'admins' in request.userInfo.groups"),
  ...rule('asks', on('v1', 'services'), "authorizer.group('').resource('nodes').check('get').allowed()"),
  ...rule('small', on('apps/v1', 'deployments/scale', 'UPDATE'), 'object.spec.replicas < 5'),
  ...rule('no-shell', on('v1', 'pods/exec', 'CONNECT'), "request.name != 'web' || !object.stdin"),
  own('MutationRule', 'fill', on('v1', 'configmaps secrets'), {
    mutations: [{ path: '/data/size', value: "'aGlkZGVu'" }],
  }),
];

async function run(cases, { policies = RULES, config = {}, files = {}, flags = [] } = {}) {
  const cwd = writeFiles({
    'scopegate.yaml': {
      scope: { namespaceSelector: { matchLabels: MANAGED } },
      policies: ['policies'],
      ...config,
    },
    'policies/rules.yaml': policies,
    'policies/rules.test.yaml': { cases: cases.map((it, index) => ({ name: `case ${index}`, ...it })) },
    ...files,
  });
  return { cwd, ...(await scopegate(['test', '-c', 'scopegate.yaml', ...flags], { cwd })) };
}

const denied = (...deniedBy) => ({ verdict: 'denied', deniedBy });
const admitted = { verdict: 'admitted' };
const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'a' } };
const scale = (replicas) => ({
  apiVersion: 'autoscaling/v1',
  kind: 'Scale',
  metadata: { name: 'a' },
  spec: { replicas },
});

describe.concurrent('scopegate test', () => {
  test('the examples pass their tests, and every rule of theirs fires', async () => {
    const { code, stdout } = await scopegate(['test', '-c', 'examples/scopegate.yaml'], { cwd: ROOT });
    expect({ code, stdout }).toEqual({ code: 0, stdout: '6 cases: 6 passed, 0 failed\n' });
  });

  test("so do the vendor's", async () => {
    const at = (path) => join(ROOT, 'examples/vendor', path);
    const config = parse(readFileSync(at('scopegate.yaml'), 'utf8'));
    const cwd = writeFiles({
      'scopegate.yaml': { ...config, policies: config.policies.map(at), modules: config.modules.map(at) },
      'vendor.pem': newVendor().publicKey,
    });
    const result = await scopegate(['test', '-c', 'scopegate.yaml', at('tests')], { cwd, cli: PACKAGE_CLI });
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('3 passed') });
  });

  test('a RuleException holds until its date', async () => {
    const spec = {
      rules: ['no-bad'],
      namespace: 'default',
      expires: '2090-01-10T00:00:00Z',
      reason: 'moving',
    };
    const policies = [
      ...RULES,
      { apiVersion: 'scopegate.dev/v1', kind: 'RuleException', metadata: { name: 'e' }, spec },
    ];
    const object = settings({ bad: '' });
    const cases = [
      { object, date: '2090-01-09', expect: admitted },
      { object, date: '2090-01-10', expect: denied('no-bad') },
    ];
    expect((await run(cases, { policies })).stdout).toContain('2 passed');
  });

  test('each part of a case reaches the rules', async () => {
    const exec = { apiVersion: 'v1', kind: 'PodExecOptions', metadata: { name: 'web' }, stdin: true };
    const { code, stdout } = await run([
      {
        object: settings({ odd: '' }),
        expect: { ...admitted, warnings: ['odd says'], object: settings({ odd: '', size: 'aGlkZGVu' }) },
      },
      { object: settings({ bad: '' }), expect: { ...denied('no-bad'), message: 'says no' } },
      { object: settings({ n: 'x' }), expect: { ...denied('number'), errors: ['number'] } },
      { object: settings({ a: 'b' }), oldObject: settings(), expect: denied('fixed') },
      { object: settings(), operation: 'DELETE', expect: denied('keep') },
      { object: settings(), operation: 'DELETE', user: 'ops', groups: ['admins'], expect: admitted },
      { object: settings({ bad: '' }), namespaceLabels: {}, expect: { verdict: 'unmanaged' } },
      { object: settings({ bad: '' }), namespaceLabels: MANAGED, expect: denied('no-bad') },
      {
        object: service,
        access: [
          { verb: 'list', allowed: false },
          { resource: 'nodes', allowed: true },
        ],
        expect: admitted,
      },
      {
        object: service,
        user: 'ops',
        access: [{ user: 'dev', allowed: true }, { allowed: false }],
        expect: denied('asks'),
      },
      {
        object: scale(9),
        oldObject: scale(1),
        subresource: 'apps/v1/deployments/scale',
        expect: denied('small'),
      },
      { object: exec, operation: 'CONNECT', subresource: 'v1/pods/exec', expect: denied('no-shell') },
    ]);
    expect(stdout).toBe('No case made these rules fire: number\n12 cases: 12 passed, 0 failed\n');
    expect(code).toBe(0);
  });

  test('a rule that the screen cannot express is named, and fails nothing', async () => {
    const policies = RULES.filter(({ metadata }) => /^(?:asks|no-bad)$/.test(metadata.name));
    const cases = [{ object: settings(), expect: admitted }];
    const { code, stdout, stderr } = await run(cases, { policies, flags: ['-o', 'json'] });
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({
      code: 0,
      passed: true,
      unscreened: [{ rule: 'asks', why: 'asks the authorizer', resources: ['services'] }],
    });
    expect(stderr).toContain('every compliant write of services: "asks" asks the authorizer');
  });

  test('each expectation can fail, with a diff and the trace, in the JUnit report too', async () => {
    const { code, stdout, cwd } = await run(
      [
        { name: '<a & "b">\x01', object: settings({ bad: '' }), expect: admitted },
        { object: settings({ bad: '' }), expect: { ...denied('odd'), fields: ['data.odd'] } },
        { object: settings({ bad: '' }), expect: { verdict: 'denied', message: 'other words' } },
        { object: settings({ odd: '' }), expect: { ...admitted, warnings: [] } },
        { object: settings(), expect: { ...admitted, object: settings({ size: 'big' }) } },
        { object: settings({ n: 'x' }), expect: denied('number') },
        { object: service, expect: denied('asks') },
        { object: settings(), namespaceLabels: {}, expect: admitted },
        { object: settings({}, 'Secret'), expect: { ...admitted, object: settings({}, 'Secret') } },
      ],
      { flags: ['--junit', 'out/report.xml'] },
    );
    expect(code).toBe(1);
    for (const part of [
      'policies/rules.test.yaml:2: failed <a & "b">',
      'verdict:\n  - admitted\n  + denied\n  trace:\n',
      'deniedBy:\n  - odd\n  + no-bad\n',
      'fields:\n  - data.odd\n  + data.bad\n',
      'message:\n  - other words\n  + [no-bad] no-bad says no\n',
      'warnings:\n  + [odd] odd says no\n',
      'object.data.size:\n  - "big"\n  + "aGlkZGVu"\n',
      'errors:\n  + [number] ',
      'has no answer for {"user":"system:scopegate:check"',
      '+ unmanaged',
      'object.data.size:\n  + (hidden)\n',
      '9 cases: 0 passed, 9 failed',
    ])
      expect(stdout).toContain(part);
    expect(stdout).toMatch(/failed +no-bad +validations\[0\]: no-bad says no/);
    const xml = readFileSync(join(cwd, 'out/report.xml'), 'utf8');
    expect(xml).toContain('<testsuites name="scopegate" tests="10" failures="9">');
    expect(xml).toContain('<testcase name="&#60;a &#38; &#34;b&#34;&#62;\ufffd"');
  });

  test('the date decides whether a licence counts', async () => {
    const vendor = newVendor();
    const token = await vendor.issue({ exp: Date.parse('2090-01-10') / 1000 });
    const given = {
      object: settings(),
      namespace: 'shop',
      cluster: [namespace('shop', MANAGED), licenseSecret('shop', 'l', token)],
    };
    const { stdout } = await run(
      [
        { ...given, date: '2090-01-09', expect: admitted },
        { ...given, date: '2090-01-11T00:00:00+01:00', expect: denied('paid') },
      ],
      {
        policies: [own('LicenseRule', 'paid', on('v1', 'configmaps'), { feature: 'autoscaling' })],
        config: { license: { product: 'acme-db', publicKeys: ['key.pem'] } },
        files: { 'key.pem': vendor.publicKey },
      },
    );
    expect(stdout).toBe('2 cases: 2 passed, 0 failed\n');
  });

  test('a spelling warning fails a run whose cases all pass', async () => {
    const policies = boundPolicy('typo', { expression: '!has(object.imutable)' });
    const { code, stdout } = await run([{ object: settings(), expect: admitted }], { policies });
    expect(stdout).toMatch(/^spelling: policies\/rules.yaml:\d+:\d+: \[typo\] .* did you mean "immutable"/);
    expect(code).toBe(1);
  });

  test('a warning of a pitfall does not', async () => {
    const spec = { matchConditions: [{ name: 'any', expression: 'namespaceObject == null' }] };
    const policies = boundPolicy('early', { expression: 'true' }, { spec });
    const { code, stderr } = await run([{ object: settings(), expect: admitted }], { policies });
    expect(stderr).toMatch(/^warning: policies\/rules.yaml:\d+:\d+: \[early\] namespaceObject is null/);
    expect(code).toBe(0);
  });

  test.each([
    [[], /found no cases/],
    [
      [{ object: settings(), expect: { ...admitted, warning: [] } }],
      /rules.test.yaml:\d+:\d+: .*did you mean "warnings"/,
    ],
    [[{ object: 'gone.yaml', expect: admitted }], /rules.test.yaml:\d+:\d+: object: no such file/],
    [[{ object: settings(), operation: 'UPDATE', expect: admitted }], /needs an oldObject/],
    [[{ object: settings(), date: '01/02/2027', expect: admitted }], /must look like 2027-01-15/],
  ])('%#: what cannot be tested is an error', async (cases, message) => {
    expect(await run(cases)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  test('a policy is still loaded from a file that is named like a test', async () => {
    const files = { 'policies/more.test.yaml': boundPolicy('more', { expression: 'false' }) };
    const { stdout } = await run([{ object: settings(), expect: denied('more') }], {
      files,
      flags: ['policies/rules.test.yaml'],
    });
    expect(stdout).toContain('1 passed');
  });
});

test.each(['check', 'fix'])('%s asks for a kustomization to be rendered', async (command) => {
  const cwd = writeFiles({
    'scopegate.yaml': {},
    'app/kustomization.yaml': { resources: ['a.yaml'] },
    'app/a.yaml': settings(),
  });
  const result = await scopegate([command, '-c', 'scopegate.yaml', 'app'], { cwd });
  expect(result).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`kubectl kustomize app | scopegate ${command} `),
  });
});

test('holdPods is no rule: the coverage leaves it out, and the notice that there are none is given', async () => {
  const config = { policies: [], tenants: { holdPods: true, templates: [join(ROOT, 'examples/tenant')] } };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: { containers: [] } };
  const { code, stdout, stderr } = await run([{ object: pod, expect: admitted }], {
    config,
    flags: ['policies'],
  });
  expect(stdout + stderr).not.toContain('holdPods');
  expect(stderr).toContain('no rules are loaded');
  expect(code).toBe(0);
});
