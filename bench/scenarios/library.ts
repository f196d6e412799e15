import { guessResource } from '../../src/kube/resources.js';
import { manifestFiles, readManifests } from '../../src/manifests/files.js';
import { isTestFile } from '../../src/rules/loading/library-files.js';
import type { KubeObject } from '../../src/runtime/object.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { ratios, table } from '../harness/figures.js';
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
import { ownLibrary, ownWrites } from '../harness/library.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { bindingOf } from '../harness/workload.js';

const MANAGED = 'on-managed';
const PATIENCE_MS = 120_000;

type Send = () => Promise<{ status: number }>;

interface Spec {
  policyName?: string;
  matchResources?: object;
  matchConstraints: { resourceRules: { resources: string[] }[] };
}

const specOf = ({ spec }: KubeObject): Spec => spec as Spec;
const isPolicy = ({ kind }: KubeObject): boolean => kind === 'ValidatingAdmissionPolicy';
const isBinding = ({ kind }: KubeObject): boolean => kind === 'ValidatingAdmissionPolicyBinding';
const objectsIn = (folder: string): KubeObject[] =>
  readManifests(manifestFiles([folder]).filter((file) => !isTestFile(file))).map(({ object }) => object);

function pathOf(object: KubeObject, namespace: string): string {
  const { apiVersion, plural, namespaced } = guessResource(object);
  const root = apiVersion.includes('/') ? '/apis' : '/api';
  return `${root}/${apiVersion}/${namespaced ? `namespaces/${namespace}/` : ''}${plural}`;
}

const placed = (object: KubeObject, name = object.metadata.name): object => ({
  ...object,
  metadata: { ...object.metadata, name, namespace: undefined },
});

class DeploymentLane extends Lane {
  static deployment: KubeObject;

  override async create(plane: ControlPlane): Promise<number> {
    const { deployment } = DeploymentLane;
    const body = JSON.stringify(placed(deployment, 'timed'));
    const began = performance.now();
    await plane.must('POST', `${pathOf(deployment, this.namespace)}?dryRun=All`, body);
    return performance.now() - began;
  }
}

/** The API server does not judge a template by a policy on Pods, so such a policy is rewritten for Deployments. */
function forDeployments(policy: KubeObject): object | undefined {
  const { matchConstraints } = specOf(policy);
  const names = (resource: string): boolean =>
    matchConstraints.resourceRules.some(
      ({ resources }) => resources.includes(resource) || resources.includes('*'),
    );
  if (names('deployments')) return policy;
  if (!names('pods')) return undefined;
  const text = JSON.stringify(policy.spec).replace(
    /\bobject\.(?=\??(?:spec|metadata(?!\.\??namespace))\b)/g,
    'object.spec.template.',
  );
  const entry = {
    apiGroups: ['apps'],
    apiVersions: ['v1'],
    operations: ['CREATE'],
    resources: ['deployments'],
  };
  return {
    ...policy,
    spec: { ...JSON.parse(text), matchConstraints: { ...matchConstraints, resourceRules: [entry] } },
  };
}

/** Resolves to the number of policies that judge a Deployment in the namespace `native`. */
async function runNatively(plane: ControlPlane, documents: KubeObject[]): Promise<number> {
  const bind = (binding: object): Promise<unknown> =>
    plane.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding);
  const namespaceSelector = only('native');
  let count = 0;
  for (const policy of documents.filter(isPolicy)) {
    const native = forDeployments(policy);
    // One that uses Scopegate's own functions is refused, and left out.
    if (
      !native ||
      (await plane.request('POST', `${ADMISSION}/validatingadmissionpolicies`, native)).status !== 201
    )
      continue;
    count++;
    for (const binding of documents.filter(
      (it) => isBinding(it) && specOf(it).policyName === policy.metadata.name,
    )) {
      const spec = specOf(binding);
      await bind({
        ...binding,
        spec: { ...spec, matchResources: { ...spec.matchResources, namespaceSelector } },
      });
    }
  }
  // The API server loads policies in order, so once this one bites they all do.
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] },
  ];
  const spec = { matchConstraints: { resourceRules }, validations: [{ expression: 'false' }] };
  const last = { metadata: { name: 'bench-last' }, spec };
  await plane.must('POST', `${ADMISSION}/validatingadmissionpolicies`, last);
  await bind(bindingOf(last, { namespaceSelector }));
  const secrets = '/api/v1/namespaces/native/secrets?dryRun=All';
  await eventually(
    async () => (await plane.request('POST', secrets, { metadata: last.metadata })).status === 422,
    PATIENCE_MS,
  );
  return count;
}

/** A whole library in force at once, with every binding set to Deny: what the screen saves, and what outlasts an outage. */
export const library: Scenario = async (rig) => {
  const { library: folder, writes: given } = rig.options;
  const documents = (folder ? objectsIn(folder) : ownLibrary()).map((it) =>
    isBinding(it) ? { ...it, spec: { ...specOf(it), validationActions: ['Deny'] } } : it,
  );
  const objects = given ? objectsIn(given) : ownWrites();
  const plane = await rig.cluster();
  plane.startControllerManager();
  const lanes = [
    new DeploymentLane('no checks', 'bare'),
    new DeploymentLane('the library, native', 'native'),
    new DeploymentLane('the library, screen on', MANAGED),
  ] as const;
  const [bare, native, screened] = lanes;
  await createNamespaces(plane, [...lanes]);
  await plane.takesPods(MANAGED);
  await plane.must('POST', `/api/v1/namespaces/${MANAGED}/serviceaccounts`, {
    metadata: { name: 'checkout' },
  });

  const address = await service(plane, 'on');
  const config = {
    instance: 'on',
    scope: { exclude: foreignTo('on', [...lanes]) },
    registration: { service: { name: 'on', port: address.port }, screen: true },
    enforcement: { workloads: true },
  };
  const replica = await startScopegate(rig, plane, { config, address, documents });
  const judged = await runNatively(plane, documents);

  // A write is sound if the running replica admits it. What is stored is then updated too.
  const sound: { kind: string; send: Send }[] = [];
  const refused: Send[] = [];
  const stored: KubeObject[] = [];
  let refusal = '';
  for (const [index, object] of objects.entries()) {
    const path = pathOf(object, MANAGED);
    const create: Send = () => plane.request('POST', `${path}?dryRun=All`, placed(object, `new-${index}`));
    const update: Send = () =>
      plane.request('PATCH', `${path}/old-${index}?dryRun=All`, { metadata: { labels: { release: '2' } } });
    const { status, body } = await plane.request('POST', path, placed(object, `old-${index}`));
    if (/denied the request/.test(body.message ?? '')) refused.push(create);
    if (status !== 201 && object.kind === 'Deployment') refusal ||= body.message;
    if (status !== 201) continue;
    stored.push(object);
    for (const send of [create, update])
      if ((await send()).status < 300) sound.push({ kind: object.kind, send });
  }
  const deployment = stored.find(({ kind }) => kind === 'Deployment');
  if (!deployment)
    throw new Error(`no Deployment passes the library; give one in the folder of --writes. ${refusal}`);
  DeploymentLane.deployment = deployment;
  const calls = await measure(rig, plane, [...lanes]);

  await replica.stop();
  const kinds = new Map<string, { sound: number; admitted: number }>();
  for (const { kind, send } of sound) {
    const counts = kinds.get(kind) ?? { sound: 0, admitted: 0 };
    kinds.set(kind, {
      sound: counts.sound + 1,
      admitted: counts.admitted + Number((await send()).status < 300),
    });
  }
  const survivors = [...kinds.values()].reduce((sum, { admitted }) => sum + admitted, 0);
  let slipped = 0;
  for (const send of refused) slipped += Number((await send()).status < 300);

  const { gitVersion } = await plane.get('/version');
  const size = documents.filter(isPolicy).length;
  return {
    blocks: [
      laneTable(bare, [...lanes]),
      `A compliant Deployment on Kubernetes ${gitVersion}. ${judged} of the ${size} policies check it natively. ${calls}`,
      table(
        ['kind', 'compliant writes', 'admitted with no replica'],
        [...kinds].map(([kind, counts]) => [kind, `${counts.sound}`, `${counts.admitted}`]),
      ),
    ],
    targets: [
      {
        what: `of ${sound.length} compliant writes under ${size} policies, admitted with no replica`,
        values: [(100 * survivors) / sound.length],
        unit: '%',
        bound: 'at least',
        target: 80,
        stretch: 95,
      },
      {
        what: `of ${refused.length} violating writes, admitted with no replica`,
        values: [slipped],
        unit: '',
        bound: 'at most',
        target: 0,
      },
      {
        what: `added p50 of a compliant Deployment over native's, ${judged} policies, Kubernetes ${gitVersion}`,
        values: ratios(screened.over(bare), native.over(bare)),
        unit: '×',
        bound: 'at most',
        target: 1 / 4,
      },
    ],
  };
};
