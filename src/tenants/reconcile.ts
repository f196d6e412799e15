import type { Provisioner } from './provisioning/provisioner.js';
import { isServed, type TenantState } from './states.js';
import type { TenantStore, TenantView } from './store.js';
import type { SubscriberRunner } from './subscriber.js';

export interface Reconciler {
  tenants: Pick<TenantStore, 'get' | 'setStatus' | 'takeTurn' | 'forget'>;
  mayOnboard(tenant: TenantView): Promise<boolean>;
  provisioning: Pick<Provisioner, 'apply' | 'withdraw' | 'postpone'>;
  subscribers: readonly SubscriberRunner[];
}

/** Moves one tenant towards where its labels put it. It may be called at any time. A throw asks for a retry. */
export async function reconcile(uid: string, parts: Reconciler): Promise<void> {
  const { tenants, provisioning, subscribers } = parts;
  const tenant = tenants.get(uid);
  // Its subscribers are told once it is gone.
  if (!tenant || tenant.where === 'terminating') return;
  const entering = tenant.where === 'in-scope';
  const begun = isServed(tenant.state) || tenant.state === 'Deregistering';

  if (!begun && !entering) {
    if (tenant.state === 'Paused') await tenants.setStatus(tenant, 'Removed');
    for (const subscriber of subscribers) subscriber.forget(uid);
    return tenants.forget(tenant);
  }
  if (!begun && !(await parts.mayOnboard(tenant))) {
    await tenants.setStatus(tenant, 'Paused', [], await provisioning.postpone(tenant));
    return;
  }

  // The condition goes first: it is how the next leader learns that there is work to finish or undo.
  if (entering) await tenants.takeTurn(tenant);
  const turning = entering !== isServed(tenant.state);
  const arrived = turning
    ? await tenants.setStatus(tenant, entering ? 'Registering' : 'Deregistering')
    : undefined;

  for (const subscriber of subscribers) subscriber.start(tenant, entering ? 'enter' : 'leave');
  const objects = await (entering ? provisioning.apply(tenant, arrived) : provisioning.withdraw(tenant));
  const failure = objects.problems.length > 0 ? [`provisioning: ${objects.problems.join('; ')}`] : [];
  const problems = [...subscribers.flatMap((it) => it.problem(uid) ?? []), ...failure].sort();
  const pending = objects.pending || subscribers.some((it) => it.isPending(uid));
  const written = await tenants.setStatus(
    tenant,
    stateAfter(tenant, problems, pending),
    problems,
    objects.inventory,
  );
  if (written) objects.recorded?.(written.namespace);
  if (failure[0]) throw new Error(failure[0]);
}

function stateAfter({ where, state }: TenantView, problems: string[], pending: boolean): TenantState {
  if (where !== 'in-scope') return pending || problems.length > 0 ? 'Deregistering' : 'Removed';
  if (problems.length > 0) return 'Failed';
  // A new leader repeats the calls, and an onboarded tenant stays Active meanwhile.
  return pending && state !== 'Active' ? 'Registering' : 'Active';
}
