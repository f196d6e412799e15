import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Activation, compile } from '../../src/cel/index.js';
import { print, quote } from '../../src/import/formula.js';
import { needsOf } from '../../src/import/needs.js';
import { isMatch, matchesAny } from '../../src/import/wildcards.js';
import { parseManifests } from '../../src/manifests/files.js';
import { spellingWarnings } from '../../src/rules/spelling/check.js';
import { builtInSchemas } from '../../src/schema/offline.js';
import { Schemas } from '../../src/schema/schema.js';
import { compilePolicies, crd, on } from '../rules/documents.js';
import { brokenIn, celPolicy, clusterPolicy, convert, forKinds, judgeBy, pod } from './documents.js';
import { GADGETS, generate, RECORDED, USER } from './generated.js';
import * as written from './written.js';

const EXPIRES = { expires: '2100-01-01T00:00:00Z' };
const NEVER = { validate: { deny: {} } };
const NO_VOLUMES = { pattern: { spec: { 'X(volumes)': 'null' } } };
const VOLUMES = { volumes: [{ name: 'a', emptyDir: {} }] };
const named = (name: string) => written.validating.find(({ metadata }) => metadata.name === name)!;
const object = (name: string) => written.objects.find(({ metadata }) => metadata.name === name)!;
const evaluate = (text: string) => new Activation({}).evaluate(compile(text, { names: [] }));

async function imports(...documents: object[]) {
  const { imported, left } = await convert(documents, EXPIRES);
  expect(left.flatMap(({ problems }) => problems)).toEqual([]);
  const judge = await judgeBy(
    imported,
    documents.filter((it) => !JSON.stringify(it).includes('kyverno.io/')),
  );
  const objects = imported.flatMap(({ text }) =>
    parseManifests(text, 'out.yaml').map((it) => it.object as ReturnType<typeof JSON.parse>),
  );
  const actions = async (...args: Parameters<typeof judge>) =>
    (await judge(...args)).findings.map(({ action }) => action).join();
  return { imported, objects, judge, actions, notes: imported.flatMap(({ notes }) => [...notes]).join('\n') };
}

test('generated patterns, matches and conditions get the verdicts that the Kyverno CLI gave', async () => {
  const recorded = readFileSync(new URL('recorded.txt', import.meta.url), 'utf8').split('\n');
  const { policies, objects } = generate(RECORDED.seed, RECORDED);
  // The rest are left to bench/kyverno-proof.ts.
  policies.splice(80);
  const { imported } = await convert([GADGETS, ...policies]);
  const judge = await judgeBy(imported, [GADGETS]);
  const broken: string[][] = [];
  for (const it of objects) broken.push(brokenIn(await judge(it, USER)));
  policies.forEach(({ metadata: { name }, spec }, index) => {
    const isImported = imported.some((it) => it.name === name);
    const marks = broken.map((names) => (!isImported ? '?' : names.includes(name) ? 'x' : '.'));
    expect(marks.join(''), JSON.stringify(spec.rules)).toBe(recorded[index]);
  });
}, 60_000);

describe("users' text", () => {
  const pieces = [
    "'",
    '"',
    '\\',
    '\n',
    '\r',
    '#',
    ' ',
    ': ',
    '---',
    '\u2028',
    '\u0085',
    '\u202e',
    '\x1b',
    'é',
    '😀',
    'a',
    '.',
    '$',
    '[',
    'yes',
  ];
  const text = (...more: string[]) =>
    fc.array(fc.constantFrom(...pieces, ...more), { maxLength: 6 }).map((it) => it.join(''));

  test('stays what it was in CEL, as a string and as a wildcard', () => {
    fc.assert(
      fc.property(text(), text('*', '*', '?'), (value, pattern) => {
        expect(evaluate(quote(value))).toBe(value);
        for (const it of [value, pattern.replace(/[*?]/g, '\n')])
          expect(evaluate(print(matchesAny(quote(it), [pattern])))).toBe(isMatch(pattern, it));
        expect(isMatch(pattern, pattern.replaceAll('*', value).replaceAll('?', '😀'))).toBe(true);
      }),
    );
  });

  test('adds no document and no key to the file, wherever it stands', async () => {
    await fc.assert(
      fc.asyncProperty(text(), async (it) => {
        const rule = {
          name: it,
          validate: { message: `<${it}>`, pattern: { metadata: { annotations: { [`k${it}`]: '?*' } } } },
        };
        const policy = clusterPolicy('a', rule);
        Object.assign(policy.metadata, {
          annotations: { 'policies.kyverno.io/title': `${it}\nkind: Secret`, own: it },
        });
        const { imported, objects, judge } = await imports(policy);
        expect(objects.map(({ kind }) => kind)).toEqual([
          'ValidatingAdmissionPolicy',
          'ValidatingAdmissionPolicyBinding',
        ]);
        expect(objects[0].metadata.annotations).toEqual({ own: it });
        expect(objects[0].spec.validations[0].message).toBe(`<${it}>`.replace(/\s*[\r\n]\s*/g, ' '));
        expect(imported[0]!.text).not.toMatch(/[\r\u0085\u2028]/);
        expect((await judge(pod({}, { annotations: { [`k${it}`]: 'x' } }))).allowed).toBe(true);
      }),
      { numRuns: 40 },
    );
  });
});

test('a pattern becomes the CEL that a person would write', async () => {
  const { objects, judge } = await imports(
    named('latest-is-pulled'),
    named('no-host-path'),
    named('non-root'),
  );
  expect(objects[2].spec.validations[0].expression).toBe(
    'object.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))',
  );
  expect(objects[0].spec.validations[0].expression).toContain(
    "!c.image.endsWith(':latest') || c.?imagePullPolicy.orValue('') == 'Always'",
  );
  expect((await judge(pod())).findings[0]!.message).toContain('Pod web in shop may run as root');
});

test.each([
  ['/spec/runtimeClassName', 'CREATE UPDATE', true],
  ['/metadata/annotations/container.apparmor.security.beta.kubernetes.io~1app', '*', true],
  ['/spec/runtimeClassName', 'CREATE', false],
  ['/metadata/labels/spec', 'CREATE UPDATE', false],
])('a mutation of %s on %s is said to block updates of Pods: %s', async (path, operations, blocks) => {
  const expression = `[JSONPatch{op: 'add', path: '${path}', value: 'a'}]`;
  const { notes } = await imports(
    celPolicy('a', {
      matchConstraints: { resourceRules: [on('v1', 'pods', operations)] },
      mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression } }],
    }),
  );
  expect(notes.includes('take UPDATE out of its operations')).toBe(blocks);
});

test('a function that older API servers lack comes over with a note', async () => {
  const expression =
    'size(object.spec.containers.sortBy(object, object.name).map(c, c.image).distinct()) == 1';
  const { actions, notes, imported } = await imports(celPolicy('a', { validations: [{ expression }] }));
  expect(imported[0]!.text).toContain('# Note: it uses distinct()');
  expect(notes).toMatch(/uses distinct\(\), .* the API server only from Kubernetes 1\.35/);
  const containers = ['a', 'b'].map((name) => ({ name, image: name }));
  expect([await actions(pod()), await actions(pod({ containers }))]).toEqual(['', 'Deny']);
});

test('every key that fits a wildcard is judged', async () => {
  const { actions, notes } = await imports(
    clusterPolicy('a', { validate: { pattern: { metadata: { labels: { '=(a*)': 'x' } } } } }),
  );
  for (const bad of ['a1', 'a2'])
    expect(await actions(pod({}, { labels: { a1: 'x', a2: 'x', [bad]: 'y' } }))).toBe('Deny');
  expect(notes).toContain('at random');
});

describe('match', () => {
  test.each([
    ['Pod', '/v1 pods,pods/ephemeralcontainers CREATE,UPDATE'],
    ['Pod/exec', '/v1 pods/exec CONNECT'],
    ['v1/Pod.eviction', '/v1 pods/eviction CREATE'],
    ['apps/v1/Deployment/scale', 'apps/v1 deployments/scale UPDATE'],
    ['*/status', '*/* */status UPDATE'],
    ['NetworkPolicy', 'networking.k8s.io/* networkpolicies CREATE,UPDATE'],
    ['Endpoints', '/v1 endpoints CREATE,UPDATE'],
    ['Mouse', 'lab.test/* mice CREATE,UPDATE'],
    ['x.test/v2/Proxy', 'x.test/v2 proxies CREATE,UPDATE'],
    ['Settings', '*/* settingses,settings CREATE,UPDATE'],
  ])('%s is %s', async (kind, wanted) => {
    const mice = crd('Mouse', 'Namespaced');
    mice.spec.names.plural = 'mice';
    const { objects, notes } = await imports(
      mice,
      clusterPolicy('a', { match: forKinds(kind), validate: NO_VOLUMES }),
    );
    const [{ apiGroups, apiVersions, resources, operations }] =
      objects[0].spec.matchConstraints.resourceRules;
    expect(`${apiGroups}/${apiVersions} ${resources} ${operations}`).toBe(wanted);
    expect(notes.includes('import its CRD')).toBe(/Proxy|Settings/.test(kind));
  });

  test.each([[{ team: 'a' }], [{ team: 'a*' }]])(
    'an update cannot shed %j and the rule with it',
    async (matchLabels) => {
      const selected = pod(VOLUMES, { labels: { team: 'a' } });
      const { actions } = await imports(
        clusterPolicy('a', { match: forKinds('Pod', { selector: { matchLabels } }), validate: NO_VOLUMES }),
      );
      expect(await actions(pod(VOLUMES))).toBe('');
      expect(await actions(pod(VOLUMES), { oldObject: selected })).toBe('Deny');
    },
  );

  test('a deny rule judges a DELETE by the old object, and a pattern or CEL that cannot does not', async () => {
    const conditions = [
      { key: "{{ request.object.metadata.labels.keep || '' }}", operator: 'Equals', value: 'yes' },
    ];
    const { judge } = await imports(
      clusterPolicy('keep', { validate: { deny: { conditions } } }),
      named('in-cel'),
      named('registry'),
    );
    const kept = pod({ volumes: [{ name: 'a', hostPath: {} }], containers: [] }, { labels: { keep: 'yes' } });
    expect(brokenIn(await judge(kept, { deletes: true }))).toEqual(['keep']);
    expect(brokenIn(await judge(pod(), { deletes: true }))).toEqual([]);
  });

  test("a rule for one requester judges that one's workloads, since a controller makes their Pods", async () => {
    const { actions } = await imports(named('not-by-devs'));
    expect(await actions(object('host-d'), USER)).toBe('Deny');
    expect(await actions(object('host-d'))).toBe('');
    expect(await actions(object('plain-d'), USER)).toBe('');
  });

  test('a namespaced policy binds to its namespace, and namesakes get files of their own', async () => {
    const inside = (namespace: string, it: object, kind: string) => ({
      ...it,
      kind,
      metadata: { name: 'a', namespace },
    });
    const { imported, judge } = await imports(
      inside('shop', clusterPolicy('a', NEVER), 'Policy'),
      inside('lab', clusterPolicy('a', NEVER), 'Policy'),
      inside('lab', celPolicy('a', { validations: [{ expression: 'false' }] }), 'NamespacedValidatingPolicy'),
      clusterPolicy('kustomization', { ...NEVER, match: forKinds('Secret') }),
    );
    expect(imported.map(({ name }) => name)).toEqual(['shop.a', 'lab.a', 'a', 'kustomization.clusterpolicy']);
    const rules = async (namespace: string) =>
      (await judge(pod({}, { namespace }))).findings.map(({ rule }) => rule);
    expect([await rules('shop'), await rules('lab'), await rules('team-a')]).toEqual([
      ['shop.a'],
      ['lab.a', 'a'],
      [],
    ]);
  });
});

test.each([
  [[{ action: 'Audit', namespaces: ['lab'] }], 'Deny Audit Deny'],
  [
    [
      { action: 'Enforce', namespaces: ['lab'] },
      { action: 'Audit', namespaces: ['lab', 'shop'] },
    ],
    'Audit Deny Deny',
  ],
  [
    [
      { action: 'Enforce', namespaces: ['sh*'] },
      { action: 'Audit', namespaceSelector: { matchExpressions: [{ key: 'tier', operator: 'Exists' }] } },
    ],
    'Deny Audit Deny',
  ],
])('of the overrides %j, the first that fits counts', async (failureActionOverrides, wanted) => {
  const { actions } = await imports(
    clusterPolicy('a', { validate: { ...NO_VOLUMES, failureActionOverrides } }),
  );
  const found: string[] = [];
  for (const namespace of ['shop', 'lab', 'team-a']) found.push(await actions(pod(VOLUMES, { namespace })));
  expect(found.join(' ')).toBe(wanted);
});

describe('policies in CEL', () => {
  const check = (expression: string, variables: object[] = []) =>
    celPolicy('a', { variables, validations: [{ expression }] });

  test.each([
    "object.spec.containers.all(c, c.securityContext.capabilities.add.orValue([]) == [] && c.name.orValue('') == 'app')",
    "object.metadata.labels['a'].orValue('none') == 'none' && object.spec.containers[3].?name.orValue('') == ''",
    "variables.user.orValue(7) == 7 && variables.context.runAsUser.orValue(7) == 7 && variables.text.orValue('') == 'web!'",
    "!('a' in exceptions.allowedValues.orValue([])) && size(exceptions.allowedImages.orValue([])) == 0",
    'has(exceptions.allowedImages) && has(exceptions.allowedValues) && has(object.spec)',
    "(exceptions.allowedImages).orValue([object.a.orValue('')]) + exceptions.?allowedValues.orValue([]) == []",
    "['a'].all(resource, !(resource in exceptions.allowedValues) && object.spec.nodeName.orValue('') == '')",
    "[{'allowedValues': [1]}].all(exceptions, exceptions.allowedValues == [1]) && exceptions.allowedValues == []",
    "'x.orValue(1)'.size() == 12 // object.a.orValue(1)",
    "parseServiceAccount('system:serviceaccount:shop:ci').Namespace == 'shop' && exceptions.allowedValues == []",
  ])("Kyverno's %s holds here", async (expression) => {
    const variables = Object.entries({
      user: 'object.spec.securityContext.runAsUser',
      context: 'object.spec.?securityContext',
      text: "object.metadata.name + '!'",
    }).map(([name, it]) => ({ name, expression: it }));
    expect((await (await imports(check(expression, variables))).judge(pod())).findings).toEqual([]);
  });

  test('a match condition may read the Namespace and variables, and each mutation sees the one before', async () => {
    const matchConditions = [{ name: 'prod', expression: "namespaceObject.metadata.labels.tier == 'prod'" }];
    const label = { ...written.mutating[0]!, spec: { ...written.mutating[0]!.spec, matchConditions } };
    const { judge, actions } = await imports(
      label,
      written.mutating[1]!,
      written.mutating[2]!,
      named('in-prod'),
    );
    const latest = { containers: [{ name: 'app', image: 'app:latest' }], securityContext: {} };
    expect((await judge(pod(latest))).object).toMatchObject({
      metadata: { labels: { tier: 'prod' }, annotations: { 'a/b': '0' } },
      spec: { containers: [{ imagePullPolicy: 'Always' }] },
    });
    expect((await judge(pod({}, { namespace: 'lab' }))).object?.metadata?.labels).toBeUndefined();
    expect([await actions(pod()), await actions(pod({}, { namespace: 'lab' }))]).toEqual(['Deny', '']);
  });

  test('a variable that does not compile counts only if it is read', async () => {
    const variables = [
      { name: 'bad', expression: 'x => x' },
      { name: 'next', expression: 'variables.bad' },
    ];
    expect((await imports(check('true', variables))).notes).toContain('the variable bad is left out');
    expect((await convert([check('variables.next', variables)])).left[0]?.problems.join()).toMatch(
      /unexpected "="/,
    );
  });

  test('a long expression is folded, and stays the same', async () => {
    const expression = Array(20).fill("object.kind  != 'a  b'").join(' && ');
    const { imported, objects } = await imports(check(expression));
    expect(imported[0]!.text).not.toMatch(/.{125}/);
    expect(objects[0].spec.validations[0].expression).toBe(expression);
  });

  test('a subresource that got round the original is noted, and draws no warning', async () => {
    const { imported, notes } = await imports(
      check('!has(object.spec.ephemeralContainers) && object.spec.containers.all(c, has(c.resources))'),
    );
    expect(notes).toContain('a write through pods/ephemeralcontainers or pods/resize gets round');
    const { rules } = compilePolicies(parseManifests(imported[0]!.text, 'a.yaml'));
    expect(await spellingWarnings(rules, new Schemas(builtInSchemas))).toEqual([]);
  });

  test('the summary names the rules that tolerance would loosen', async () => {
    const { imported } = await imports(
      check('!has(object.spec.volumes)'),
      clusterPolicy('b', { validate: NO_VOLUMES }),
    );
    expect(needsOf(imported, false).notes.join()).toMatch(/Kyverno refused it for a$/);
  });

  test('a variable may hold a patch', async () => {
    const { judge } = await imports(
      written.mutating.find(({ metadata }) => metadata.name === 'patch-in-variable')!,
    );
    expect((await judge(pod())).object?.metadata?.labels).toEqual({ a: 'b', 'example.com/web': 'a' });
  });

  test('a namespaced policy looks up in its namespace, and the summary names the permission', async () => {
    const policy = {
      ...check("resource.Get('v1', 'configmaps', ['limits'][0]).data.open == 'yes'"),
      kind: 'NamespacedValidatingPolicy',
      metadata: { name: 'a', namespace: 'shop' },
    };
    const limits = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'limits', namespace: 'shop' },
      data: { open: 'yes' },
    };
    const { imported, actions } = await imports(policy, limits);
    expect(await actions(pod())).toBe('');
    expect(needsOf(imported, false)).toMatchObject({
      settings: { enforcement: { workloads: true } },
      rbac: [{ apiGroups: [''], resources: ['configmaps'] }],
    });
  });

  test("a ClusterPolicy's params come over with their reference", async () => {
    const cel = {
      paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
      paramRef: { name: 'a', namespace: 'b' },
      expressions: [{ expression: 'object.spec.nodeName in params.data' }],
    };
    const { objects, imported } = await imports(clusterPolicy('a', { validate: { cel } }));
    expect(objects).toMatchObject([
      { spec: { paramKind: cel.paramKind } },
      { spec: { paramRef: cel.paramRef } },
    ]);
    expect(needsOf(imported, false).settings).toMatchObject({ live: { params: true } });
  });
});

describe('podSecurity and exceptions', () => {
  test('a rule for every Pod is a preset, with an exception for what it excludes', async () => {
    const { imported, objects, judge } = await imports(named('baseline'));
    expect(needsOf(imported, true).settings).toMatchObject({ presets: { 'pod-security-baseline': 'Warn' } });
    expect(objects).toMatchObject([{ kind: 'RuleException', spec: { rules: ['pod-security-host-path'] } }]);
    expect([(await judge(object('host'))).allowed, (await judge(object('large'))).allowed]).toEqual([
      true,
      false,
    ]);
  });

  describe.each([
    ['a preset', forKinds('Pod')],
    ['a copy', forKinds('Pod', { namespaces: ['shop'] })],
  ])('the version of %s', (form, match) => {
    const restricted = (version: string, exclude?: object[]) =>
      clusterPolicy('a', { match, validate: { podSecurity: { level: 'restricted', version, exclude } } });
    const securityContext = {
      runAsUser: 0,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    };
    const asRoot = (more = {}) =>
      pod({
        hostUsers: false,
        containers: [{ name: 'a', image: 'builder', securityContext: { ...securityContext, ...more } }],
      });

    test.each([
      ['latest', 'Deny', undefined],
      ['v1.34', 'Deny', undefined],
      ['v1.35', '', '1.35'],
      ['v1.37', '', '1.37'],
    ])('is kept for %s', async (version, action, setting) => {
      const { imported, judge, notes } = await imports(restricted(version));
      expect((await judge(asRoot())).findings[0]?.action ?? '').toBe(action);
      expect(notes).toContain(`Kubernetes ${setting ?? '1.34'}`);
      expect(notes.includes('latest')).toBe(version === 'latest');
      const needed = form === 'a preset' ? setting : undefined;
      expect(needsOf(imported, false).settings).toHaveProperty('podSecurityVersion', needed);
      expect(imported[0]!.text.includes(`podSecurityVersion: '${setting}'`)).toBe(needed !== undefined);
    });

    test('decides which policies an exclusion of /proc Mount Type lifts', async () => {
      const excluded = (image: string) => [{ controlName: '/proc Mount Type', images: [image] }];
      const exception = {
        ...written.exceptions[0],
        spec: {
          exceptions: [{ policyName: 'a', ruleNames: ['rule'] }],
          match,
          podSecurity: excluded('builder'),
        },
      };
      const allows = async (...documents: object[]) =>
        (await (await imports(...documents)).judge(asRoot({ procMount: 'Unmasked' }))).allowed;
      expect(await allows(restricted('v1.35', excluded('other')))).toBe(false);
      expect(await allows(restricted('v1.35', excluded('builder')))).toBe(true);
      expect(await allows(restricted('v1.35', excluded('*')))).toBe(true);
      expect(await allows(restricted('v1.35'), exception)).toBe(true);
    });
  });

  test('a narrower rule gets its own copy', async () => {
    const policy = clusterPolicy('a', {
      match: forKinds('Pod', { namespaces: ['lab'] }),
      validate: { podSecurity: { level: 'baseline' } },
    });
    const { imported, actions } = await imports(policy);
    expect(imported[0]!.presets).toEqual({});
    expect([await actions(object('host')), await actions(object('large'))]).toEqual(['Deny', '']);
  });

  test('an exception reaches a rule on another kind, beside one on Pods, and a DELETE', async () => {
    const rules = [
      { name: 'pods', match: forKinds('Pod'), ...NEVER },
      { name: 'rule', match: forKinds('Service'), ...NEVER },
    ];
    const spec = {
      exceptions: [{ policyName: 'a', ruleNames: ['rule'] }],
      match: forKinds('Service', { selector: { matchLabels: { a: 'b' } } }),
    };
    const { actions } = await imports(clusterPolicy('a', {}, { rules }), { ...written.exceptions[0], spec });
    const labelled = { ...object('s0'), metadata: { name: 's0', namespace: 'shop', labels: { a: 'b' } } };
    for (const deletes of [false, true]) {
      expect(await actions(object('s0'), { deletes })).toBe('Deny');
      expect(await actions(labelled, { deletes })).not.toBe('Deny');
    }
  });

  test.each([
    [['autogen-rule'], 'Deployment'],
    [['autogen-cronjob-rule'], 'CronJob'],
    [['*'], 'Pod Deployment CronJob'],
  ])('an exception to %j covers %s', async (ruleNames, wanted) => {
    const spec = { exceptions: [{ policyName: 'a', ruleNames }], match: forKinds('Pod Deployment CronJob') };
    const { judge } = await imports(clusterPolicy('a', { validate: NO_VOLUMES }), {
      ...written.exceptions[0],
      spec,
    });
    const { metadata, spec: inner } = pod(VOLUMES);
    const template = { spec: inner };
    const covered: string[] = [];
    for (const it of [
      pod(VOLUMES),
      { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { template } },
      { apiVersion: 'batch/v1', kind: 'CronJob', metadata, spec: { jobTemplate: { spec: { template } } } },
    ])
      if (brokenIn(await judge(it)).length === 0) covered.push(it.kind);
    expect(covered.join(' ')).toBe(wanted);
  });

  test('an exception to a rule on every kind says that it stops at cluster-scoped objects', async () => {
    const spec = { exceptions: [{ policyName: 'a', ruleNames: ['rule'] }], match: forKinds('*') };
    const { notes } = await imports(clusterPolicy('a', { ...NEVER, match: forKinds('*') }), {
      ...written.exceptions[0],
      spec,
    });
    expect(notes).toContain('covers only objects in a namespace');
  });

  test('exceptions of both groups lift what they name, and no more', async () => {
    const { judge } = await imports(
      ...written.exceptions,
      named('no-host-path'),
      named('memory'),
      named('images'),
    );
    const host = object('host');
    expect(brokenIn(await judge(host))).toEqual(['images']);
    expect(brokenIn(await judge(object('host-d')))).toEqual(['images']);
    expect(brokenIn(await judge({ ...host, metadata: { name: 'host', namespace: 'shop' } }))).toHaveLength(3);
    expect(brokenIn(await judge({ ...host, metadata: { name: 'log', namespace: 'lab' } }))).toEqual([
      'no-host-path',
      'memory',
    ]);
  });
});

const rule = (it: object, spec = {}) => [clusterPolicy('a', it, spec)];
const cel = (spec: object) => [celPolicy('a', { validations: [{ expression: 'true' }], ...spec })];

test.each([
  [rule({ verifyImages: [{ imageReferences: ['*'] }] }), /:14:7: image verification .*keep a verifier/],
  [rule({ generate: { kind: 'ConfigMap' } }), /generate; use tenant templates/],
  [rule({ mutate: { targets: [{ kind: 'Pod' }] } }), /mutateExisting/],
  [rule({ validate: { foreach: [{ list: 'a' }] } }), /JMESPath/],
  [
    rule({ validate: { pattern: { spec: { hostname: '{{ request.namespace }}' } } } }),
    /:17:\d+: a JMESPath variable in a pattern/,
  ],
  [
    rule({ validate: { ...NO_VOLUMES, message: '{{ length(request.object) }}' } }),
    /JMESPath, in \{\{ length/,
  ],
  [rule({ ...NEVER, exclude: { clusterRoles: ['admin'] } }), /the requester's roles .*authorizer/],
  [rule({ ...NEVER, matches: {} }), /unknown key "matches"; did you mean "match"/],
  [
    rule(
      {},
      {
        rules: [
          { name: 'a', match: forKinds('Pod'), ...NEVER },
          { name: 'b', context: [{ name: 'c' }] },
        ],
      },
    ),
    /\(context\)/,
  ],
  [rule({ validate: { podSecurity: { level: 'baseline', version: 'v1.24' } } }), /Standards of v1.24/],
  [[named('restricted')], /give --days/],
  [[named('images'), written.exceptions[1]!], /give --days/],
  [[written.exceptions[1]!], /"images", which was not imported/],
  [[clusterPolicy('../a', NEVER)], /the name "..\/a"/],
  [[clusterPolicy('b', NEVER), clusterPolicy('b', NEVER)], /already at kyverno.yaml:1:1/],
  [cel({ validations: [{ expression: "http.Get('x').ok == true" }] }), /Kyverno's http.Get/],
  [cel({ validations: [{ expression: "md5('x') == ''" }] }), /CEL that Kubernetes does not accept: .*md5/],
  [cel({ validations: [{ expression: "'a' in exceptions.?allowedValues.orValue(['a'])" }] }), /exceptions/],
  [cel({ evaluation: { mode: 'JSON' } }), /the mode JSON/],
  [
    cel({
      matchConstraints: {
        resourceRules: [on('admissionregistration.k8s.io/v1', 'validatingwebhookconfigurations')],
      },
    }),
    /would not load: .*keep this policy native/,
  ],
  [[celPolicy('a', {}, 'ImageValidatingPolicy')], /image verification/],
])('what cannot come over whole is left, with its place and the way out: %#', async (documents, problem) => {
  const { imported, left } = await convert(documents);
  expect(imported).toHaveLength(documents.length - 1);
  expect(left[0]!.problems.join()).toMatch(/^kyverno\.yaml:\d+:\d+: /);
  expect(left[0]!.problems.join()).toMatch(problem);
});
