import { join } from 'node:path';
import { requestFor } from '../../src/rules/request.js';
import { PODS } from '../../src/rules/workloads/kinds.js';
import { sleep } from '../../src/runtime/clock.js';
import { stateOf } from '../../src/tenants/states.js';
import { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { denyBad } from '../../test/support/fleet.js';
import * as hoards from '../../test/support/hoards.js';
import { licenseSecret, newVendor } from '../../test/support/licenses.js';
import { describePod, podOn } from '../../test/support/pod.js';
import { freePort } from '../../test/support/processes.js';
import { Replica, writeFiles } from '../../test/support/replica.js';
import type { Loose } from '../../test/support/workloads.js';
import { figure, table } from '../harness/figures.js';
import { peakRssMb, rssMb } from '../harness/proc.js';
import type { Scenario } from '../harness/scenario.js';
import { MANAGED } from '../harness/workload.js';
import * as dense from './dense.js';

const PATIENCE_MS = 900_000;
/** Ten times the hoard is 6.5 GB. The control plane cannot cache all that, nor keep reading it to size or compact it. */
const FRUGAL = [
  '--watch-cache=false',
  '--feature-gates=SizeBasedListCostEstimate=false',
  '--etcd-compaction-interval=0',
];
const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };

const onConfigMaps = (kind: string, spec: object): object => ({
  apiVersion: 'scopegate.dev/v1',
  kind,
  metadata: { name: kind.toLowerCase() },
  spec: {
    matchConstraints: {
      resourceRules: [
        { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['configmaps'] },
      ],
    },
    ...spec,
  },
});

const FILES = {
  'scopegate.yaml': {
    scope: { namespaceSelector: { matchLabels: MANAGED } },
    policies: ['policies.yaml'],
    modules: ['rules.mjs'],
    presets: { 'pod-security-baseline': 'Deny' },
    enforcement: { existing: 'tolerate' },
    live: { params: true },
    license: { product: 'acme-db', publicKeys: ['vendor.pem'], gateOnboarding: false },
    tenants: { templates: ['tenant.yaml'] },
  },
  'policies.yaml': [
    ...denyBad('no-bad'),
    ...dense.DENSE_POLICIES,
    onConfigMaps('LicenseRule', {}),
    onConfigMaps('ReferenceRule', {
      namespaces: "[namespaceObject.metadata.?annotations.?peer.orValue('')]",
    }),
  ],
  'rules.mjs': dense.DENSE_MODULE,
  'tenant.yaml': { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'deployer' } },
};

const reviewOf = (request: object): object => ({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request,
});

async function allows(replica: Replica): Promise<boolean> {
  const object = { metadata: { namespace: 'shop', name: 'x'.repeat(200) } };
  const request = requestFor(CONFIG_MAPS, { object }, { username: 'x'.repeat(2000) });
  return (await replica.post('/validate', reviewOf(request))).body.response.allowed;
}

/** The leader, with all that tenants can store against it present at once, and nobody reading its log. */
export const hoarding =
  (scale: number): Scenario =>
  async (rig) => {
    const count = (what: keyof typeof hoards.HOARD): number =>
      Math.ceil(hoards.HOARD[what] * rig.pick(scale, 0.02));
    if (scale > 1) process.env.GOGC = '20';
    const plane = await ControlPlane.start({ auditLog: true, flags: scale > 1 ? FRUGAL : [] });
    delete process.env.GOGC;
    rig.defer(() => plane.stop());
    await plane.createNamespace('scopegate-system');
    await plane.createNamespace('shop', MANAGED);
    await hoards.hoardConfigMaps(plane, count('configMaps'), { bad: 'yes' });
    await hoards.hoardServiceAccounts(plane, count('serviceAccounts'));
    await hoards.hoardNamespaces(plane, count('namespaces'));
    await hoards.hoardLicenses(plane, count('licenses'), MANAGED);
    const depart = await hoards.departingNamespaces(plane, count('departing'), MANAGED);

    await dense.hoardDense(plane);
    plane.startControllerManager({ workloads: true });

    const [vendor, port, pod] = [newVendor(), await freePort(), await podOn(plane)];
    const settings = { ...FILES['scopegate.yaml'], registration: { url: `https://127.0.0.1:${port}` } };
    const files = { ...FILES, 'scopegate.yaml': settings, 'vendor.pem': vendor.publicKey };
    const replica = await Replica.spawn({
      config: join(writeFiles(files, plane.dir), 'scopegate.yaml'),
      pod,
      port,
    });
    rig.defer(() => replica.stop());
    const { pid } = replica.process;
    replica.process.stallOutput();

    const rows: string[][] = [];
    let seen = 0;
    async function stage(name: string, work: () => Promise<unknown>): Promise<void> {
      const began = performance.now();
      await work();
      const seconds = (performance.now() - began) / 1000;
      const calls = plane.auditLog().filter(({ user }) => user.username === 'scopegate');
      const lists = calls
        .slice(seen)
        .filter(
          ({ verb, requestURI: uri }) =>
            verb === 'list' && /^\/api\/v1\/(?:secrets|configmaps)\?/.test(uri) && !uri.includes('continue='),
        );
      seen = calls.length;
      rows.push([name, ...[seconds, lists.length, rssMb(pid), peakRssMb(pid)].map(figure)]);
      // The run takes minutes, so it says how far it has come.
      console.error(rows.at(-1)?.join(' | '));
    }
    /** Reading the replica's memory fails at once if it has died. */
    async function until(condition: () => Promise<boolean>): Promise<void> {
      await eventually(async () => !replica.process.running() || (await condition()), PATIENCE_MS);
      rssMb(pid);
    }
    const inPhase = (phase: string): Promise<number> => replica.metric('scopegate_tenants', `"${phase}"`);

    await stage('ready', () => until(() => replica.isReady()));
    await stage('tenants onboarded', () =>
      until(async () => (await inPhase('Active')) === count('departing') + 2),
    );
    await stage(`${figure(count('configMaps'))} ConfigMaps of 1 MB audited, unlicensed`, async () => {
      await plane.label('hoard-configmaps', MANAGED);
      await until(async () => {
        const { items } = await plane.get('/api/v1/namespaces/hoard-configmaps/events');
        const active =
          stateOf(await plane.get('/api/v1/namespaces/hoard-configmaps'), 'scopegate') === 'Active';
        return active && JSON.stringify(items).includes('no-bad');
      });
    });
    await stage(`${figure(count('departing'))} namespaces departed`, async () => {
      await depart();
      await until(async () => (await inPhase('Removed')) === count('departing'));
    });
    await stage('1,000 unlicensed writes refused', async () => {
      for (let round = 0; round < rig.pick(20, 1); round++) {
        const verdicts = await Promise.all(Array.from({ length: 50 }, () => allows(replica)));
        if (verdicts.includes(true)) throw new Error('a write was allowed with no licence');
      }
    });
    await stage('a licence installed, and used at once', async () => {
      await plane.must(
        'POST',
        '/api/v1/namespaces/shop/secrets',
        licenseSecret('shop', 'real', await vendor.issue()),
      );
      if (!(await allows(replica))) throw new Error('junk hid a licence');
    });

    const tolerated = (): Promise<number> =>
      replica.metric('scopegate_open_violations', '"tolerated"').catch(() => 0);
    let statuses = {};
    await stage('dense objects in reviews, owners, params, lists and the audit', async () => {
      for (const name of [...dense.DENSE_TENANTS, 'quiet']) await plane.label(name, MANAGED);
      const post = async ({ namespace, object }: Loose): Promise<number> => {
        const request = { ...requestFor(PODS, { object }, {}), namespace };
        const { response } = (await replica.post('/validate', reviewOf(request))).body;
        return response.status?.code ?? 200;
      };
      statuses = await dense.floodDense(plane, post, rig.pick(6, 2));
      const violators = dense.DENSE_TENANTS.length * dense.VIOLATORS_EACH + dense.QUIET_DEPLOYMENTS;
      await until(async () => (await tolerated()) >= violators);
    });
    const flooded = performance.now();
    const workloadReads = (): number =>
      plane
        .auditLog()
        .filter(
          ({ user, verb, objectRef }) =>
            user.username === 'scopegate' &&
            verb !== 'watch' &&
            /^(?:pods|replicasets|deployments)$/.test(objectRef?.resource ?? ''),
        ).length;
    // What the flood left undecided is judged again in the next round.
    await until(async () => {
      const before = workloadReads();
      await sleep(25_000);
      return workloadReads() === before || performance.now() > flooded + 120_000;
    });
    const before = workloadReads();
    await stage(`a quiet minute, with ${dense.QUIET_DEPLOYMENTS} tolerated Deployments`, () => sleep(60_000));
    const quietReads = workloadReads() - before;

    const dropped = await replica.metric('scopegate_log_lines_dropped_total');
    return {
      blocks: [
        `The replica runs as in a pod: with ${describePod(pod)}.`,
        `Stored meanwhile: ${figure(count('serviceAccounts'))} ServiceAccounts and ${figure(count('namespaces'))} ` +
          `Namespaces of 250 KB, and ${figure(count('licenses'))} junk licences. Log lines dropped: ${figure(dropped)}.`,
        `Statuses of the dense writes: ${JSON.stringify(statuses)}.`,
        table(
          [
            'the leader',
            'took, s',
            'cluster-wide lists of Secrets or ConfigMaps',
            'RSS, MB',
            'peak so far, MB',
          ],
          rows,
        ),
      ],
      targets: [
        {
          what: 'peak RSS, whatever tenants store',
          values: [peakRssMb(pid)],
          unit: ' MB',
          bound: 'at most',
          target: 300,
        },
        {
          what: 'reads of workloads in a quiet minute',
          values: [quietReads],
          unit: '',
          bound: 'at most',
          target: 0,
        },
      ],
    };
  };
