import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { on, own } from '../rules/documents.js';
import { scopegate, writeFiles } from '../support/replica.js';
import { boundPolicy, namespace } from '../support/reviews.js';
import { container, workload } from '../support/workloads.js';

const PASSWORD = 'correct-horse';
const RULES = [
  ...boundPolicy(
    'no-bad',
    { expression: '!has(object.data.bad)', messageExpression: "'bad is ' + object.data.bad" },
    { rule: on('v1', 'configmaps secrets') },
  ),
  ...boundPolicy(
    'unprivileged',
    { expression: 'object.spec.containers.all(c, !c.securityContext.privileged)', message: 'drop it' },
    { rule: on('v1', 'pods') },
  ),
  ...boundPolicy('owned', { expression: 'has(object.data.owner)' }),
  own('MutationRule', 'owner', on('v1', 'configmaps'), {
    mutations: [{ path: '/data/owner', value: "'us'" }],
  }),
  ...boundPolicy(
    'by-admins',
    { expression: "authorizer.group('').resource('nodes').check('get').allowed()" },
    { rule: on('v1', 'services') },
  ),
];

const object = (kind: string, name: string, more = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name },
  ...more,
});
const bad = (name: string) => object('ConfigMap', name, { data: { bad: PASSWORD } });
const hook = (it, events = ['pre-upgrade'], manifest = stringify(it)) => ({
  name: it.metadata.name,
  kind: it.kind,
  path: 'app/templates/hooks.yaml',
  manifest,
  events,
});
const stored = (name: string, bytes: Buffer, labels = {}) => {
  const all = { owner: 'helm', status: 'deployed', version: '1', name, ...labels };
  const metadata = { name: `sh.helm.release.v1.${name}.v${all.version}`, namespace: 'shop', labels: all };
  return object('Secret', name, { metadata, stringData: { release: bytes.toString('base64') } });
};
const release = (name: string, hooks: unknown, labels = {}) =>
  stored(name, gzipSync(JSON.stringify({ hooks, config: { password: PASSWORD } })), labels);

async function audit(secrets: object[], ...flags: string[]) {
  const dir = writeFiles({ 'rules.yaml': RULES, 'cluster/all.yaml': [namespace('shop'), ...secrets] });
  const rules = `policies.rules=${join(dir, 'rules.yaml')}`;
  const result = await scopegate([
    'audit',
    'shop',
    '--set-file',
    rules,
    '--cluster-dir',
    join(dir, 'cluster'),
    ...flags,
  ]);
  for (const text of [PASSWORD, btoa(PASSWORD)]) expect(result.stdout + result.stderr).not.toContain(text);
  return result;
}

test('the hooks that can run again are judged after mutation, and no value is shown', async () => {
  const events = ['post-upgrade', 'pre-rollback', 'post-delete', 'test', 'pre-install', 'post-install'];
  const sloppy =
    'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  name: sloppy\n  labels:\ndata:\n  a: b\n  bad:\n';
  const secrets = [
    release('app', [hook(bad('superseded'))], { status: 'superseded', version: '4' }),
    release(
      'app',
      [
        ...events.map((event) => hook(bad(event), [event])),
        hook(object('Secret', 'login', { stringData: { bad: PASSWORD } })),
        hook(workload('Job', 'job', { containers: [container('app', true)] })),
        hook(bad('sloppy'), undefined, sloppy),
      ],
      { version: '3' },
    ),
    release('app', [hook(bad('older'))], { version: '2' }),
    release('none', null),
  ];
  const [json, wide] = await Promise.all([audit(secrets, '-o', 'json'), audit(secrets, '-o', 'wide')]);
  const { hooks, violations, totals } = JSON.parse(json.stdout);
  expect({ code: json.code, violations, totals }).toEqual({ code: 1, violations: [], totals: [] });
  expect(hooks).toMatchObject({ judged: 7, unread: [] });
  expect(hooks.violations.map(({ name, rule }) => `${name} ${rule}`)).toEqual([
    ...[...events.slice(0, 4), 'login'].map((name) => `${name} no-bad`),
    'job unprivileged',
  ]);
  expect(wide.stdout).toMatch(/ConfigMap\/test .* message withheld.*\[at data.bad\]/);
  expect(wide.stdout).toMatch(/Job\/job .* drop it \(in the Pod template\)/);
});

test('what cannot be judged gets a note, and changes neither the rest nor the exit status', async () => {
  const sound = hook(object('ConfigMap', 'sound', { data: { a: 'b' } }));
  const { code, stdout, stderr } = await audit([
    stored('bomb', gzipSync(Buffer.alloc(17 << 20, ' '))),
    stored('cut', gzipSync(PASSWORD).subarray(0, 15)),
    stored('text', gzipSync(`${PASSWORD}{`)),
    { ...stored('empty', Buffer.alloc(0)), stringData: {} },
    release('shape', PASSWORD),
    release('many', Array(501).fill(sound)),
    release('large', [{ ...sound, manifest: ' '.repeat(3 << 20) }]),
    release('app', [
      hook(bad('broken'), undefined, `kind: [${PASSWORD}`),
      hook({ ...bad('away'), metadata: { name: 'away', namespace: 'billing' } }),
      hook(object('Service', 'asks')),
      sound,
    ]),
  ]);
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringContaining('2 Helm hooks checked, 0 violations'),
  });
  expect(stderr.split('\n').filter((line) => line.includes('did not check'))).toEqual(
    [
      /shop\/bomb, in the Secret sh.helm.release.v1.bomb.v1: it unzips to more than the limit of 16 MiB/,
      /shop\/cut.*damaged: it cannot be unzipped/,
      /shop\/text.*damaged: it holds no JSON/,
      /shop\/empty.*damaged: it has no key "release"/,
      /shop\/shape.*damaged/,
      /shop\/many.*more than 500 hooks/,
      /shop\/large.*larger than the limit of 2 MiB/,
      /ConfigMap\/broken .* its manifest is damaged/,
      /ConfigMap\/away .* it goes into "billing"/,
      /Service\/asks .* by-admins/,
    ].map((it) => expect.stringMatching(it)),
  );
});

test("with no earlier revision, a name that ends in the revision's number gets no exception", async () => {
  const hooks = ['migrate-7', 'migrate-17'].map((name) => hook(bad(name)));
  const { stdout, stderr } = await audit(
    [release('app', hooks, { version: '7' })],
    '--exceptions',
    '-o',
    'json',
  );
  expect(JSON.parse(stdout).items).toMatchObject([
    { spec: { objects: [{ name: 'migrate-17' }], reason: expect.stringContaining('Helm release shop/app') } },
  ]);
  expect(stderr).toMatch(/no exception can name the hook ConfigMap\/migrate-7 /);
});

test('a hook gets its defaults, and no note says otherwise', async () => {
  const job = workload('Job', 'job', { containers: [container('app', true)] });
  const rules = boundPolicy(
    'retries',
    { expression: 'object.spec.backoffLimit != 6', message: 'choose a limit' },
    { rule: on('batch/v1', 'jobs') },
  );
  const more = `policies.more=${join(writeFiles({ 'more.yaml': rules }), 'more.yaml')}`;
  const { stdout, stderr } = await audit([release('app', [hook(job)])], '--set-file', more, '-o', 'wide');
  expect(stdout).toMatch(/Job\/job .* retries .* choose a limit/);
  expect(stderr).not.toContain('defaults');
});
