import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Namespace } from '../../src/scope/namespace.js';
import { stateOf } from '../../src/tenants/states.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { figure, spread, table, type Target } from '../harness/figures.js';
import { drive, type Round } from '../harness/load.js';
import { cpuMicros } from '../harness/proc.js';
import { createNamespaces, inParallel, tenantNames, type Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import { startFloor } from '../harness/peers.js';
import { startScopegate, type Server } from '../harness/servers.js';
import { MANAGED, mix, range } from '../harness/workload.js';

const SETTLE_MS = 1000;
/** The API server makes a few of its own. */
const IDLE_CALLS = 5;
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

/** What the API server has answered, less watches, the Lease and what is no resource. */
async function apiCalls(plane: ControlPlane): Promise<number> {
  const lines = ((await plane.get('/metrics')) as string).split('\n');
  return lines
    .filter(
      (line) =>
        line.startsWith('apiserver_request_total{') && !/verb="WATCH"|[{,]resource="(?:leases)?"/.test(line),
    )
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

interface Times {
  seconds: number;
  labellingSeconds: number;
  newcomerSeconds: number;
  /** Tenants not yet Active when the newcomer was labelled. */
  backlog: number;
}

interface Crowd {
  plane: ControlPlane;
  ours: Server;
  /** Labels them all, and then the newcomer. */
  onboard(): Promise<Times>;
  /** Checks that each got its objects, and stops everything. */
  finish(): Promise<void>;
}

/** On a new control plane and a new replica, so that no size profits from another's warm-up. */
async function crowd(rig: Rig, size: number, perSecond?: number): Promise<Crowd> {
  const plane = await rig.cluster();
  const templates = Object.values(TEMPLATES).map((template) => JSON.stringify(template));
  const config = { tenants: { templates: [rig.write('tenant.yaml', templates.join('\n---\n'))], perSecond } };
  const [early, names] = [tenantNames(rig.pick(100, 3), 'early'), tenantNames(size)];
  await createNamespaces(plane, early);
  await createNamespaces(plane, [...names, 'newcomer'], {});
  const active = await watchActive(rig, plane);
  const allActive = (wanted: string[]): Promise<boolean> =>
    eventually(() => wanted.every((name) => active.has(name)), 300_000);
  const secondsTo = (wanted: string[], from: number): number =>
    (Math.max(...wanted.map((name) => active.get(name) ?? NaN)) - from) / 1000;
  const ours = await startScopegate(rig, plane, { config });
  await allActive(early);
  await sleep(SETTLE_MS);

  return {
    plane,
    ours,
    async onboard() {
      const began = performance.now();
      await inParallel(names, (name) => plane.label(name, MANAGED));
      const backlog = names.filter((name) => !active.has(name)).length;
      const labelled = performance.now();
      await plane.label('newcomer', MANAGED);
      await allActive([...names, 'newcomer']);
      return {
        seconds: secondsTo(names, began),
        labellingSeconds: (labelled - began) / 1000,
        newcomerSeconds: secondsTo(['newcomer'], labelled),
        backlog,
      };
    },
    async finish() {
      for (const path of Object.keys(TEMPLATES)) {
        const { items } = await plane.get(`${path}?fieldSelector=metadata.name=${metadata.name}`);
        const served = new Set(items.map((item: Namespace) => item.metadata.namespace));
        const lacking = names.find((name) => !served.has(name));
        if (lacking) throw new Error(`${lacking} is Active, but has nothing in ${path}`);
      }
      await rig.stop();
    },
  };
}

/** With no pace and no reviews, what one tenant costs, until the replica has gone quiet. */
async function cost(
  rig: Rig,
  size: number,
): Promise<{ size: number; seconds: number; calls: number; cpuMs: number }> {
  const { plane, ours, onboard, finish } = await crowd(rig, size, 1e6);
  const [calls, cpu] = [await apiCalls(plane), cpuMicros(ours.process.pid)];
  const { seconds } = await onboard();
  for (
    let [last, now] = [0, await apiCalls(plane)];
    now - last > IDLE_CALLS;
    [last, now] = [now, await apiCalls(plane)]
  )
    await sleep(SETTLE_MS);
  const tenants = size + 1;
  const cpuMs = (cpuMicros(ours.process.pid) - cpu) / 1000 / tenants;
  // One call for each was its labelling.
  const result = { size, seconds, cpuMs, calls: ((await apiCalls(plane)) - calls) / tenants - 1 };
  await finish();
  return result;
}

type Beside = Times & Record<'before' | 'during', [Round, Round]>;

/** At the default pace. Each pair of rounds is Scopegate's and the floor's, in the same seconds. */
async function beside(rig: Rig, size: number): Promise<Beside> {
  const { ours, onboard, finish } = await crowd(rig, size);
  const floor = await startFloor(rig);
  const reviews = mix('shop');
  for (const server of [ours, floor]) await drive({ server, reviews }, rig.pick(1.5, 0.2));
  const probe = (until: number | AbortSignal): Promise<[Round, Round]> => {
    const paced = (server: Server): Promise<Round> => drive({ server, reviews, rate: 200 }, until);
    return Promise.all([paced(ours), paced(floor)]);
  };
  const before = await probe(rig.pick(4, 0.5));
  const done = new AbortController();
  const [during, times] = await Promise.all([probe(done.signal), onboard().finally(() => done.abort())]);
  await finish();
  return { before, during, ...times };
}

export const onboarding: Scenario = async (rig) => {
  const few = await cost(rig, rig.pick(100, 10));
  const many = await cost(rig, rig.pick(1000, 40));
  // A p99 rests on the few seconds of labelling, so one run says little.
  const runs: Beside[] = [];
  for (const _ of range(rig.pick(3, 1))) runs.push(await beside(rig, many.size));
  const each = (measure: (run: Beside) => number): string => spread(runs.map(measure));
  const against = `${figure(many.size)} against ${few.size}`;
  const targets: Omit<Target, 'bound'>[] = [
    { what: `API calls per tenant, ${against}`, values: [many.calls / few.calls], unit: '×', target: 1.25 },
    { what: `CPU per tenant, ${against}`, values: [many.cpuMs / few.cpuMs], unit: '×', target: 1.25 },
    {
      what: 'a namespace labelled behind the crowd is Active',
      values: runs.map((it) => it.newcomerSeconds),
      unit: ' s',
      target: 5,
    },
    {
      what: "admission p99 while onboarding, over the floor's",
      values: runs.map(({ during }) => during[0].p99 / during[1].p99),
      unit: '×',
      target: 2,
    },
  ];
  return {
    blocks: [
      table(
        ['tenants, unpaced', 'all Active, s', 'API calls each', 'CPU each, ms'],
        [few, many].map((it) => [it.size, it.seconds, it.calls, it.cpuMs].map(figure)),
      ),
      table(
        ['tenants, paced', 'all labelled, s', 'all Active, s', 'newcomer Active, s', 'tenants ahead of it'],
        [
          [
            figure(many.size),
            ...(['labellingSeconds', 'seconds', 'newcomerSeconds', 'backlog'] as const).map((key) =>
              each((it) => it[key]),
            ),
          ],
        ],
      ),
      table(
        ['reviews beside them', 'p50 before, ms', 'p50 during', 'p99 before', 'p99 during'],
        ([0, 1] as const).map((at) => [
          at === 0 ? 'Scopegate' : 'floor',
          ...(['p50', 'p99'] as const).flatMap((p) => [
            each((it) => it.before[at][p]),
            each((it) => it.during[at][p]),
          ]),
        ]),
      ),
    ],
    targets: targets.map((target) => ({ ...target, bound: 'at most' })),
  };
};
