import type { Logger } from 'pino';
import { manifestFiles, readManifests } from '../manifests/files.js';
import { every } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { watchFiles } from '../runtime/files.js';
import { StaticCluster } from './static-cluster.js';

/** A folder has no connection to lose, so its caches are told this often that they are up to date. */
const TOUCH_MS = 250;

/** A bad edit leaves the last good state. */
export function folderCluster(folder: string, log: Logger, signal: AbortSignal): StaticCluster {
  const cluster = new StaticCluster();
  const load = (): void => cluster.load(readManifests([folder]).map(({ object }) => object));
  const files = (): string[] => manifestFiles([folder]);
  watchFiles(files, cluster.clock, signal, () => {
    try {
      load();
      log.info({ folder }, 'cluster folder reloaded');
    } catch (error) {
      log.error({ problem: messageOf(error) }, 'cluster folder not reloaded; keeping its last good state');
    }
  });
  load();
  void every(TOUCH_MS, signal, () => cluster.touch(), cluster.clock);
  return cluster;
}
