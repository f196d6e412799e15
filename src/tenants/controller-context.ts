import type { Logger } from 'pino';
import type { ApiServer } from '../kube/api-server.js';
import { recorder, type Recorder } from '../kube/events.js';
import type { Kind, Resource } from '../kube/resources.js';
import type { ScopedCache } from '../kube/scoped-cache.js';
import { requirementsOf } from '../kube/selector.js';
import type { License } from '../license/license.js';
import { withDeadline } from '../runtime/clock.js';
import { InputError } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { scopedReader } from '../scope/reader.js';
import type { Scope } from '../scope/scope.js';
import type { Watch, WorkContext, Worker, Writer } from './api.js';
import { fieldManager } from './states.js';

export const DEFAULT_CONCURRENCY = 16;

/** Users' code may read any field, managedFields included. */
const whole = (object: KubeObject): KubeObject => object;

/** What the leader works with, for as long as it leads. */
export class ControllerContext {
  readonly record: Recorder;

  constructor(
    readonly instance: string,
    readonly api: ApiServer,
    readonly scope: Scope,
    readonly license: License,
    readonly log: Logger,
    readonly signal: AbortSignal,
  ) {
    this.record = recorder(api, instance, log, signal);
  }

  /** Resolves once the first list is in, and that of `namespace`. Until then it rejects with the cause, and can be asked again. */
  async watch(watch: Watch, namespace = '', signal = this.signal): Promise<ScopedCache> {
    const resource = await this.api.resolve(watch);
    const query = { labels: requirementsOf(watch.selector), metadataOnly: watch.metadataOnly };
    const cache = this.api.caches.get({ resource, query, scope: this.scope, trim: whole }).use(this.signal);
    await cache.listed(namespace, signal);
    return cache;
  }

  /** Makes one call to users' code, within its time. Its reader also sees the namespace `departed`. */
  call<T>(worker: Worker, task: (context: WorkContext) => T | Promise<T>, departed?: string): Promise<T> {
    const { api, scope, license } = this;
    return withDeadline((worker.timeoutSeconds ?? 30) * 1000, this.signal, (signal) => {
      const reader = scopedReader(api, scope, { signal, alsoVisible: departed });
      const log = this.log.child({ worker: worker.name });
      return task({ reader, writer: this.writer(worker.name, signal), license, log, signal });
    });
  }

  private writer(worker: string, callSignal: AbortSignal): Writer {
    const { api } = this;
    const manager = fieldManager(this.instance, worker);
    // A writer kept past its call is still cut off with the leadership.
    const options = (): { signal: AbortSignal } => ({
      signal: this.signal.aborted ? this.signal : callSignal,
    });
    const resolve = async (object: KubeObject): Promise<Resource> => {
      const { apiVersion, kind, metadata } = object;
      if (!apiVersion || !kind)
        throw new InputError(`cannot write "${metadata.name}" without its apiVersion and kind`);
      const resource = await api.resolve(object as Kind);
      if (resource.namespaced === Boolean(metadata.namespace)) return resource;
      throw new InputError(
        `${kind} "${metadata.name}" ${resource.namespaced ? 'needs a' : 'is cluster-scoped, so it cannot be in a'} namespace`,
      );
    };
    return {
      apply: async (object) => api.apply(await resolve(object), object, manager, options()),
      delete: async (object) => api.delete(await resolve(object), object, options()),
      record: this.record,
      async setStatus(object, status) {
        const { name, namespace, uid } = object.metadata;
        const body = { metadata: { name, namespace, uid }, status };
        await api.apply(await resolve(object), body, manager, { ...options(), subresource: 'status' });
      },
    };
  }
}
