import { describe, expect, test } from 'vitest';
import { encodeReview } from '../../src/admission/review.js';
import { defineValidation, testRule } from '../../src/index.js';
import { readPresets } from '../../src/rules/loading/presets.js';
import { container, templateIn, type Loose } from '../support/workloads.js';
import { crd, on, own } from '../rules/documents.js';
import { denying, inShop, occupied } from '../rules/occupied.js';

const PRESETS = readPresets({ 'pod-security-restricted': 'Deny' }).map(({ object }) => object);
const HARDENED = {
  allowPrivilegeEscalation: false,
  runAsNonRoot: true,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};
const sound = (name: string, more = {}): Loose => ({
  name,
  image: 'app:1',
  securityContext: structuredClone(HARDENED),
  ...more,
});
const APPARMOR = 'container.apparmor.security.beta.kubernetes.io/a';

/** What becomes of an edit to a stored object: `tolerated`, `sound`, or the reasons for which it is refused. */
async function outcome(write, old: Loose, edit: (pod: Loose) => unknown, how = {}): Promise<string> {
  const object = structuredClone(old);
  edit(object.kind === 'Deployment' ? templateIn(object) : object);
  const { allowed, findings } = await write(object, { old, ...how });
  const reasons = findings.flatMap(({ action, message }) =>
    action === 'Deny' ? (/since (?:this write changes )?(.*)\)$/.exec(message)?.[1] ?? 'new') : [],
  );
  return allowed
    ? findings.length > 0
      ? 'tolerated'
      : 'sound'
    : [...new Set(reasons)].join().replaceAll('spec.template.', '');
}

describe('under the presets', () => {
  const { write } = occupied(PRESETS);
  const legacy = inShop('Deployment', 'web', {
    containers: [
      {
        name: 'a',
        image: 'app:1',
        volumeMounts: [{ name: 'logs', mountPath: '/logs', readOnly: true, subPath: 'x' }],
      },
      sound('b', {
        securityContext: {
          ...HARDENED,
          privileged: true,
          runAsUser: 0,
          capabilities: { drop: ['ALL'], add: ['NET_ADMIN'] },
        },
      }),
      sound('c', { securityContext: { ...HARDENED, privileged: true } }),
    ],
    volumes: [
      { name: 'config', configMap: { name: 'c' } },
      { name: 'logs', hostPath: { path: '/var/log/app' } },
    ],
  });
  templateIn(legacy).metadata.annotations = { [APPARMOR]: 'unconfined' };
  const mount = ({ spec }) => spec.containers[0].volumeMounts[0];

  test.each<[string, (pod: Loose) => unknown, string]>([
    [
      'its hostPath is widened',
      ({ spec }) => (spec.volumes[1].hostPath.path = '/'),
      'spec.volumes[1].hostPath',
    ],
    [
      'the mount loses readOnly',
      (pod) => delete mount(pod).readOnly,
      'spec.containers[0].volumeMounts[0].readOnly',
    ],
    ['the mount loses its subPath', (pod) => delete mount(pod).subPath, 'spec.containers[0].volumeMounts[0]'],
    [
      'a second container mounts it',
      (pod) => (pod.spec.containers[2].volumeMounts = [mount(pod)]),
      'spec.containers[2].volumeMounts[0].name',
    ],
    ['the mount goes', ({ spec }) => delete spec.containers[0].volumeMounts, 'tolerated'],
    ['it loses a ConfigMap volume', ({ spec }) => spec.volumes.shift(), 'tolerated'],
    [
      'it gains one, and mounts it',
      ({ spec }) =>
        spec.volumes.unshift({ name: 'more', configMap: {} }) &&
        spec.containers[0].volumeMounts.unshift({ name: 'more', mountPath: '/m' }),
      'tolerated',
    ],
    ['it gains a sound sidecar in front', ({ spec }) => spec.containers.unshift(sound('side')), 'tolerated'],
    ['it gains a sound init container', ({ spec }) => (spec.initContainers = [sound('side')]), 'tolerated'],
    ['one violator is mended', ({ spec }) => (spec.containers[1] = sound('b')), 'tolerated'],
    ['one is removed', ({ spec }) => spec.containers.splice(1, 1), 'tolerated'],
    [
      'a container gets its first securityContext',
      ({ spec }) => (spec.containers[0].securityContext = { readOnlyRootFilesystem: true }),
      'tolerated',
    ],
    [
      'it is restarted',
      ({ metadata }) => (metadata.annotations['kubectl.kubernetes.io/restartedAt'] = 'now'),
      'tolerated',
    ],
    [
      'it gains a harmless capability',
      ({ spec }) => spec.containers[1].securityContext.capabilities.add.unshift('NET_BIND_SERVICE'),
      'tolerated',
    ],
    [
      'it gains another',
      ({ spec }) => spec.containers[1].securityContext.capabilities.add.unshift('SYS_ADMIN'),
      'spec.containers[1].securityContext.capabilities.add[0]',
    ],
    [
      'it gains a violator',
      ({ spec }) => spec.containers.push({ ...spec.containers[2], name: 'd' }),
      'spec.containers[3].securityContext.privileged',
    ],
    [
      'a violation moves to another container',
      ({ spec }) =>
        ([spec.containers[1].securityContext.runAsUser, spec.containers[2].securityContext.runAsUser] = [
          1, 0,
        ]),
      'spec.containers[2].securityContext.runAsUser',
    ],
    [
      'an offending value changes',
      ({ metadata }) => (metadata.annotations[APPARMOR] = 'other'),
      `metadata.annotations["${APPARMOR}"]`,
    ],
  ])('%s', async (_, edit, expected) => {
    expect(await outcome(write, legacy, edit)).toBe(expected);
  });

  test('its Pod may be debugged with a sound container, and with no other', async () => {
    const pod = inShop('Pod', 'web', templateIn(legacy).spec);
    const debug = (it) =>
      outcome(write, pod, ({ spec }) => (spec.ephemeralContainers = [it]), {
        request: { subResource: 'ephemeralcontainers' },
      });
    expect(await debug(sound('debugger'))).toBe('tolerated');
    expect(await debug(sound('debugger', { securityContext: { ...HARDENED, privileged: true } }))).toBe(
      'spec.ephemeralContainers[0].securityContext.privileged',
    );
  });

  test('each offence is named by its path in the template', async () => {
    const { findings } = await write(legacy);
    const fields = Object.fromEntries(
      findings.map(({ rule, fields }) => [
        rule.replace('pod-security-', ''),
        fields.join(' ').replaceAll('spec.template.', ''),
      ]),
    );
    expect(fields).toEqual({
      privileged:
        'spec.containers[1].securityContext.privileged spec.containers[2].securityContext.privileged',
      capabilities: 'spec.containers[1].securityContext.capabilities.add[0]',
      'host-path': 'spec.volumes[1].hostPath',
      apparmor: `metadata.annotations["${APPARMOR}"]`,
      'privilege-escalation': 'spec.containers[0].securityContext.allowPrivilegeEscalation',
      'run-as-non-root': 'spec.containers[0].securityContext.runAsNonRoot',
      'run-as-user': 'spec.containers[1].securityContext.runAsUser',
      'seccomp-required': 'spec.containers[0].securityContext.seccompProfile',
      'drop-capabilities': 'spec.containers[0].securityContext.capabilities.drop',
    });
    expect(findings[0].fields[0]).toMatch(/^spec\.template\.spec\./);
  });
});

const judging = (expression: string, more = {}) =>
  occupied(denying('rule', expression, undefined, more)).write;
const pod = (containers: Loose[], spec = {}, metadata = {}) =>
  inShop('Pod', 'web', { containers, ...spec }, metadata);

describe.each([
  "has(object.metadata.labels) && 'team' in object.metadata.labels",
  "has(object.metadata.labels.team) && object.metadata.labels.team != ''",
  "object.metadata.?labels[?'team'].orValue('') != ''",
  "['team'].all(k, k in object.metadata.?labels.orValue({}))",
  "has(object.metadata.labels) && object.metadata.labels.exists(k, k == 'team' && object.metadata.labels[k] != '')",
  "['team', 'owner'].exists(wanted, object.metadata.?labels.orValue({}).exists(k, k == wanted))",
  "size(object.metadata.?labels.orValue({}).filter(k, k.startsWith('team'))) > 0",
])('lacking the label that %s asks for', (expression) => {
  test.each([[undefined], [{ app: 'web' }]])(
    'an object with the labels %j may gain and lose others',
    async (labels) => {
      const old = pod([container('a')], {}, labels && { labels });
      const write = judging(expression);
      expect(await outcome(write, old, ({ metadata }) => (metadata.labels = { other: 'x' }))).toBe(
        'tolerated',
      );
      expect(await outcome(write, old, ({ metadata }) => delete metadata.labels)).toBe('tolerated');
      expect((await write(old)).findings[0].fields).toEqual([
        expect.stringMatching(/^metadata\.labels(\.team)?$/),
      ]);
    },
  );
});

describe.each([
  'object.spec.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.orValue(false)))',
  '(object.spec.?securityContext.?runAsNonRoot.orValue(false) && object.spec.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(true))) || object.spec.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(false))',
  'object.spec.containers.all(c, has(c.securityContext) && has(c.securityContext.runAsNonRoot) ? c.securityContext.runAsNonRoot == true : has(object.spec.securityContext) && object.spec.securityContext.runAsNonRoot == true)',
])("with a Pod's setting to fall back on, in %s", (expression) => {
  const write = judging(expression);
  const says = (name, runAsNonRoot?) => ({ name, securityContext: { runAsNonRoot } });
  const set = pod([says('a', false), says('b')], { securityContext: { runAsNonRoot: true } });
  const unset = pod([says('a', false), says('b'), says('c', true)]);
  test.each<[string, Loose, (pod: Loose) => unknown, boolean]>([
    ['a sidecar that falls back on it', set, ({ spec }) => spec.containers.unshift({ name: 'side' }), true],
    ['a sidecar that overrides it', set, ({ spec }) => spec.containers.unshift(says('side', false)), false],
    ['losing it', set, ({ spec }) => delete spec.securityContext, false],
    ['gaining it', unset, ({ spec }) => (spec.securityContext = { runAsNonRoot: true }), true],
    [
      'a sidecar with nothing to fall back on',
      unset,
      ({ spec }) => spec.containers.push({ name: 'side' }),
      false,
    ],
    ['a sidecar with its own', unset, ({ spec }) => spec.containers.push(says('side', true)), true],
  ])('%s', async (_, old, edit, tolerated) => {
    expect((await outcome(write, JSON.parse(JSON.stringify(old)), edit)) === 'tolerated').toBe(tolerated);
  });
});

test.each<[string, string, (pod: Loose) => unknown, (pod: Loose) => unknown]>([
  [
    'a sum',
    'object.spec.containers.map(c, c.ports[0].containerPort).sum() < 100',
    ({ spec }) => (spec.containers[0].image = 'b'),
    ({ spec }) => spec.containers[0].ports[0].containerPort++,
  ],
  [
    'a size',
    'size(object.spec.containers) < 2',
    ({ spec }) => (spec.hostname = 'a'),
    ({ spec }) => spec.containers.push(container('c')),
  ],
  [
    'a duplicate',
    'object.spec.containers.all(a, object.spec.containers.exists_one(b, b.image == a.image))',
    ({ spec }) => spec.containers.push({ name: 'c', image: 'other' }),
    ({ spec }) => spec.containers.push(container('c')),
  ],
  [
    'an item with no key',
    "object.spec.tolerations.all(t, t.operator != 'Exists')",
    ({ spec }) => spec.tolerations.unshift({ operator: 'Equal' }),
    ({ spec }) => spec.tolerations.push(spec.tolerations[0]),
  ],
  [
    'an item with no key, edited',
    "object.spec.tolerations.all(t, t.operator != 'Exists')",
    () => {},
    ({ spec }) => delete spec.tolerations[0].key,
  ],
  [
    'a search by name',
    "object.spec.containers.exists(c, c.name == 'a' && c.image == 'b')",
    ({ spec }) => spec.containers.push(container('c')),
    ({ spec }) => (spec.containers[0].image = 'c'),
  ],
  [
    'two lists, of which one must pass',
    "object.spec.containers.all(c, c.name == 'a') || object.spec.tolerations.all(t, t.key == 'a')",
    ({ spec }) => spec.tolerations.push({ key: 'a' }),
    ({ spec }) => spec.containers.push(container('c')),
  ],
  [
    'a set',
    "sets.contains(['a'], object.spec.containers.map(c, c.name))",
    ({ spec }) => spec.containers.shift(),
    ({ spec }) => spec.containers.push(container('c')),
  ],
  [
    'a fault behind an error',
    'object.spec.containers.all(c, c.absent == 1 && !c.securityContext.privileged)',
    ({ spec }) => (spec.containers[0].image = 'b'),
    ({ spec }) => (spec.containers[0].securityContext.privileged = true),
  ],
  [
    'a fault behind a missing list',
    '(object.spec.containers + object.spec.initContainers).all(c, !c.securityContext.privileged)',
    ({ spec }) => (spec.hostname = 'a'),
    ({ spec }) => (spec.containers[0].securityContext.privileged = true),
  ],
  [
    'an empty list',
    'size(object.spec.tolerations) == 0',
    () => {},
    ({ spec }) => (spec.tolerations[0].key = 'b'),
  ],
])('%s', async (_, expression, harmless, worse) => {
  const ports = [{ containerPort: 80 }];
  const old = JSON.parse(
    JSON.stringify(
      pod([container('a', false, { ports }), container('b', false, { ports })], {
        tolerations: [{ key: 'gpu', operator: 'Exists' }],
      }),
    ),
  );
  expect(await outcome(judging(expression), old, harmless)).toBe('tolerated');
  expect(await outcome(judging(expression), old, worse)).toMatch(/^spec/);
});

test('where explaining takes too much work, all that is read must stay as it is', async () => {
  const write = judging('object.spec.volumes.all(v, !has(v.hostPath))');
  const volumes = Array.from({ length: 60_000 }, (_, at) => ({ name: `v${at}`, hostPath: { path: '/tmp' } }));
  const old = pod([container('a')], { volumes });
  expect((await write(old)).findings).toEqual([expect.not.objectContaining({ fields: expect.anything() })]);
  expect(await outcome(write, old, ({ spec }) => (spec.hostname = 'a'))).toBe('tolerated');
  expect(await outcome(write, old, ({ spec }) => (spec.volumes[9].hostPath.path = '/'))).toBe(
    'spec.volumes[9].hostPath.path',
  );
});

test("a custom resource's items are known by the keys in its schema", async () => {
  const item = {
    type: 'object',
    properties: { id: { type: 'string' }, size: { type: 'integer' }, note: { type: 'string' } },
  };
  const disks = {
    type: 'array',
    items: item,
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['id'],
  };
  const definition = crd('Thing', 'Namespaced', ['v1'], { spec: { type: 'object', properties: { disks } } });
  const { write, hold } = occupied(
    denying('rule', 'object.spec.disks.all(d, d.size < 5)', [on('lab.test/v1', 'things', 'CREATE UPDATE')]),
  );
  const old = {
    apiVersion: 'lab.test/v1',
    kind: 'Thing',
    metadata: { name: 't', namespace: 'shop' },
    spec: { disks: [{ id: 'a', size: 9 }] },
  };
  const note = ({ spec }) => (spec.disks[0].note = 'x');
  expect(await outcome(write, old, note)).toBe('spec.disks[0].size');
  hold(definition);
  expect(await outcome(write, old, note)).toBe('tolerated');
});

describe('a message', () => {
  const said = async (admission) => JSON.parse(encodeReview('u', await admission)).response.status.message;

  test("names five fields after the author's words", async () => {
    const containers = [...'abcdefg'].map((name) => container(name, true));
    const fields = [0, 1, 2, 3, 4].map((at) => `spec.containers[${at}].securityContext.privileged`);
    expect(
      await said(judging('object.spec.containers.all(c, !c.securityContext.privileged)')(pod(containers))),
    ).toBe(`[rule] no [at ${fields.join(', ')} and more]`);
  });

  test('quotes no value that became a key, and no key of a Secret', async () => {
    const labelled = pod([container('hunter2')], {}, { labels: {} });
    expect(
      await said(judging('object.spec.containers[0].name in object.metadata.labels')(labelled)),
    ).not.toContain('hunter2');
    const { write } = occupied(
      denying('rule', "object.data.all(k, object.data[k] == '')", [on('v1', 'secrets', 'CREATE UPDATE')]),
    );
    const secret = (data) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 's', namespace: 'shop' },
      data,
    });
    expect(await said(write(secret({ hunter2: 'eA==' }), { old: secret({ a: 'eA==' }) }))).toBe(
      '[rule] no (not tolerated, since this write changes data) [at data]',
    );
  });

  test.each(['Pod', 'Deployment'])(
    'gives the path in the %s as it was sent, before a mutation moved its containers',
    async (kind) => {
      const inject = own('MutationRule', 'inject', on('v1', 'pods'), {
        mutations: [
          {
            path: '/spec/containers',
            value: "[dyn({'name': 'proxy'})] + object.spec.containers",
            overwrite: true,
          },
        ],
      });
      const { write } = occupied([
        inject,
        ...denying('rule', 'object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))'),
      ]);
      const { findings } = await write(
        inShop(kind, 'web', { containers: [container('a'), container('b', true)] }),
      );
      expect(findings[0].fields).toEqual([
        `${kind === 'Pod' ? '' : 'spec.template.'}spec.containers[1].securityContext.privileged`,
      ]);
    },
  );
});

describe('a rule in code', () => {
  const rule = (field: (at: number) => string | undefined) =>
    defineValidation<Loose>({
      name: 'code',
      for: { apiVersion: 'v1', kind: 'Pod' },
      validate({ object, deny }) {
        for (const [at, { securityContext }] of object.spec.containers.entries())
          if (securityContext.privileged) deny('no', { field: field(at) });
      },
    });
  const legacy = inShop('Deployment', 'web', { containers: [container('a', true)] });
  const after = (code, edit) => outcome(occupied([], { tolerate: true, code: [code] }).write, legacy, edit);
  const release = ({ spec }) => (spec.containers[0].image = 'app:2');

  test("is tolerated by its field's value, wherever that moves", async () => {
    const code = rule((at) => `spec.containers[${at}].securityContext`);
    expect(await after(code, release)).toBe('tolerated');
    expect(await after(code, ({ spec }) => spec.containers.unshift(container('side')))).toBe('tolerated');
    expect(await after(code, ({ spec }) => spec.containers.push(container('side', true)))).toBe(
      'spec.containers[1].securityContext',
    );
    expect(await after(code, ({ spec }) => (spec.containers[0].securityContext.runAsUser = 0))).toBe(
      'spec.containers[0].securityContext',
    );
  });

  test('with no field, lets nothing change', async () => {
    expect(
      await after(
        rule(() => undefined),
        release,
      ),
    ).toBe('spec.containers[0].image');
  });

  test('is told of a field that is no path', async () => {
    const object = pod([container('a', true), container('b', true)]);
    expect(
      await testRule(
        rule((at) => `spec.containers[${at}]`),
        { object },
      ),
    ).toMatchObject({ denials: ['no'], fields: ['spec.containers[0]', 'spec.containers[1]'] });
    expect(
      (
        await testRule(
          rule(() => 'spec..x'),
          { object },
        )
      ).denials,
    ).toEqual([expect.stringContaining('a field must be a path such as')]);
  });
});

test('a reference is an offence by itself, so another may come if it is in scope', async () => {
  const spec = {
    namespaces: 'object.spec.containers.map(c, c.image)',
  };
  const { write } = occupied([own('ReferenceRule', 'refs', on('v1', 'pods', 'CREATE UPDATE'), spec)]);
  const old = pod([{ name: 'a', image: 'lab' }]);
  const adding = (image) =>
    outcome(write, old, ({ spec: it }) => it.containers.unshift({ name: 'b', image }));
  expect([await adding('shop'), await adding('lab')]).toEqual(['tolerated', 'spec.containers[0].image']);
});
