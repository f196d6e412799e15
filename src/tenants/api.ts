import type { Logger } from 'pino';
import type { Event } from '../kube/events.js';
import type { Kind, ObjectName } from '../kube/resources.js';
import type { LabelSelector } from '../kube/selector.js';
import type { License } from '../license/license.js';
import type { KubeObject } from '../runtime/object.js';
import type { ScopedReader } from '../scope/reader.js';

/** Its calls fail once this replica is no longer the leader. */
export interface Writer {
  /** Server-side apply, under a field manager of the caller's own. */
  apply(object: KubeObject): Promise<KubeObject>;
  /** Applies `status` to this very object. */
  setStatus(object: KubeObject, status: object): Promise<void>;
  /** Deletes this very object, not a later one of the same name. */
  delete(object: KubeObject): Promise<void>;
  /** Records an Event. It never throws. */
  record(object: KubeObject, event: Event): Promise<void>;
}

export interface WorkContext {
  reader: ScopedReader;
  writer: Writer;
  license: License;
  log: Logger;
  /** Aborts when the call's time is up, or the leadership ends. */
  signal: AbortSignal;
}

/** Equal ones share one cluster-wide watch. */
export interface Watch extends Kind {
  selector?: LabelSelector;
  metadataOnly?: boolean;
}

export interface Worker {
  name: string;
  /** For each call. Default: 30. */
  timeoutSeconds?: number;
  /** How many calls may run at once. Default: 16. */
  concurrency?: number;
}

export interface Tenant {
  name: string;
  /** A namespace that is deleted and created again is another tenant. */
  uid: string;
  /** It was onboarded already: this call follows a change of leader, or of a watched object. */
  resumed: boolean;
  /** The namespace is gone, or is being deleted. */
  deleted: boolean;
}

/** Told when namespaces enter and leave. Calls that throw are retried, and any call may be repeated. */
export interface Subscriber extends Worker {
  /** A change to one of these in a tenant's namespace calls `enter` again. */
  watches?: Watch[];
  /** `watched` is what the watches hold in this namespace. */
  enter?(tenant: Tenant, context: WorkContext & { watched: KubeObject[] }): void | Promise<void>;
  /** Called after a live read has confirmed the departure. The reader can still see this namespace. */
  leave?(tenant: Tenant, context: WorkContext): void | Promise<void>;
}

export type ReconcileResult = void | { requeueAfterSeconds: number };

/** Reconciles the objects of one kind in the namespaces that are served: in scope, and not Paused. */
export interface Controller<T = unknown> extends Worker {
  for: Watch;
  /** Called when the object, its namespace's phase or the entitlement changes. */
  reconcile(object: KubeObject & T, context: WorkContext): ReconcileResult | Promise<ReconcileResult>;
  /** Drops local state about an object that is no longer this controller's. */
  release?(name: ObjectName, why: 'out-of-scope' | 'deleted' | 'not-leader'): void | Promise<void>;
  /** When `namespace` enters or leaves the scope, picks objects elsewhere to reconcile again. */
  mapNamespace?(namespace: string, objects: readonly (KubeObject & T)[]): (KubeObject & T)[];
}

function checkLimits({ name, timeoutSeconds = 1, concurrency = 1 }: Worker): void {
  if (!(timeoutSeconds > 0 && timeoutSeconds <= 86_400))
    throw new TypeError(`${name}: timeoutSeconds must be above 0 and at most 86400`);
  if (!(concurrency >= 1)) throw new TypeError(`${name}: concurrency must be at least 1`);
}

export function defineSubscriber(subscriber: Subscriber): Subscriber {
  if (!subscriber.name || !(subscriber.enter ?? subscriber.leave)) {
    throw new TypeError('a subscriber needs a name, and enter() or leave()');
  }
  checkLimits(subscriber);
  return subscriber;
}

export function defineController<T = unknown>(controller: Controller<T>): Controller<T> {
  if (!controller.name || !controller.for?.apiVersion || !controller.for.kind || !controller.reconcile) {
    throw new TypeError('a controller needs a name, for.apiVersion, for.kind and reconcile()');
  }
  checkLimits(controller);
  return controller;
}
