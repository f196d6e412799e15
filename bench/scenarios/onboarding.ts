import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import type { Namespace } from '../../src/scope/namespace.js';
import { stateOf } from '../../src/tenants/states.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { figure, table, type Target } from '../harness/figures.js';
import { drive, type Round } from '../harness/load.js';
import { createNamespaces, inParallel, tenantNames, type Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startFloor, startScopegate, type Server } from '../harness/servers.js';
import { MANAGED, mix } from '../harness/workload.js';

const RBAC = 'rbac.authorization.k8s.io';
const metadata = { name: 'deployer' };
const TEMPLATES = {
  '/api/v1/serviceaccounts': { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
  [`/apis/${RBAC}/v1/roles`]: {
    apiVersion: `${RBAC}/v1`,
    kind: 'Role',
    metadata,
    rules: [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['get', 'list', 'create', 'patch'] }],
  },
  [`/apis/${RBAC}/v1/rolebindings`]: {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'Role', ...metadata },
    subjects: [{ kind: 'ServiceAccount', namespace: '${namespace}', ...metadata }],
  },
};

/** When each namespace was first seen Active. A watch, since polling would load what is being measured. */
async function watchActive(rig: Rig, plane: ControlPlane): Promise<Map<string, number>> {
  const call = get(`https://127.0.0.1:${plane.port}/api/v1/namespaces?watch=1&resourceVersion=0`, {
    ca: plane.certificate,
    headers: { authorization: `Bearer ${plane.tokens.admin}` },
  });
  rig.defer(async () => call.destroy());
  const [input] = (await once(call, 'response')) as [IncomingMessage];
  const active = new Map<string, number>();
  const lines = createInterface({ input }).on('line', (line) => {
    const { object } = JSON.parse(line) as { object: Namespace };
    if (stateOf(object, 'scopegate') === 'Active' && !active.has(object.metadata.name))
      active.set(object.metadata.name, performance.now());
  });
  // Ending the watch is an error to Node. One that ends early shows as a tenant that never turns Active.
  lines.on('error', () => {});
  return active;
}

interface Wave {
  size: number;
  seconds: number;
  newcomerSeconds: number;
  /** Tenants not yet Active when the newcomer was labelled. */
  backlog: number;
  /** Scopegate's, then the floor's. */
  before: [Round, Round];
  during: [Round, Round];
}

/** On a new control plane and a new replica, so that no size profits from another's warm-up. */
async function wave(rig: Rig, size: number): Promise<Wave> {
  const plane = await rig.cluster();
  const templates = Object.values(TEMPLATES).map((template) => JSON.stringify(template));
  const config = { tenants: { templates: [rig.write('tenant.yaml', templates.join('\n---\n'))] } };
  const [early, names] = [tenantNames(rig.pick(100, 3), 'early'), tenantNames(size)];
  await createNamespaces(plane, early);
  await createNamespaces(plane, [...names, 'newcomer'], {});
  const active = await watchActive(rig, plane);
  const allActive = (wanted: string[]): Promise<boolean> =>
    eventually(() => wanted.every((name) => active.has(name)), 300_000);
  const secondsTo = (wanted: string[], from: number): number =>
    (Math.max(...wanted.map((name) => active.get(name) ?? NaN)) - from) / 1000;

  const [ours, floor] = [await startScopegate(rig, plane, { config }), await startFloor(rig)];
  await allActive(early);
  const reviews = mix('shop');
  for (const server of [ours, floor]) await drive({ server, reviews }, rig.pick(1.5, 0.2));
  const probe = (until: number | AbortSignal): Promise<[Round, Round]> => {
    const paced = (server: Server): Promise<Round> => drive({ server, reviews, rate: 200 }, until);
    return Promise.all([paced(ours), paced(floor)]);
  };
  const before = await probe(rig.pick(4, 0.5));

  const done = new AbortController();
  async function onboard(): Promise<Omit<Wave, 'size' | 'before' | 'during'>> {
    const began = performance.now();
    await inParallel(names, (name) => plane.label(name, MANAGED));
    const backlog = names.filter((name) => !active.has(name)).length;
    const labelled = performance.now();
    await plane.label('newcomer', MANAGED);
    await allActive([...names, 'newcomer']);
    return { seconds: secondsTo(names, began), newcomerSeconds: secondsTo(['newcomer'], labelled), backlog };
  }
  const [during, times] = await Promise.all([probe(done.signal), onboard().finally(() => done.abort())]);

  for (const path of Object.keys(TEMPLATES)) {
    const { items } = await plane.get(`${path}?fieldSelector=metadata.name=${metadata.name}`);
    const served = new Set(items.map((item: Namespace) => item.metadata.namespace));
    const lacking = names.find((name) => !served.has(name));
    if (lacking) throw new Error(`${lacking} is Active, but has nothing in ${path}`);
  }
  await rig.stop();
  return { size, before, during, ...times };
}

export const onboarding: Scenario = async (rig) => {
  const few = await wave(rig, rig.pick(250, 10));
  const many = await wave(rig, rig.pick(1000, 40));
  const perTenant = ({ seconds, size }: Wave): number => (1000 * seconds) / size;
  const targets: Omit<Target, 'bound'>[] = [
    {
      what: `time per tenant, ${figure(many.size)} against ${few.size}`,
      values: [perTenant(many) / perTenant(few)],
      unit: '×',
      target: 1.25,
    },
    {
      what: 'a namespace labelled meanwhile is Active',
      values: [many.newcomerSeconds],
      unit: ' s',
      target: 5,
    },
    {
      what: 'admission p99 while onboarding, over before',
      values: [many.during[0].p99 / many.before[0].p99],
      unit: '×',
      target: 2,
    },
  ];
  return {
    blocks: [
      table(
        ['tenants', 'all Active, s', 'per tenant, ms', 'newcomer Active, s', 'tenants ahead of it'],
        [few, many].map((it) =>
          [it.size, it.seconds, perTenant(it), it.newcomerSeconds, it.backlog].map(figure),
        ),
      ),
      table(
        [
          `reviews beside ${figure(many.size)} tenants`,
          'p50 before, ms',
          'p50 during',
          'p99 before',
          'p99 during',
        ],
        ([0, 1] as const).map((at) => {
          const [before, during] = [many.before[at], many.during[at]];
          return [
            at === 0 ? 'Scopegate' : 'floor',
            ...[before.p50, during.p50, before.p99, during.p99].map(figure),
          ];
        }),
      ),
    ],
    targets: targets.map((target) => ({ ...target, bound: 'at most' })),
  };
};
