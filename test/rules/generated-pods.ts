import { Random } from '../../bench/soak/random.js';

export const SOUND = {
  allowPrivilegeEscalation: false,
  runAsNonRoot: true,
  seccompProfile: { type: 'RuntimeDefault' },
  capabilities: { drop: ['ALL'] },
};

const PROFILES = [
  { type: 'RuntimeDefault' },
  { type: 'Unconfined' },
  { type: 'Localhost', localhostProfile: 'p' },
];
const TYPES = ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t', 'spc_t'];
const CAPABILITIES = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID
  SETPCAP SETUID SYS_CHROOT NET_RAW NET_ADMIN SYS_PTRACE ALL CAP_CHOWN chown`.split(/\s+/);
const SYSCTLS = `kernel.shm_rmid_forced kernel/shm_rmid_forced kernel.msgmax net.core.somaxconn
  net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start
  net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes
  net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.tcp_syncookies net.ipv4.tcp_wmem`.split(/\s+/);
const VOLUMES = [
  {},
  { emptyDir: {} },
  { configMap: { name: 'a' } },
  { secret: { secretName: 'a' } },
  { csi: { driver: 'a' } },
  { downwardAPI: {} },
  { projected: {} },
  { persistentVolumeClaim: { claimName: 'a' } },
  {
    ephemeral: {
      volumeClaimTemplate: {
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1' } } },
      },
    },
  },
  { hostPath: { path: '/' } },
  { nfs: { server: 'a', path: '/' } },
  { gitRepo: { repository: 'a' } },
  { flexVolume: { driver: 'a' } },
];

/** Pods near the restricted standard, each with an ephemeral container to add. A few are not valid Pods. */
export function generatedPod(seed: number, index: number) {
  const random = new Random(seed, `pod ${index}`);
  const rate = random.pick([0.02, 0.05, 0.15]);
  const windows = random.chance(0.1);
  const hostProcess = windows && random.chance(0.3);
  /** Now and then, each field takes one of its choices. */
  const vary = (choices: Record<string, unknown[]>) =>
    Object.fromEntries(
      Object.entries(choices).flatMap(([key, values]) =>
        random.chance(rate) ? [[key, random.pick(values)]] : [],
      ),
    );
  const shared = () => ({
    runAsUser: [0, 1000],
    seccompProfile: [undefined, ...PROFILES],
    appArmorProfile: PROFILES,
    seLinuxOptions: [
      { type: random.pick(TYPES) },
      { type: random.pick(TYPES) },
      { user: 'u' },
      { role: 'r' },
      { level: 's0' },
    ],
  });
  const onPod = random.chance(0.5);
  const inherited = { runAsNonRoot: true, ...(!windows && { seccompProfile: SOUND.seccompProfile }) };
  const anywhere = () => ({
    ...vary({ runAsNonRoot: [undefined, true, false] }),
    ...(windows ? random.chance(0.5) && { windowsOptions: { hostProcess } } : vary(shared())),
  });
  const container = (name: string) => ({
    name,
    image: 'app:1',
    securityContext: {
      ...(!onPod && inherited),
      ...(!windows && { allowPrivilegeEscalation: false, capabilities: SOUND.capabilities }),
      ...anywhere(),
      ...(!windows && {
        ...vary({
          allowPrivilegeEscalation: [undefined, true],
          procMount: ['Default', 'Unmasked'],
          capabilities: [
            undefined,
            { drop: ['all'] },
            ...[0, 1, 2, 3].map(() => ({ drop: ['KILL', 'ALL'], add: [random.pick(CAPABILITIES)] })),
          ],
        }),
        ...(random.chance(rate) && { privileged: random.chance(0.7), allowPrivilegeEscalation: true }),
      }),
    },
    ...vary({ securityContext: [undefined] }),
  });
  const handlers = ['httpGet', 'tcpSocket'].flatMap((how) =>
    ['', 'node'].map((host) => ({ [how]: { port: 80, host } })),
  );
  const running = (name: string, port: number) => ({
    ...container(name),
    ...vary({
      ports: [undefined, 0, port].map((hostPort) => [{ containerPort: port, hostPort }]),
      [random.pick(['livenessProbe', 'readinessProbe', 'startupProbe'])]: handlers,
      lifecycle: handlers.map((handler) => ({ [random.pick(['postStart', 'preStop'])]: handler })),
    }),
  });
  const containers = ['app', 'side'].slice(0, random.pick([1, 2])).map((name, at) => running(name, 80 + at));
  const initContainers = random.chance(0.5)
    ? [{ ...running('init', 90), restartPolicy: 'Always' }]
    : undefined;
  const annotations = vary({
    'container.apparmor.security.beta.kubernetes.io/app': [
      '',
      'runtime/default',
      'localhost/p',
      'unconfined',
    ],
    'seccomp.security.alpha.kubernetes.io/pod': ['unconfined'],
  });
  const spec = {
    containers,
    initContainers,
    securityContext: {
      ...(onPod && inherited),
      ...anywhere(),
      ...(hostProcess && { windowsOptions: { hostProcess } }),
      ...(!windows && random.chance(0.2) && { sysctls: [{ name: random.pick(SYSCTLS), value: '1' }] }),
    },
    volumes: random.chance(0.4) ? [{ name: 'data', ...random.pick(VOLUMES) }] : undefined,
    ...vary({ hostNetwork: [true, false], os: [{ name: 'linux' }] }),
    ...(windows ? { os: { name: 'windows' } } : vary({ hostPID: [true, false], hostIPC: [true, false] })),
    ...(hostProcess && { hostNetwork: true }),
    ...(JSON.stringify([containers, initContainers]).includes('Unmasked') && { hostUsers: false }),
  };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: `pod-${index}`, annotations }, spec };
  return { pod, ephemeral: container('debug') };
}
