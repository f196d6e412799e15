import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { inPackage } from '../../runtime/package.js';

/** Lays files out as the kubelet mounts the chart's ConfigMap. They exist until `use` has finished. */
export async function withMounted<T>(
  files: Iterable<readonly [name: string, content: string | Buffer]>,
  use: (folder: string) => T | Promise<T>,
): Promise<T> {
  const root = mkdtempSync(join(tmpdir(), 'scopegate-installed-'));
  const folder = join(root, 'files');
  try {
    mkdirSync(folder);
    for (const [name, content] of files) writeFileSync(join(folder, basename(name)), content);
    // As in the image, a module may import "scopegate".
    mkdirSync(join(root, 'node_modules'));
    symlinkSync(inPackage(), join(root, 'node_modules', 'scopegate'), 'junction');
    return await use(folder);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
