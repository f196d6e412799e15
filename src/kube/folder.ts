import { statSync } from 'node:fs';
import type { Logger } from 'pino';
import { manifestFiles, readManifests, type Manifest } from '../manifests/files.js';
import { every } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { StaticCluster } from './static-cluster.js';

const POLL_MS = 250;

const read = (folder: string): Manifest['object'][] => readManifests([folder]).map(({ object }) => object);

function stamp(folder: string): string {
  try {
    const stats = manifestFiles([folder]).map((file) => ({ file, ...statSync(file) }));
    return stats.map(({ file, ino, size, ctimeMs }) => `${file} ${ino} ${size} ${ctimeMs}`).join('\n');
  } catch (error) {
    return messageOf(error);
  }
}

/** Polls, since file events miss editors' renames and mounted volumes. A bad edit leaves the last good state. */
export function folderCluster(folder: string, log: Logger, signal: AbortSignal): StaticCluster {
  let loaded = stamp(folder);
  let seen = loaded;
  const cluster = new StaticCluster(read(folder));
  void every(POLL_MS, signal, () => {
    cluster.touch();
    const previous = seen;
    seen = stamp(folder);
    // A file caught half written would unmanage its namespaces, so wait until it stands still.
    if (seen === loaded || seen !== previous) return;
    loaded = seen;
    try {
      cluster.load(read(folder));
      log.info({ folder }, 'cluster folder reloaded');
    } catch (error) {
      log.error({ problem: messageOf(error) }, 'cluster folder not reloaded; keeping its last good state');
    }
  });
  return cluster;
}
