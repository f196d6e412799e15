import { statSync } from 'node:fs';
import type { Logger } from 'pino';
import { manifestFiles, readManifests, type Manifest } from '../manifests/files.js';
import { every } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { StaticCluster } from './static-cluster.js';

const POLL_MS = 250;

const read = (folder: string): Manifest['object'][] => readManifests([folder]).map(({ object }) => object);

function stamp(paths: readonly string[]): string {
  try {
    const stats = manifestFiles(paths).map((file) => ({ file, ...statSync(file) }));
    return stats.map(({ file, ino, size, ctimeMs }) => `${file} ${ino} ${size} ${ctimeMs}`).join('\n');
  } catch (error) {
    return messageOf(error);
  }
}

/** Calls `reload` after each change. It polls, since file events miss editors' renames and mounted volumes. */
export function followFiles(paths: readonly string[], signal: AbortSignal, reload: () => void): void {
  let loaded = stamp(paths);
  let seen = loaded;
  void every(POLL_MS, signal, () => {
    const previous = seen;
    seen = stamp(paths);
    // A file caught half written would lose some of its objects, so wait until it stands still.
    if (seen === loaded || seen !== previous) return;
    loaded = seen;
    reload();
  });
}

/** A bad edit leaves the last good state. */
export function folderCluster(folder: string, log: Logger, signal: AbortSignal): StaticCluster {
  const cluster = new StaticCluster();
  followFiles([folder], signal, () => {
    try {
      cluster.load(read(folder));
      log.info({ folder }, 'cluster folder reloaded');
    } catch (error) {
      log.error({ problem: messageOf(error) }, 'cluster folder not reloaded; keeping its last good state');
    }
  });
  cluster.load(read(folder));
  void every(POLL_MS, signal, () => cluster.touch());
  return cluster;
}
