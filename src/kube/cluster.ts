import type { AccessDecision, AccessReview } from '../runtime/access.js';
import type { Charge } from '../runtime/budget.js';
import type { Clock } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { SchemaSource } from '../schema/schema.js';
import type { WatchedCache } from './cache.js';
import type { Caches } from './caches.js';
import type { Kind, ObjectName, Resource } from './resources.js';
import type { Requirement } from './selector.js';

export interface ReadOptions {
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
  /** Told what each chunk of the answer takes to parse, before it is parsed. While it waits, the rest stays with the sender. */
  charge?: Charge | undefined;
  /** Awaited before the call is sent, and again before its answer is read. */
  turn?: (() => Promise<void> | undefined) | undefined;
}

export interface Query {
  namespace?: string | undefined;
  name?: string | undefined;
  labels?: readonly Requirement[] | undefined;
  /** Leaves the objects' content on the server. */
  metadataOnly?: boolean | undefined;
}

export interface Unread {
  what: string;
  problem: string;
}

/** Where objects are read from: the API server, or a folder of manifests. */
export interface Cluster {
  /** The date as the API server has it, once that has answered a call. */
  readonly clock: Clock;
  readonly schemas: SchemaSource;
  readonly caches: Caches;
  /** The 34 of 1.34. Only an API server has one. */
  minorVersion?(): Promise<number | undefined>;
  resolve(kind: Kind): Promise<Resource>;
  /** By the name that it has in URLs and in RBAC. Undefined where there is no such kind. */
  resolvePlural(apiVersion: string, plural: string): Promise<Resource | undefined>;
  /** What can be listed in the wanted API groups, each group's preferred version first. */
  discover(wanted: (group: string) => boolean): Promise<{ resources: Resource[]; unread: Unread[] }>;
  /** Undefined when there is no such object. */
  get(resource: Resource, name: ObjectName, options?: ReadOptions): Promise<KubeObject | undefined>;
  list(resource: Resource, query?: Query, options?: ReadOptions): AsyncIterable<KubeObject>;
  /** Rejects with AccessUnknownError. */
  authorize(review: AccessReview, options?: ReadOptions): Promise<AccessDecision>;
  /** Keeps `cache` equal to what its request selects, until `signal` aborts. Only a cache calls it. */
  watch(cache: WatchedCache, signal: AbortSignal): void;
}
