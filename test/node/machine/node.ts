import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { ControlPlane } from '../../support/control-plane.js';
import { eventually } from '../../support/eventually.js';
import { start } from '../../support/processes.js';
import { tool } from '../../support/tools.js';
import { IMAGES } from './images.js';
import { BRIDGE, NODE_ADDRESS, POD_RANGE, STATE } from './isolation.js';
import { FOLDERS, must } from './programs.js';

const NAME = 'node';
const SOCKET = '/run/containerd/containerd.sock';
const PATIENCE_MS = 180_000;

function write(name: string, content: string | object): string {
  const path = join(STATE, name);
  mkdirSync(join(path, '..'), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

function daemon(program: string, args: string[], env?: NodeJS.ProcessEnv): void {
  const running = start(program, args, env);
  void running.exited.then(() => {
    console.error(`${program} exited:\n${running.output().slice(-3000)}`);
    process.exit(1);
  });
}

async function startControlPlane(): Promise<ControlPlane> {
  const ipv6 = await generate([{ name: 'commonName', value: 'ipv6' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames: [{ type: 7, ip: '::1' }] },
    ],
  });
  const plane = await ControlPlane.start({
    flags: [
      '--bind-address=::',
      `--tls-sni-cert-key=${write('ipv6.crt', ipv6.cert)},${write('ipv6.key', ipv6.private)}:::1`,
      '--service-cluster-ip-range=10.96.0.0/16',
      '--kubelet-preferred-address-types=InternalIP',
    ],
  });
  // The API server advertises a loopback address, which Pods cannot reach.
  await plane.must('POST', '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
    metadata: { name: 'api-server', labels: { 'kubernetes.io/service-name': 'kubernetes' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: [NODE_ADDRESS] }],
    ports: [{ name: 'https', port: plane.port }],
  });
  const flags = [`--kubeconfig=${plane.kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  daemon(tool('kube-scheduler'), flags);
  daemon(tool('kube-controller-manager'), [
    ...flags,
    '--use-service-account-credentials',
    '--kube-api-qps=200',
    `--root-ca-file=${write('roots.crt', `${plane.certificate}${ipv6.cert}\n`)}`,
    `--flex-volume-plugin-dir=${STATE}/volume-plugins`,
  ]);
  return plane;
}

async function startContainerd(archives: string[]): Promise<void> {
  const ipam = {
    type: 'host-local',
    subnet: POD_RANGE,
    gateway: NODE_ADDRESS,
    routes: [{ dst: '0.0.0.0/0' }],
  };
  write('cni/pods.conflist', {
    cniVersion: '1.0.0',
    name: 'pods',
    plugins: [{ type: 'bridge', bridge: BRIDGE, ipam }],
  });
  const config = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGES.pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = ${JSON.stringify(join(FOLDERS.conda, 'lib/cni'))}, conf_dir = "${STATE}/cni" }
`;
  const bin = join(FOLDERS.debian, 'usr/bin');
  const PATH = [bin, join(FOLDERS.conda, 'bin'), process.env.PATH].join(':');
  daemon(join(bin, 'containerd'), [`--config=${write('containerd.toml', config)}`], { PATH });
  const ctr = (...args: string[]): string =>
    must(join(bin, 'ctr'), [`--address=${SOCKET}`, '--namespace=k8s.io', ...args]);
  await eventually(() => ctr('version'), PATIENCE_MS);
  for (const archive of archives) ctr('images', 'import', archive);
}

/** A control plane, containerd, the kubelet and kube-proxy, with the archives' images loaded. */
export async function startNode(archives: string[]): Promise<ControlPlane> {
  const [plane] = await Promise.all([startControlPlane(), startContainerd(archives)]);
  const flags = [`--kubeconfig=${plane.kubeconfig}`, `--hostname-override=${NAME}`];
  const config = write('kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: `unix://${SOCKET}`,
    // Nothing outside this network namespace can reach it.
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    cgroupDriver: 'cgroupfs',
    protectKernelDefaults: true,
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    resolvConf: '',
    volumePluginDir: `${STATE}/volume-plugins`,
    // The defaults are above what a machine may allow.
    oomScoreAdj: 0,
    maxOpenFiles: 20_000,
  });
  daemon(tool('kubelet'), [...flags, `--config=${config}`, `--node-ip=${NODE_ADDRESS}`]);
  await eventually(async () => {
    const { spec, status } = await plane.get(`/api/v1/nodes/${NAME}`);
    return !spec.taints && status.conditions.some((it: { reason: string }) => it.reason === 'KubeletReady');
  }, PATIENCE_MS);
  daemon(
    tool('kube-proxy'),
    [
      ...flags,
      '--proxy-mode=nftables',
      '--oom-score-adj=0',
      // Zero leaves the machine's settings alone.
      '--conntrack-max-per-core=0',
      '--conntrack-tcp-timeout-established=0',
      '--conntrack-tcp-timeout-close-wait=0',
    ],
    {
      PATH: `${join(FOLDERS.debian, 'usr/sbin')}:${process.env.PATH}`,
      LD_LIBRARY_PATH: join(FOLDERS.debian, 'usr/lib', `${must('uname', ['-m'])}-linux-gnu`),
    },
  );
  return plane;
}
