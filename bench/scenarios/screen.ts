import { join } from 'node:path';
import type { ConfigInput } from '../../src/config/schema.js';
import { readManifests } from '../../src/manifests/files.js';
import { readPresets } from '../../src/rules/loading/presets.js';
import { SOUND } from '../../test/rules/generated-pods.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { ROOT } from '../../test/support/tools.js';
import { ratios, spread, table, type Target } from '../harness/figures.js';
import {
  ADMISSION,
  createNamespaces,
  foreignTo,
  Lane,
  laneTable,
  measure,
  only,
  service,
} from '../harness/lanes.js';
import type { LaneOptions } from '../harness/lanes.js';
import { drive } from '../harness/load.js';
import type { Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate, type Server } from '../harness/servers.js';
import { bindingOf, MANAGED, mix, MIX, pod, policies, range, type Policy } from '../harness/workload.js';

const RESTRICTED = { 'pod-security-restricted': 'Deny' } as const;

/** The mix's Pod, made to pass the restricted preset too. */
function restricted(namespace: string, index: number): object {
  const made = pod(namespace, index) as { spec: Record<'containers' | 'initContainers', object[]> };
  for (const container of [...made.spec.containers, ...made.spec.initContainers])
    Object.assign(container, { securityContext: SOUND });
  return made;
}

const sound: LaneOptions = { choose: (call) => call - (call % 2), make: restricted };
const violating: LaneOptions = { choose: (call) => call * 10 + 9 };

async function runNatively(plane: ControlPlane, all: Policy[], namespace: string): Promise<void> {
  for (const { metadata, spec } of all) {
    const policy = { metadata: { name: `${namespace}-${metadata.name}` }, spec };
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicies`, policy);
    const binding = bindingOf(policy, { namespaceSelector: only(namespace) });
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding);
  }
}

const MUTATING = [
  '--feature-gates=MutatingAdmissionPolicy=true',
  '--runtime-config=admissionregistration.k8s.io/v1beta1=true',
];

/** What examples/policies/team-label.yaml does, as a JSON patch, which is native policy's cheaper form. */
async function mutateNatively(plane: ControlPlane, namespace: string): Promise<void> {
  const [path, metadata] = [`${ADMISSION}beta1/mutatingadmissionpolic`, { name: 'team-label' }];
  const expression = `[JSONPatch{op: 'add', path: '/metadata/labels/team', value: namespaceObject.metadata.labels.team}]`;
  await plane.must('POST', `${path}ies`, {
    metadata,
    spec: {
      matchConstraints: {
        resourceRules: [
          { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] },
        ],
      },
      matchConditions: [{ name: 'unset', expression: '!has(object.metadata.labels.team)' }],
      reinvocationPolicy: 'IfNeeded',
      mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression } }],
    },
  });
  await plane.must('POST', `${path}ybindings`, {
    metadata,
    spec: { policyName: metadata.name, matchResources: { namespaceSelector: only(namespace) } },
  });
}

/** Resolves to the replica that screens the five checks. */
async function startContestants(rig: Rig, plane: ControlPlane, lanes: Lane[]): Promise<Server> {
  async function start(
    instance: string,
    screen: boolean,
    documents?: object[],
    more?: ConfigInput,
  ): Promise<Server> {
    const address = await service(plane, instance);
    const registration = { service: { name: instance, port: address.port }, screen };
    const config = { instance, scope: { exclude: foreignTo(instance, lanes) }, registration, ...more };
    const server = await startScopegate(rig, plane, { config, address, documents });
    if (!more) await drive({ server, reviews: mix(`${instance}-managed`) }, rig.pick(2, 0.2));
    return server;
  }
  const common = [
    ...policies().flatMap((policy) => [
      policy,
      bindingOf(policy, { namespaceSelector: { matchLabels: MANAGED } }),
    ]),
    ...readManifests([join(ROOT, 'examples/policies/team-label.yaml')]).map(({ object }) => object),
  ];
  await start('off', false);
  await start('common', false, common);
  await start('both', true, common);
  await start('preset', true, [], { presets: RESTRICTED });
  await runNatively(plane, policies(), 'native');
  await runNatively(plane, policies(), 'mutated');
  await mutateNatively(plane, 'mutated');
  const controls = readPresets(RESTRICTED).filter(
    ({ object }) => object.kind === 'ValidatingAdmissionPolicy',
  );
  await runNatively(
    plane,
    controls.map(({ object }) => object as unknown as Policy),
    'controls',
  );
  for (const namespace of ['native', 'mutated', 'controls', 'preset-managed']) {
    const path = `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
    await eventually(async () =>
      /denied/.test((await plane.request('POST', path, pod(namespace, 9))).body.message),
    );
  }
  for (const namespace of ['mutated', 'common-managed', 'both-managed']) {
    await plane.label(namespace, { team: 'retail' });
    const path = `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
    await eventually(async () => (await plane.must('POST', path, pod(namespace, 0))).metadata.labels.team);
  }
  return start('on', true);
}

export const screen: Scenario = async (rig) => {
  const plane = await rig.cluster(MUTATING);
  plane.startControllerManager();
  const named = {
    bare: new Lane('no checks', 'bare', sound),
    native: new Lane('five policies, native', 'native', sound),
    off: new Lane('five policies, screen off, managed', 'off-managed', sound),
    offOutside: new Lane('five policies, screen off, unmanaged', 'off-unmanaged', sound),
    on: new Lane('five policies, screen on, managed', 'on-managed', sound),
    onOutside: new Lane('five policies, screen on, unmanaged', 'on-unmanaged', sound),
    refusedOff: new Lane('a violating Pod, screen off', 'off-managed', violating),
    refusedOn: new Lane('a violating Pod, screen on', 'on-managed', violating),
    mutated: new Lane('with a namespaceSelector and a mutation, native', 'mutated', sound),
    common: new Lane('with a namespaceSelector and a mutation, screen off', 'common-managed', sound),
    both: new Lane('with a namespaceSelector and a mutation, screen on', 'both-managed', sound),
    controls: new Lane('restricted preset, native', 'controls', sound),
    preset: new Lane('restricted preset, screen on, managed', 'preset-managed', sound),
    presetOutside: new Lane('restricted preset, screen on, unmanaged', 'preset-unmanaged', sound),
  };
  const { bare } = named;
  const lanes = Object.values(named);
  await createNamespaces(plane, lanes);
  const screening = await startContestants(rig, plane, lanes);
  const calls = await measure(rig, plane, lanes);

  await screening.stop();
  const refusals = async (lane: Lane): Promise<number> => {
    let count = 0;
    for (const call of range(2 * MIX)) await lane.create(plane, call).catch(() => count++);
    return count;
  };
  const refused = (await refusals(named.on)) + (await refusals(named.onOutside));

  const share = (what: string, lane: Lane, native: Lane, target: number, stretch?: number): Target => ({
    what: `added p50 over native's, ${what}`,
    values: ratios(lane.over(bare), native.over(bare)),
    unit: '×',
    bound: 'at most',
    target,
    stretch,
  });
  return {
    blocks: [laneTable(bare, lanes), `Every Pod is compliant unless its row says otherwise. ${calls}`],
    published: table(
      ['checked by', 'added p50, ms'],
      lanes.filter((lane) => lane !== bare).map((lane) => [lane.label, spread(lane.over(bare))]),
    ),
    targets: [
      share('managed', named.on, named.native, 1 / 3, 1 / 8),
      share('unmanaged', named.onOutside, named.native, 1 / 3, 1 / 8),
      share('with a selector and a mutation', named.both, named.mutated, 1),
      share('restricted, managed', named.preset, named.controls, 1 / 2, 1 / 4),
      share('restricted, unmanaged', named.presetOutside, named.controls, 1 / 2, 1 / 4),
      {
        what: `of ${4 * MIX} compliant writes with no replica, refused`,
        values: [refused],
        unit: '',
        bound: 'at most',
        target: 0,
      },
      {
        what: 'p50 of a violating write, over the screen off',
        values: named.refusedOn.over(named.refusedOff),
        unit: ' ms',
        bound: 'at most',
        target: 1,
      },
    ],
  };
};
