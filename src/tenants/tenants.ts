import type { Config } from '../config/schema.js';
import type { LicenseChecker } from '../license/checker.js';
import { onEntitlementChange } from '../license/summary.js';
import { pacer } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { Health } from '../runtime/health.js';
import type { KubeObject } from '../runtime/object.js';
import { WorkQueue } from '../runtime/queue.js';
import type { Namespace } from '../scope/namespace.js';
import type { Rush } from '../scope/rush.js';
import type { Controller, Subscriber } from './api.js';
import type { ControllerContext } from './controller-context.js';
import { ControllerRunner } from './controller.js';
import { licenseGate } from './license-gate.js';
import { Provisioner } from './provisioning/provisioner.js';
import type { Template } from './provisioning/templates.js';
import { reconcile, type Reconciler } from './reconcile.js';
import { conditionOf, isServed, stateOf } from './states.js';
import { TenantStore } from './store.js';
import { SubscriberRunner } from './subscriber.js';

const CONCURRENCY = 8;

interface TenantsOptions {
  config: Config['tenants'];
  templates: readonly Template[];
  subscribers: readonly Subscriber[];
  controllers: readonly Controller[];
  checker: LicenseChecker | undefined;
  /** From `firstListed`. */
  listed: Promise<number>;
  /** What Events about Scopegate itself are attached to. */
  pod: KubeObject;
  health: Health;
  /** Yields to admission. */
  giveWay(): Promise<void> | undefined;
  rush: Rush;
}

/** Feeds one queue from everything that can change a tenant, and runs users' controllers, while this replica leads. */
export async function runTenants(context: ControllerContext, options: TenantsOptions): Promise<void> {
  const { api, scope, instance, log, signal } = context;
  const { config, templates, checker, rush } = options;
  // Before the first list, every tenant would seem to have left.
  const listed = await options.listed;
  if (signal.aborted) return;

  const pace = pacer(config.perSecond, api.clock, signal);
  // A burst takes several calls for each tenant and opens connections for them, all on the thread that answers reviews.
  const tenants = new TenantStore(context, options.pod, () => pace(!rush.hasReviews()));
  const queue = new WorkQueue(work, {
    concurrency: CONCURRENCY,
    clock: api.clock,
    signal,
    age: (uid) => tenants.arrivalOf(uid),
    onError(uid, error) {
      const namespace = tenants.get(uid)?.name;
      log.warn({ namespace, worker: 'tenants', problem: messageOf(error) }, 'will retry');
    },
  });
  async function work(uid: string): Promise<void> {
    await rush.over(signal);
    await options.giveWay();
    await reconcile(uid, parts);
    // A deleted namespace has no more events, so queue it once more to have it forgotten.
    const tenant = tenants.get(uid);
    if (tenant?.where === 'deleted' && tenant.state === 'Removed') queue.add(uid);
  }
  const enqueue = (name?: string): void => {
    const uids = name === undefined ? tenants.uids() : [scope.cache.get(name)?.metadata.uid];
    for (const uid of uids) if (uid) queue.add(uid);
  };
  const provisioning = new Provisioner(context, { ...config, templates, changed: enqueue });
  const requeue = (uid: string): void => queue.add(uid);
  const subscribers = options.subscribers.map((it) => new SubscriberRunner(it, context, requeue));
  const mayOnboard = checker?.config.gateOnboarding ? licenseGate(context, listed) : async () => true;
  const parts: Reconciler = { tenants, mayOnboard, provisioning, subscribers };
  options.health.add('templates', () => ({ problems: provisioning.problems() }), signal);

  const served = (namespace: Namespace | undefined): boolean =>
    scope.includes(namespace) && isServed(stateOf(namespace, instance));
  const serves = (name: string): boolean => name === scope.matcher.own || served(scope.cache.get(name));
  const runners = options.controllers.map((controller) => new ControllerRunner(controller, context, serves));

  scope.cache.subscribe((before, after) => {
    const namespace = (after ?? before) as Namespace;
    const moved = scope.moved(before, after);
    if (tenants.track(namespace) && (moved || !isReworded(before, after, instance)))
      queue.add(namespace.metadata.uid);
    if (moved || served(before) !== served(after))
      for (const runner of runners) runner.namespaceChanged(namespace.metadata.name);
  }, signal);
  for (const namespace of scope.cache.values())
    if (tenants.track(namespace)) queue.add(namespace.metadata.uid);
  for (const runner of runners) void runner.start();
  if (!checker) return;
  onEntitlementChange(checker, api.clock, signal, () => {
    enqueue();
    for (const runner of runners) runner.requeueAll();
  });
}

/** Whether only our condition's message changed, after another failure. Reconciling on that would defeat the backoff. */
function isReworded(before: Namespace | undefined, after: Namespace | undefined, instance: string): boolean {
  const [was, is] = [conditionOf(before, instance), conditionOf(after, instance)];
  return is?.status === 'False' && was?.reason === is.reason && was?.message !== is.message;
}
