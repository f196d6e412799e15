import type { LicenseChecker } from '../license/checker.js';
import { onEntitlementChange } from '../license/summary.js';
import { pacer } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from '../scope/scope.js';
import type { Controller, Subscriber } from './api.js';
import type { ControllerContext } from './controller-context.js';
import { ControllerRunner } from './controller.js';
import { Lifecycle } from './lifecycle.js';
import type { TenantState } from './states.js';

export interface TenantsOptions {
  scope: Scope;
  checker: LicenseChecker | undefined;
  /** Asked each time it starts to lead, so that the built-in ones remember nothing from the last. */
  subscribers(): readonly Subscriber[];
  controllers: readonly Controller[];
  pod: KubeObject;
  perSecond: number;
}

/** Runs the lifecycle and the controllers whenever this replica leads. */
export class Tenants {
  /** The namespaces that have been in scope ever since this replica started. The licence gate lets them be. */
  private readonly inInitialList = new Set<string>();

  constructor(
    private readonly options: TenantsOptions,
    signal: AbortSignal,
  ) {
    const { scope } = options;
    scope.cache.subscribe((before, after) => {
      const uid = (after ?? before)?.metadata.uid ?? '';
      if (!scope.includes(after)) this.inInitialList.delete(uid);
      else if (!scope.cache.hasSynced) this.inInitialList.add(uid);
    }, signal);
  }

  async lead(context: ControllerContext): Promise<void> {
    const { scope, checker, subscribers, controllers, pod, perSecond } = this.options;
    // Before the first list, every tenant would seem to have left.
    await scope.cache.synced;
    if (context.signal.aborted) return;

    // Onboarding a crowd at full speed would slow down admission, both here and in the API server.
    const turn = pacer(perSecond, context.signal);
    const admits = async (uid: string, state: TenantState): Promise<boolean> => {
      const exempt = !checker?.config.gateOnboarding || (state !== 'Paused' && this.inInitialList.has(uid));
      if (!exempt && !(await context.license.has())) return false;
      await turn();
      return true;
    };
    const changed = (namespace: string): void =>
      runners.forEach((runner) => runner.namespaceChanged(namespace));
    const lifecycle = new Lifecycle(context, { subscribers: subscribers(), admits, changed, pod });
    const runners = controllers.map(
      (controller) => new ControllerRunner(controller, context, (name) => lifecycle.serves(name)),
    );
    lifecycle.start();
    for (const runner of runners) void runner.start();
    if (!checker) return;
    onEntitlementChange(checker, context.signal, () => {
      lifecycle.reconsiderPaused();
      for (const runner of runners) runner.requeueAll();
    });
  }
}
