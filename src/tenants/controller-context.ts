import type { Logger } from 'pino';
import type { ApiServer } from '../kube/api-server.js';
import type { ReadOptions } from '../kube/cluster.js';
import { recorder, type Recorder } from '../kube/events.js';
import { NAMESPACES, type Kind, type Resource } from '../kube/resources.js';
import type { License } from '../license/license.js';
import { withDeadline } from '../runtime/clock.js';
import { InputError } from '../runtime/errors.js';
import type { KubeObject, ObjectMeta } from '../runtime/object.js';
import type { Condition, Namespace } from '../scope/namespace.js';
import { scopedReader } from '../scope/reader.js';
import type { Scope } from '../scope/scope.js';
import type { WorkContext, Worker, Writer } from './api.js';
import { fieldManager } from './states.js';
import { Watches } from './watches.js';

export const DEFAULT_CONCURRENCY = 16;

/** What the leader works with, for as long as it leads. */
export class ControllerContext {
  readonly watches: Watches;
  readonly record: Recorder;
  /** For Scopegate's own calls about tenants, which let reviews go first. */
  readonly calls: ReadOptions;

  constructor(
    readonly instance: string,
    readonly api: ApiServer,
    readonly scope: Scope,
    readonly license: License,
    readonly log: Logger,
    readonly signal: AbortSignal,
    turn?: ReadOptions['turn'],
  ) {
    this.calls = { signal, turn };
    this.watches = new Watches(api, scope, signal);
    this.record = recorder(api, instance, log, this.calls);
  }

  /** Not through the scope, whose few read slots and short budget are for admission. */
  readNamespace(name: string): Promise<Namespace | undefined> {
    return this.api.get(NAMESPACES, { name }, this.calls) as Promise<Namespace | undefined>;
  }

  /** Applies conditions to a Namespace, under the field manager of `worker`. Any that has no date gets the present. */
  setConditions(metadata: ObjectMeta, conditions: Condition[], worker: string): Promise<Namespace> {
    const { api, instance, calls } = this;
    const now = new Date(api.clock.now()).toISOString();
    const dated = conditions.map((it) => ({ ...it, lastTransitionTime: it.lastTransitionTime ?? now }));
    const body = { metadata, status: { conditions: dated } };
    const manager = fieldManager(instance, worker);
    return api.apply(NAMESPACES, body, manager, { ...calls, subresource: 'status' }) as Promise<Namespace>;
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
    // Users' code may keep a writer after its call has ended. It must still stop working when the leadership ends.
    const options = (): ReadOptions => ({ signal: this.signal.aborted ? this.signal : callSignal });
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
