import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ROOT } from '../../support/tools.js';
import { FOLDERS, must, RELEASED } from './programs.js';

export const IMAGES = {
  pause: 'localhost/pause:test',
  current: 'localhost/scopegate:current',
  released: `localhost/scopegate:${RELEASED}`,
};
const BASE = 'localhost/node:test';

/** Builds the images with no registry, and returns their archives. */
export function buildImages(dir: string, npmRegistry: string): string[] {
  mkdirSync(dir);
  function write(name: string, content: string): string {
    writeFileSync(join(dir, name), content);
    return join(dir, name);
  }
  const helpers = join(FOLDERS.debian, 'usr/lib/podman');
  const env = {
    ...process.env,
    CONTAINERS_CONF: write(
      'containers.conf',
      `[engine]\nhelper_binaries_dir = [${JSON.stringify(helpers)}]\n`,
    ),
    CONTAINERS_REGISTRIES_CONF: write('registries.conf', ''),
    CONTAINERS_STORAGE_CONF: write(
      'storage.conf',
      `[storage]\ndriver = "overlay"\ngraphroot = "${dir}/graph"\nrunroot = "${dir}/run"\n`,
    ),
  };
  const policy = `--signature-policy=${join(FOLDERS.conda, 'etc/containers/policy.json')}`;
  const buildah = (...args: string[]): string => must(join(FOLDERS.conda, 'bin/buildah'), args, { env });

  function assemble(image: string, fill: (root: string) => void, ...config: string[]): void {
    const container = buildah('from', policy, 'scratch');
    const root = buildah('mount', container);
    must('cp', ['-a', `${FOLDERS.system}/.`, root]);
    for (const folder of ['tmp', 'root', 'usr/bin', 'usr/local'])
      mkdirSync(join(root, folder), { recursive: true });
    must('chroot', [root, '/bin/busybox', '--install', '-s', '/bin']);
    fill(root);
    buildah('config', ...config, container);
    buildah('commit', policy, '--rm', container, image);
  }

  function archive(image: string, path: string): string {
    buildah('push', policy, image, `docker-archive:${path}:${image}`);
    return path;
  }

  const npmrc = write('npmrc', `registry=${npmRegistry}\noffline=true\naudit=false\nlogs-max=0\n`);
  function build(image: string, context: string, path: string): string {
    buildah(
      'bud',
      policy,
      '--isolation=chroot',
      '--pull=never',
      // Its defaults are above what a machine may allow.
      '--ulimit=nproc=4096:4096',
      '--ulimit=nofile=4096:4096',
      `--volume=${FOLDERS.npmCache}:/root/.npm`,
      `--volume=${npmrc}:/root/.npmrc:ro`,
      `--build-arg=NODE_IMAGE=${BASE}`,
      `--tag=${image}`,
      context,
    );
    return archive(image, path);
  }

  assemble(IMAGES.pause, () => {}, '--entrypoint=["/bin/sleep", "2147483647"]');
  assemble(
    BASE,
    (root) => {
      must('cp', ['-a', join(FOLDERS.nodeJs, 'bin'), join(FOLDERS.nodeJs, 'lib'), join(root, 'usr/local')]);
      must('ln', ['-s', '/bin/env', join(root, 'usr/bin/env')]);
    },
    '--env=PATH=/usr/local/bin:/usr/bin:/bin',
    '--env=HOME=/root',
  );
  const released = `${FOLDERS.released}-${basename(FOLDERS.nodeJs)}.tar`;
  if (!existsSync(released)) {
    must('mv', [build(IMAGES.released, FOLDERS.released, join(dir, 'released.tar')), `${released}.draft`]);
    renameSync(`${released}.draft`, released);
  }
  return [
    archive(IMAGES.pause, join(dir, 'pause.tar')),
    released,
    build(IMAGES.current, ROOT, join(dir, 'current.tar')),
  ];
}
