import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Loose } from '../support/workloads.js';
import { denying, inShop, occupied } from '../rules/occupied.js';

// A policy is generated as data, and then written in CEL in one of many ways. The oracle reads the data and never
// the CEL. It lists what is wrong with a Pod as "which item, which check, what value".

/** Items of `list` must not have `bad` values at `path`. With `required`, they must have some value there. */
interface Check {
  list: keyof typeof LISTS;
  path: string[];
  required: boolean;
}

const CONTAINERS = [
  'object.spec.containers + object.spec.?initContainers.orValue([])',
  'object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : [])',
  'variables.containers',
];
const containersOf = ({ containers, initContainers = [] }): Loose[] => [
  ...containers.map((it) => [`container ${it.name}`, it]),
  ...initContainers.map((it) => [`init ${it.name}`, it]),
];

/** For each list: its fields, its items with their names, and its loops, outermost first. */
const LISTS = {
  containers: {
    paths: ['securityContext.runAsUser', 'securityContext.runAsGroup', 'resources.limits.cpu'],
    items: containersOf,
    loops: (containers) => [['x', containers]],
  },
  ports: {
    paths: ['hostPort'],
    items: (spec) =>
      containersOf(spec).flatMap(([name, { ports = [] }]) =>
        ports.map((it) => [`${name} port ${it.containerPort}`, it]),
      ),
    loops: (containers) => [
      ['c', containers],
      ['x', 'c.?ports.orValue([])'],
    ],
  },
  volumes: {
    paths: ['configMap.defaultMode'],
    items: ({ volumes = [] }) => volumes.map((it) => [`volume ${it.name}`, it]),
    loops: () => [['x', 'object.spec.?volumes.orValue([])']],
  },
};

const isBad = (value, required) => (value === undefined ? required : value < 2);

function offencesOf(checks: Check[], spec): Set<string> {
  return new Set(
    checks.flatMap(({ list, path, required }) =>
      LISTS[list].items(spec).flatMap(([name, item]) => {
        const value = path.reduce((at, key) => at?.[key], item);
        return isBad(value, required) ? `${name} ${path} ${value}` : [];
      }),
    ),
  );
}

/** Ways to say that `x` is sound. */
function tests({ path, required }: Check): string[] {
  const plain = `x.${path.join('.')}`;
  const optional = `x.?${path.join('.?')}`;
  const has = path.map((_, at) => `has(x.${path.slice(0, at + 1).join('.')})`);
  return [
    `${optional}.orValue(${required ? 0 : 2}) >= 2`,
    `${optional}.optMap(v, v >= 2).orValue(${!required})`,
    `(${has.join(' && ')} ? ${plain} >= 2 : ${!required})`,
    `(${has.join(' && ')} ? ${plain} : ${required ? 0 : 2}) >= 2`,
    `!(${optional}.orValue(${required ? 0 : 2}) in [0, 1])`,
    ...(required
      ? [
          `(${has.join(' && ')} && ${plain} >= 2)`,
          `(${optional}.hasValue() && ${plain} > 1) == true`,
          `${plain} >= 2`,
        ]
      : [
          `(!${has.join(' || !')} || ${plain} >= 2)`,
          `!(${has.join(' && ')} && ${plain} < 2)`,
          `(!${optional}.hasValue() || ${optional}.value() > 1)`,
        ]),
  ];
}

/** Ways to say that every item is. Only `all` and `exists` let an error in one item stand beside the others. */
const LOOPS: ((list: string, name: string, sound: string) => string)[] = [
  (list, name, sound) => `(${list}).all(${name}, ${sound})`,
  (list, name, sound) => `!(${list}).exists(${name}, !(${sound}))`,
  (list, name, sound) => `(${list}).all(i${name}, ${name}, ${sound})`,
  (list, name, sound) => `(size(${list}) == 0 || (${list}).all(${name}, ${sound}))`,
  (list, name, sound) => `size((${list}).filter(${name}, !(${sound}))) == 0`,
  (list, name, sound) => `(${list}).filter(${name}, !(${sound})).map(${name}, 1) == []`,
  (list, name, sound) => `!((${list}).filter(${name}, !(${sound})).size() > 0)`,
  (list, name, sound) => `(${list}).filter(${name}, ${sound}).size() == (${list}).size()`,
  (list, name, sound) => `(${list}).filter(${name}, !(${sound})).all(${name}, false)`,
];

const written = fc
  .record({
    list: fc.constantFrom('containers', 'containers', 'ports', 'volumes'),
    required: fc.boolean(),
    picks: fc.array(fc.nat(1000), { minLength: 6, maxLength: 6 }),
  })
  .map(({ list, required, picks }) => {
    let turn = 0;
    const pick = (choices) => choices[picks[turn++] % choices.length];
    const check = { list, required, path: pick(LISTS[list].paths).split('.') };
    const sound = pick(tests(check));
    const loops = sound.startsWith('x.') && !sound.includes('?') ? LOOPS.slice(0, 4) : LOOPS;
    const expression = LISTS[list]
      .loops(pick(CONTAINERS))
      .reduceRight((inner, [name, range]) => pick(loops)(range, name, inner), sound);
    return { check, expression };
  });

const value = fc.constantFrom(undefined, 0, 1, 2, 3);
const some = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const named = (item, maxLength, minLength = 0) =>
  fc.uniqueArray(item, { selector: (it: Loose) => it.name ?? it.containerPort, minLength, maxLength });
const port = fc.record({ containerPort: fc.constantFrom(80, 81, 82), hostPort: value });
const aContainer = fc.record({
  name: fc.constantFrom(...'abcde'),
  image: fc.constantFrom('app:1', 'app:2'),
  securityContext: some(
    fc.record({ runAsUser: value, runAsGroup: value, readOnlyRootFilesystem: some(fc.boolean()) }),
  ),
  resources: some(fc.record({ limits: some(fc.record({ cpu: value, memory: value })) })),
  ports: some(named(port, 2)),
});
const volume = fc.record({
  name: fc.constantFrom(...'uvw'),
  configMap: some(fc.record({ defaultMode: value, optional: fc.boolean() })),
});
const specs = fc.record({
  containers: named(aContainer, 3, 1),
  initContainers: some(named(aContainer, 2)),
  volumes: some(named(volume, 2)),
});

const SOUND = {
  name: 'side',
  securityContext: { runAsUser: 5, runAsGroup: 5 },
  resources: { limits: { cpu: 5 } },
  ports: [{ containerPort: 9, hostPort: 5 }],
};

/** Each takes something of another Pod, `donor`. */
const EDITS: Record<string, (spec: Loose, donor: Loose, at: number) => unknown> = {
  'add a sound container': (spec, _, at) => spec.containers.splice(at, 0, SOUND),
  'add a sound init container': (spec) => (spec.initContainers ??= []).unshift(SOUND),
  'add a sound volume': (spec) =>
    (spec.volumes ??= []).unshift({ name: 'side', configMap: { defaultMode: 5 } }),
  'add a container': (spec, donor, at) =>
    spec.containers.splice(at, 0, { ...donor.containers[0], name: 'new' }),
  'remove a container': (spec, _, at) => spec.containers.length > 1 && spec.containers.splice(at, 1),
  'reverse the lists': (spec) =>
    [spec.containers, spec.volumes, spec.containers[0].ports].map((it) => it?.reverse()),
  'rename a container': (spec) => (spec.containers[0].name = 'new'),
  'move a container to the init containers': (spec) =>
    spec.containers.length > 1 && (spec.initContainers = [spec.containers.pop()]),
  ...Object.fromEntries(
    ['image', 'securityContext', 'resources', 'ports'].map((key) => [
      `replace ${key}`,
      (spec, donor) => (spec.containers[0][key] = donor.containers[0][key]),
    ]),
  ),
  ...Object.fromEntries(
    ['volumes', 'initContainers'].map((key) => [`replace ${key}`, (spec, donor) => (spec[key] = donor[key])]),
  ),
};

const plain = (it) => JSON.parse(JSON.stringify(it));

test('a write is tolerated exactly when it has no new or changed offence', async () => {
  const seen = { tolerated: 0, refused: 0 };
  const edits = fc.array(fc.tuple(specs, fc.constantFrom(...Object.keys(EDITS)), specs, fc.nat(2)), {
    minLength: 10,
    maxLength: 10,
  });
  const property = fc.asyncProperty(
    fc.array(written, { minLength: 1, maxLength: 2 }),
    fc.boolean(),
    fc.constantFrom('Pod', 'Deployment'),
    edits,
    async (parts, inVariables, kind, trials) => {
      const variables = [
        { name: 'containers', expression: CONTAINERS[0] },
        ...parts.map(({ expression }, at) => ({ name: `part${at}`, expression })),
      ];
      const expression = parts
        .map((it, at) => (inVariables ? `variables.part${at}` : it.expression))
        .join(' && ');
      const { write } = occupied(denying('rule', `${expression} && true`, undefined, { variables }));
      const checks = parts.map(({ check }) => check);
      for (const [spec, edit, donor, at] of trials) {
        const [before, after] = [plain(spec), plain(spec)];
        EDITS[edit](after, plain(donor), at);
        const [old, now] = [offencesOf(checks, before), offencesOf(checks, after)];
        const { allowed, findings } = await write(inShop(kind, 'web', plain(after)), {
          old: inShop(kind, 'web', before),
        });
        const story = JSON.stringify({ parts, edit, before, after, findings });
        expect(findings.length > 0, story).toBe(now.size > 0);
        expect(allowed, story).toBe([...now].every((it) => old.has(it)));
        if (old.size > 0 && now.size > 0) seen[allowed ? 'tolerated' : 'refused']++;
      }
    },
  );
  const { OFFENCE_SEED = 7, OFFENCE_COUNT = 100 } = process.env;
  await fc.assert(property, {
    seed: Number(OFFENCE_SEED),
    numRuns: Number(OFFENCE_COUNT),
    endOnFailure: true,
  });
  expect(Math.min(seen.tolerated, seen.refused)).toBeGreaterThan(50);
});

test('a denial names the same fields whether or not its offences are to be compared', async () => {
  let named = 0;
  const property = fc.asyncProperty(
    fc.array(written, { minLength: 1, maxLength: 2 }),
    fc.constantFrom(' && ', ' || '),
    specs,
    async (parts, operator, spec) => {
      const expression = parts.map((it) => it.expression).join(operator);
      const variables = [{ name: 'containers', expression: CONTAINERS[0] }];
      const { write } = occupied(denying('rule', `(${expression}) && true`, undefined, { variables }), {});
      const pod = inShop('Pod', 'web', plain(spec));
      const { findings } = await write(pod, { forClient: true });
      expect(findings).toEqual((await write(pod)).findings);
      if (findings[0]?.fields) named++;
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 150 });
  expect(named).toBeGreaterThan(30);
});
