import type { Clock } from '../runtime/clock.js';
import type { Sources } from './resolve/questions.js';
import type { SnapshotSource } from './snapshot.js';

/** Everything besides the request that a verdict depends on. */
export interface Dependencies extends Sources {
  instance: string;
  snapshots: SnapshotSource;
  /** Says whether an exception has lapsed. */
  clock: Pick<Clock, 'now'>;
}
