import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './processes.js';
import { ROOT } from './tools.js';

/**
 * Lays the package out as the image does, and returns the path of its `scopegate`. A module anywhere under `dir`
 * imports that copy.
 */
export async function bundleInto(dir: string): Promise<string> {
  const app = join(dir, 'node_modules/scopegate');
  if (!existsSync(app)) {
    cpSync(join(ROOT, 'package.json'), join(app, 'package.json'));
    for (const name of ['node_modules', 'presets', 'charts']) symlinkSync(join(ROOT, name), join(app, name));
    const rolldown = join(ROOT, 'node_modules/.bin/rolldown');
    const { code, stderr } = await run(rolldown, ['--config', '--dir', join(app, 'dist')], { cwd: ROOT });
    if (code !== 0) throw new Error(`cannot bundle: ${stderr}`);
  }
  return join(app, 'dist/cli/main.js');
}
