import { asUserCode, callUserCode } from '../runtime/user-code.js';
import type { Controller, Subscriber, WorkContext } from './api.js';

/** Makes each method run as users' code, so that a throw in one of its callbacks fails that call at most. */
export function asUserWorker<T extends Subscriber | Controller>(worker: T): T {
  const owner = `worker "${worker.name}"`;
  const wrapped = Object.create(worker) as T;
  for (const name of ['enter', 'leave', 'reconcile', 'release', 'mapNamespace']) {
    const method: unknown = Reflect.get(worker, name);
    if (typeof method !== 'function') continue;
    const withContext = (subject: unknown, context: WorkContext): unknown =>
      callUserCode(owner, context.signal, (signal) => method.call(worker, subject, { ...context, signal }));
    const plain = (...args: unknown[]): unknown => asUserCode(owner, () => method.apply(worker, args));
    Object.defineProperty(wrapped, name, {
      value: ['release', 'mapNamespace'].includes(name) ? plain : withContext,
    });
  }
  return wrapped;
}
