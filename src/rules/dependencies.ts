import type { Cluster, ReadOptions } from '../kube/cluster.js';
import type { License } from '../license/license.js';
import type { AccessDecision, AccessReview } from '../runtime/access.js';
import type { Clock } from '../runtime/clock.js';
import type { Schemas } from '../schema/schema.js';
import type { ScopedReader } from '../scope/reader.js';
import type { Scope } from '../scope/scope.js';
import type { LiveParams } from './params/live.js';
import type { SnapshotSource } from './snapshot.js';

/** Everything besides the request that a verdict depends on. */
export interface Dependencies {
  instance: string;
  snapshots: SnapshotSource;
  scope: Scope;
  reader: ScopedReader;
  /** For owners and LimitRanges, in the namespace of a request that is known to be in scope. */
  cluster: Pick<Cluster, 'get' | 'list'>;
  /** Says whether an exception has lapsed. */
  clock: Pick<Clock, 'now'>;
  license: License;
  /** Given with `live.params`. */
  params?: LiveParams | undefined;
  schemas: Schemas;
  /** Rejects with AccessUnknownError. */
  authorize(review: AccessReview, options?: ReadOptions): Promise<AccessDecision>;
}
