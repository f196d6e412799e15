import { isNamespace, keyOf, type ObjectName } from '../kube/resources.js';
import type { ScopedCache } from '../kube/scoped-cache.js';
import { backoff, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { WorkQueue } from '../runtime/queue.js';
import type { Controller } from './api.js';
import { DEFAULT_CONCURRENCY, type ControllerContext } from './controller-context.js';

/** Runs one controller for as long as this replica leads. */
export class ControllerRunner {
  private watched: ScopedCache | undefined;
  private readonly queue: WorkQueue;
  /** The objects that the controller has been given, and may hold state about. */
  private readonly held = new Map<string, ObjectName & { uid: string | undefined }>();

  constructor(
    private readonly controller: Controller,
    private readonly context: ControllerContext,
    private readonly serves: (namespace: string) => boolean,
  ) {
    this.queue = new WorkQueue((key) => this.reconcile(key), {
      concurrency: controller.concurrency ?? DEFAULT_CONCURRENCY,
      clock: context.api.clock,
      signal: context.signal,
      onError: (object, error) => this.warn(error, object),
    });
  }

  async start(): Promise<void> {
    const { api, signal, watches } = this.context;
    signal.addEventListener('abort', () => this.held.forEach((name, key) => void this.resign(name, key)));
    for (let failures = 1; !this.watched && !signal.aborted; failures++) {
      try {
        this.watched = await watches.get(this.controller.for);
      } catch (error) {
        if (!signal.aborted) this.warn(error);
        await sleep(backoff(failures, 500, 10_000, api.clock), signal, api.clock);
      }
    }
    this.watched?.subscribe((before, after) => this.add((after ?? before) as KubeObject), signal);
    this.requeueAll();
  }

  requeueAll(): void {
    for (const object of this.watched?.values() ?? []) this.add(object);
  }

  namespaceChanged(namespace: string): void {
    const { watched, controller } = this;
    if (!watched) return;
    for (const object of watched.in(namespace)) this.add(object);
    if (!controller.mapNamespace) return;
    try {
      const served = [...watched.values()].filter((object) => this.isServed(object));
      const whole = served.filter((object) => watched.omittedBytes(object) === 0);
      for (const object of controller.mapNamespace(namespace, whole)) this.add(object);
      // An object whose content is not cached might refer to the namespace.
      for (const object of served) if (watched.omittedBytes(object) > 0) this.add(object);
    } catch (error) {
      // Not knowing which objects are affected, it takes them all.
      this.warn(error);
      this.requeueAll();
    }
  }

  private homeOf({ name, namespace }: KubeObject['metadata']): string | undefined {
    return isNamespace(this.controller.for) ? name : namespace;
  }

  private isServed({ metadata }: KubeObject): boolean {
    const home = this.homeOf(metadata);
    return home === undefined || this.serves(home);
  }

  private add(object: KubeObject): void {
    const key = keyOf(object.metadata);
    if (this.isServed(object) || this.held.has(key)) this.queue.add(key);
  }

  private async reconcile(key: string): Promise<void> {
    const { controller, context, watched } = this;
    const object = watched?.get(key);
    const held = this.held.get(key);
    const gone = object?.metadata.uid !== held?.uid;
    if (held && (gone || (object && !this.isServed(object)))) {
      const { namespace, name } = held;
      // The watch also drops the objects of a namespace that leaves.
      const home = context.scope.cache.get(this.homeOf(held) ?? '');
      const left = !gone || (home !== undefined && !context.scope.includes(home));
      await context.call(controller, () =>
        controller.release?.({ namespace, name }, left ? 'out-of-scope' : 'deleted'),
      );
      this.held.delete(key);
    }
    if (!watched || !object || !this.isServed(object)) return;
    const { namespace, name = '', uid } = object.metadata;
    this.held.set(key, { namespace, name, uid });
    const result = await context.call(controller, (work) =>
      context.watches.withCopies(
        [[watched, object]],
        work.signal,
        ([copy]) => copy && controller.reconcile(copy, work),
      ),
    );
    if (result?.requeueAfterSeconds !== undefined)
      this.queue.addAfter(key, result.requeueAfterSeconds * 1000);
  }

  /** Not through the queue, where one slow release would delay the others until the next leader is at work. */
  private async resign({ namespace, name }: ObjectName, key: string): Promise<void> {
    try {
      await this.controller.release?.({ namespace, name }, 'not-leader');
    } catch (error) {
      this.warn(error, key);
    }
  }

  private warn(error: unknown, object?: string): void {
    const worker = this.controller.name;
    this.context.log.warn({ worker, object, problem: messageOf(error) }, 'controller failed');
  }
}
