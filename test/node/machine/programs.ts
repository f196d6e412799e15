import { execFileSync, type ExecFileSyncOptions } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { digestOf } from '../../../src/runtime/json.js';
import { CONTROL_PLANE, installPackages, requireTools, ROOT } from '../../support/tools.js';

/** The last commit that was released, from which an upgrade must work. */
export const RELEASED = '317854a';

const CONTAINER_TOOLS = ['buildah=1.43', 'runc=1.4', 'cni-plugins=1.3'];
const NFTABLES = [
  'nftables',
  'libnftables1',
  'libnftnl11',
  'libmnl0',
  'libxtables12',
  'libjansson4',
  'libedit2',
  'libgmp10',
];
const NODE_PACKAGES = ['containerd', 'netavark', ...NFTABLES];
const IMAGE_PACKAGES = ['busybox-static', 'libc6'];
const pinned = /^ARG NODE_IMAGE=node:([\d.]+)-/m.exec(readFileSync(join(ROOT, 'Dockerfile'), 'utf8'));
const NODE_JS = `nodejs=${pinned?.[1]}`;

const cached = (name: string, inputs: unknown): string =>
  join(ROOT, '.tools/node', `${name}-${digestOf(inputs)}`);

export const FOLDERS = {
  conda: cached('conda', CONTAINER_TOOLS),
  debian: cached('debian', NODE_PACKAGES),
  /** These two make the image that stands in for the Dockerfile's base. */
  system: cached('system', IMAGE_PACKAGES),
  nodeJs: cached('nodejs', NODE_JS),
  released: cached('released', RELEASED),
  npmCache: join(ROOT, '.tools/node/npm'),
};

/** Runs a program to its end, and throws with its output if it fails. */
export function must(program: string, args: string[], options: ExecFileSyncOptions = {}): string {
  return String(execFileSync(program, args, { stdio: 'pipe', maxBuffer: 1e8, ...options })).trim();
}

/** A folder that an interrupted run left half made is made again. */
function once(folder: string, make: () => void): void {
  if (existsSync(`${folder}.done`)) return;
  rmSync(folder, { recursive: true, force: true });
  make();
  writeFileSync(`${folder}.done`, '');
}

function fromCondaForge(folder: string, packages: string[]): void {
  once(folder, () => {
    if (!installPackages(folder, packages))
      throw new Error(
        `cannot install ${packages.join(', ')} from conda-forge; is micromamba, mamba or conda on PATH?`,
      );
  });
}

function fromDebian(folder: string, packages: string[]): void {
  once(folder, () => {
    console.error(`Unpacking Debian's ${packages.join(', ')} into ${folder}`);
    mkdirSync(folder, { recursive: true });
    try {
      must('apt-get', ['download', ...packages], { cwd: folder });
    } catch (error) {
      throw new Error(
        `this needs Debian 12, and its package lists (apt-get update): ${(error as Error).message}`,
        { cause: error },
      );
    }
    for (const file of readdirSync(folder)) {
      must('dpkg', ['-x', file, '.'], { cwd: folder });
      rmSync(join(folder, file));
    }
  });
}

/** The image is built with no network, so npm's cache must hold all that the lock file names. */
function fillNpmCache(project: string): void {
  const files = ['package.json', 'package-lock.json'].map((name) => join(project, name));
  const folder = cached('lock', readFileSync(files[1]!, 'utf8'));
  once(folder, () => {
    mkdirSync(folder, { recursive: true });
    must('cp', [...files, folder]);
    must('npm', ['ci', '--ignore-scripts', '--no-audit', `--cache=${FOLDERS.npmCache}`], { cwd: folder });
    rmSync(folder, { recursive: true });
  });
}

/** The released commit's files. */
export function unpackRelease(): string {
  const folder = FOLDERS.released;
  once(folder, () => {
    mkdirSync(folder, { recursive: true });
    const input = execFileSync('git', ['archive', RELEASED], { cwd: ROOT, stdio: 'pipe', maxBuffer: 1e9 });
    must('tar', ['-x', '-C', folder], { input });
  });
  return folder;
}

/** Fetches into .tools all that the node needs, since it will have no way out. */
export function fetchPrograms(): void {
  requireTools([...CONTROL_PLANE, 'kube-scheduler', 'kube-proxy', 'kubelet', 'helm']);
  fromCondaForge(FOLDERS.conda, CONTAINER_TOOLS);
  fromCondaForge(FOLDERS.nodeJs, [NODE_JS]);
  fromDebian(FOLDERS.debian, NODE_PACKAGES);
  fromDebian(FOLDERS.system, IMAGE_PACKAGES);
  for (const project of [ROOT, unpackRelease()]) fillNpmCache(project);
}
