import { readFileSync } from 'node:fs';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { freePort } from '../../test/support/processes.js';
import { differences, figure, median, percentile, spread, table } from '../harness/figures.js';
import { drive, rotated } from '../harness/load.js';
import type { Rig } from '../harness/rig.js';
import type { Scenario } from '../harness/scenario.js';
import {
  opaVersion,
  peerCertificate,
  startFloor,
  startOpa,
  startScopegate,
  type Address,
  type Server,
} from '../harness/servers.js';
import { bindingOf, flawOf, MANAGED, mix, MIX, pod, policies, range, verify } from '../harness/workload.js';
import { MODES } from './consistency.js';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

/** A namespace whose Pods one contestant alone judges. */
class Lane {
  readonly p50: number[] = [];
  readonly p99: number[] = [];

  constructor(
    readonly label: string,
    readonly namespace: string,
    readonly enforced = true,
  ) {}

  /** Milliseconds for one dry-run creation, which leaves etcd's noise out. */
  async create(plane: ControlPlane, index: number): Promise<number> {
    const body = JSON.stringify(pod(this.namespace, index));
    const began = performance.now();
    const answer = await plane.request('POST', `/api/v1/namespaces/${this.namespace}/pods?dryRun=All`, body);
    const took = performance.now() - began;
    verify(this.label, this.enforced ? flawOf(index) : undefined, answer.status === 201, answer.body.message);
    return took;
  }
}

const only = (namespace: string): object => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });

/** The server listens on the ClusterIP itself, so the API server calls it as in a cluster, with no proxy between. */
async function service(plane: ControlPlane, name: string): Promise<Address> {
  const port = await freePort();
  const manifest = { metadata: { name }, spec: { ports: [{ port }] } };
  const { spec } = await plane.must('POST', '/api/v1/namespaces/scopegate-system/services', manifest);
  return { host: spec.clusterIP, port };
}

async function register(rig: Rig, plane: ControlPlane, name: string, { port, path }: Server): Promise<void> {
  const caBundle = readFileSync((await peerCertificate(rig)).ca, 'base64');
  const webhook = {
    name: `${name}.example.com`,
    clientConfig: { service: { name, namespace: 'scopegate-system', port, path }, caBundle },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['pods'] }],
    namespaceSelector: only(name),
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
  await plane.must('POST', `${ADMISSION}/validatingwebhookconfigurations`, {
    metadata: { name },
    webhooks: [webhook],
  });
}

async function startContestants(rig: Rig, plane: ControlPlane, lanes: Lane[]): Promise<void> {
  const warmUp = (server: Server, namespace: string): Promise<unknown> =>
    drive({ server, reviews: mix(namespace) }, rig.pick(2, 0.2));
  for (const mode of MODES) {
    const address = await service(plane, mode);
    // Or its outside entry would catch the other lanes' Pods.
    const exclude = lanes.map(({ namespace }) => namespace).filter((name) => !name.startsWith(mode));
    const registration = { service: { name: mode, port: address.port } };
    const config = { instance: mode, scope: { consistency: mode, exclude }, registration };
    await warmUp(await startScopegate(rig, plane, { config, address }), `${mode}-managed`);
  }
  const peers = {
    floor: await startFloor(rig, await service(plane, 'floor')),
    opa: await startOpa(rig, { address: await service(plane, 'opa') }),
  };
  for (const [name, server] of Object.entries(peers)) {
    await register(rig, plane, name, server);
    await warmUp(server, name);
  }
  for (const policy of policies()) {
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicies`, policy);
    const binding = bindingOf(policy, { namespaceSelector: only('native') });
    await plane.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, binding);
  }
}

export const apiServer: Scenario = async (rig) => {
  const plane = await rig.cluster();
  const bare = new Lane('no checks', 'bare', false);
  const native = new Lane('native policy', 'native');
  const opa = new Lane('OPA', 'opa');
  const modes = MODES.flatMap((mode) => [
    new Lane(`Scopegate, ${mode}, managed`, `${mode}-managed`),
    new Lane(`Scopegate, ${mode}, unmanaged`, `${mode}-unmanaged`, false),
  ]);
  const lanes = [bare, native, new Lane('floor', 'floor'), opa, ...modes];
  for (const { namespace } of lanes)
    await plane.createNamespace(namespace, namespace.endsWith('-managed') ? MANAGED : {});
  await startContestants(rig, plane, lanes);
  // A new policy or webhook takes a moment to bite.
  for (const index of range(MIX)) for (const lane of lanes) await eventually(() => lane.create(plane, index));

  const [rounds, calls] = rig.pick([5, 2 * MIX], [1, MIX]);
  for (const _ of range(rounds)) {
    const samples = lanes.map((lane) => ({ lane, times: [] as number[] }));
    for (const index of range(calls))
      for (const { lane, times } of rotated(samples, index)) times.push(await lane.create(plane, index));
    for (const { lane, times } of samples) {
      lane.p50.push(percentile(times, 50));
      lane.p99.push(percentile(times, 99));
    }
  }

  const added = (lane: Lane): number[] => differences(lane.p50, bare.p50);
  const ours = modes.filter(({ namespace }) => namespace === 'confirm-managed');
  const { gitVersion } = await plane.get('/version');
  return {
    blocks: [
      table(
        ['judged by', 'p50, ms', 'p99, ms', 'added p50, ms'],
        lanes.map((lane) => [
          lane.label,
          spread(lane.p50),
          spread(lane.p99),
          lane === bare ? '' : spread(added(lane)),
        ]),
      ),
      `kube-apiserver ${gitVersion}; OPA ${await opaVersion()}; ${rounds} rounds of ${calls} calls each; ` +
        `${figure(rounds * calls * lanes.length)} answers verified.`,
    ],
    chart: {
      title: 'Added to the p50 of creating a Pod, in ms (less is better)',
      bars: lanes.slice(1).map((lane) => ({ label: lane.label, values: added(lane) })),
    },
    targets: ours.map((lane) => ({
      what: "added p50, managed, against OPA's (stretch: native policy's)",
      values: added(lane),
      unit: ' ms',
      bound: 'at most',
      target: median(added(opa)),
      stretch: median(added(native)),
    })),
  };
};
