import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { POD_CREDENTIALS } from '../../src/kube/credentials.js';
import { bundleInto } from './bundle.js';
import { CHART, helm, objectsIn } from './chart.js';
import type { ControlPlane } from './control-plane.js';
import type { Pod } from './processes.js';
import { ROOT } from './tools.js';

const MOUNT = `mount -t tmpfs tmpfs /var/run && mkdir -p ${POD_CREDENTIALS} && mount --bind "$0" ${POD_CREDENTIALS} && exec "$@"`;

/** What the kubelet projects for a ServiceAccount. */
export function serviceAccountFolder(plane: ControlPlane, token = plane.tokens.scopegate): string {
  const folder = mkdtempSync(join(plane.dir, 'serviceaccount-'));
  const files = { token, 'ca.crt': plane.certificate, namespace: 'scopegate-system' };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

function imageEnv(): NodeJS.ProcessEnv {
  const lines = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').match(/^ENV .*/gm) ?? [];
  const pairs = lines.flatMap((line) => [...line.matchAll(/ (\w+)=(\S+)/g)]);
  return Object.fromEntries(pairs.map(([, name, value]) => [name, value]));
}

/** The credentials are in a mount namespace of the process's own, so this needs Linux. */
export async function podOn(plane: ControlPlane): Promise<Pod> {
  const objects = objectsIn(await helm(plane.dir, ['template', 'scopegate', CHART]));
  const { env } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
  const asRoot = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  return {
    command: ['unshare', ...asRoot, '--mount', 'sh', '-c', MOUNT, serviceAccountFolder(plane)],
    cli: await bundleInto(plane.dir),
    env: {
      ...imageEnv(),
      NODE_COMPILE_CACHE: undefined,
      NODE_EXTRA_CA_CERTS: undefined,
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: `${plane.port}`,
      NODE_OPTIONS: env.find(({ name }: { name: string }) => name === 'NODE_OPTIONS').value,
    },
  };
}

export const describePod = ({ env }: Pod): string =>
  `in-pod credentials, the image's bundle, and the chart's heap for its 512Mi limit (\`${env.NODE_OPTIONS}\`), on Node ${process.versions.node}`;
