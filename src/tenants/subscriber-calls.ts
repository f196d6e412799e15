import { NAMESPACES } from '../kube/resources.js';
import type { ScopedCache } from '../kube/scoped-cache.js';
import type { Namespace } from '../scope/namespace.js';
import type { Subscriber, Tenant } from './api.js';
import type { ControllerContext } from './controller-context.js';
import type { SubscribersOptions } from './subscribers.js';

type Known = Omit<Tenant, 'deleted'>;

/** Calls a subscriber's hook, after checking that it is still due. `repeat` is told when a watched object changes. */
export function subscriberCalls(
  context: ControllerContext,
  repeat: (subscriber: Subscriber, uid: string) => void,
): SubscribersOptions['call'] {
  const { api, scope, signal, watches } = context;
  const followed = new Map<Subscriber, Set<ScopedCache>>();

  function follow(subscriber: Subscriber, cache: ScopedCache): void {
    const caches = followed.get(subscriber) ?? new Set();
    if (caches.has(cache)) return;
    followed.set(subscriber, caches.add(cache));
    cache.subscribe((before, after) => {
      const home = scope.cache.get((after ?? before)?.metadata.namespace ?? '');
      if (home) repeat(subscriber, home.metadata.uid);
    }, signal);
  }

  function enter(subscriber: Subscriber, tenant: Known): Promise<boolean> {
    return context.call(subscriber, async (work) => {
      const caches = await Promise.all(
        (subscriber.watches ?? []).map((watch) => watches.get(watch, tenant.name, work.signal)),
      );
      const namespace = scope.cache.get(tenant.name);
      const { uid, deletionTimestamp } = namespace?.metadata ?? {};
      if (uid !== tenant.uid || deletionTimestamp || !scope.includes(namespace)) return false;
      for (const cache of caches) follow(subscriber, cache);
      const items = caches.flatMap((cache) => cache.in(tenant.name).map((item) => [cache, item] as const));
      await watches.withCopies(items, work.signal, (watched) =>
        subscriber.enter?.({ ...tenant, deleted: false }, { ...work, watched }),
      );
      return true;
    });
  }

  async function leave(subscriber: Subscriber, { name, uid }: Known): Promise<boolean> {
    // Not through the scope, whose few read slots and short budget are for admission.
    const live = (await api.get(NAMESPACES, { name }, { signal })) as Namespace | undefined;
    const deleted = live?.metadata.uid !== uid || live.metadata.deletionTimestamp !== undefined;
    if (!deleted && scope.includes(live)) return false;
    const tenant = { name, uid, resumed: false, deleted };
    await context.call(subscriber, (work) => subscriber.leave?.(tenant, work), deleted ? undefined : name);
    return true;
  }

  return (subscriber, hook, tenant) => (hook === 'enter' ? enter : leave)(subscriber, tenant);
}
