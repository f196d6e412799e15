import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../../support/eventually.js';
import { ROOT } from '../../support/tools.js';
import { must } from './programs.js';

export const NODE_ADDRESS = '10.244.0.1';
export const POD_RANGE = '10.244.0.0/24';
export const BRIDGE = 'pods';
/** In memory, and seen only inside. */
export const STATE = '/var/lib/node';

const CGROUPS = '/sys/fs/cgroup';
const PRIVATE_FOLDERS = ['/run', '/var/lib', '/var/log', '/var/tmp', '/var/cache'];
/** The kubelet insists on these, which are machine-wide. It is shown files that say so instead. */
const KUBELET_SYSCTLS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};

const read = (...path: string[]): string => readFileSync(join(...path), 'utf8').trim();

/** Why this machine cannot be the node, if it cannot. */
export function obstacle(): string | undefined {
  if (process.platform !== 'linux') return 'it needs Linux';
  if (process.getuid?.() !== 0) return 'it needs root';
  const hidden = PRIVATE_FOLDERS.find((folder) => realpathSync(ROOT).startsWith(`${folder}/`));
  return hidden && `it has a ${hidden} of its own, which would hide this checkout`;
}

/** Version 2 has one hierarchy, with no controllers in its name. */
function hierarchies(): { mount: string; type: string; controllers: string; current: string }[] {
  const mounts = read('/proc/self/mounts')
    .split('\n')
    .map((line) => line.split(' '));
  return read('/proc/self/cgroup')
    .split('\n')
    .flatMap((line) => {
      const [, controllers = '', current = ''] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
      const type = controllers ? 'cgroup' : 'cgroup2';
      const mount = mounts.find(
        ([, path, its, options]) =>
          its === type &&
          path?.startsWith(CGROUPS) &&
          (!controllers || `,${options},`.includes(`,${controllers},`)),
      )?.[1];
      return mount ? { mount, type, controllers, current } : [];
    });
}

function removeCgroup(path: string): void {
  if (!existsSync(path)) return;
  for (const entry of readdirSync(path, { withFileTypes: true }))
    if (entry.isDirectory()) removeCgroup(join(path, entry.name));
  rmdirSync(path);
}

function makeCgroup(path: string): void {
  mkdirSync(path);
  for (const file of ['cpuset.cpus', 'cpuset.mems'])
    if (existsSync(join(path, file))) writeFileSync(join(path, file), read(path, '..', file));
  // By default the whole node would weigh as much as one busy process beside it.
  if (existsSync(join(path, 'cpu.shares'))) writeFileSync(join(path, 'cpu.shares'), '10240');
}

/** Runs a command in namespaces and cgroups of its own, and removes them however it ends. */
export async function isolated(command: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const interrupted = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interrupted.abort());
  // In version 2, a cgroup that holds processes cannot pass controllers on.
  const cgroups = hierarchies().map(({ mount, current }) =>
    join(mount, mount === CGROUPS ? '' : current, `scopegate-node-${process.pid}`),
  );
  try {
    cgroups.forEach(makeCgroup);
    const enter =
      'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"';
    const unshare = 'unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc'.split(
      ' ',
    );
    // As process 1, the shell reaps orphans, and its end is the end of every process inside.
    const init = ['sh', '-c', '"$@"; exit $?', 'init'];
    const child = spawn('sh', ['-c', enter, 'enter', ...cgroups, '--', ...unshare, ...init, ...command], {
      env,
      detached: true,
      stdio: ['pipe', 'inherit', 'inherit'],
    });
    interrupted.signal.addEventListener('abort', () => child.kill('SIGKILL'));
    const [code] = await once(child, 'exit');
    return code ?? 130;
  } finally {
    await eventually(() => cgroups.forEach(removeCgroup), 60_000);
  }
}

/** The first thing that the isolated command does. Afterwards the machine's own files and cgroups are out of reach. */
export function furnish(): void {
  if (process.ppid !== 1 || must('ip', ['-o', 'link', 'show', 'up']) !== '')
    throw new Error('this runs only inside the namespaces that `npm run test:node` makes');
  // The pipe closes even if the parent is killed.
  process.stdin.on('end', () => process.exit(130)).resume();

  const mounted = hierarchies();
  for (const folder of [...PRIVATE_FOLDERS, CGROUPS]) {
    if (folder === CGROUPS) must('umount', ['--recursive', '--lazy', folder]);
    must('mount', ['--no-mtab', '-t', 'tmpfs', '-o', 'mode=755', 'tmpfs', folder]);
  }
  // Mounted afresh, each hierarchy has this run's cgroup as its root.
  for (const { mount, type, controllers } of mounted) {
    mkdirSync(mount, { recursive: true });
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers || 'rw';
    must('mount', ['-t', type, '-o', options, type, mount]);
  }
  if (existsSync(join(CGROUPS, 'cgroup.controllers'))) {
    mkdirSync(join(CGROUPS, 'daemons'));
    for (const pid of read(CGROUPS, 'cgroup.procs').split('\n'))
      if (pid !== '0') writeFileSync(join(CGROUPS, 'daemons/cgroup.procs'), pid);
    writeFileSync(
      join(CGROUPS, 'cgroup.subtree_control'),
      read(CGROUPS, 'cgroup.controllers').replace(/\S+/g, '+$&'),
    );
  }

  mkdirSync(STATE);
  Object.assign(process.env, { HOME: STATE, TMPDIR: STATE });
  for (const [name, value] of Object.entries(KUBELET_SYSCTLS)) {
    const file = join(STATE, name.replaceAll('/', '.'));
    writeFileSync(file, `${value}\n`);
    must('mount', ['--bind', file, `/proc/sys/${name}`]);
  }
  // unshare has made every mount private, so these are shared only with the containers.
  must('mount', ['--make-rshared', '/']);

  for (const step of [
    'link set lo up',
    `link add ${BRIDGE} address 02:00:00:00:00:01 type bridge`,
    `address add ${NODE_ADDRESS}/24 dev ${BRIDGE}`,
    `link set ${BRIDGE} up`,
    `route add default dev ${BRIDGE}`,
  ])
    must('ip', step.split(' '));
}
