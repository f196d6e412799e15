import type { Condition } from '../scope/namespace.js';
import { isServed, type TenantState } from './states.js';

/** A tenant as its Namespace shows it. */
export interface TenantView {
  name: string;
  uid: string;
  resourceVersion: string | undefined;
  where: 'in-scope' | 'out-of-scope' | 'terminating' | 'deleted';
  state: TenantState;
}

export type Hook = 'enter' | 'leave';

export interface Progress {
  pending: boolean;
  problems: string[];
}

export interface ProvisioningProgress extends Progress {
  /** The record of the provisioned objects, if it has changed. */
  inventory?: Condition | undefined;
}

export interface Provisioning {
  apply(tenant: TenantView): Promise<ProvisioningProgress>;
  withdraw(tenant: TenantView): Promise<ProvisioningProgress>;
  /** Applies nothing, and gives the inventory of a tenant that has to wait. */
  postpone(tenant: TenantView): Promise<Condition | undefined>;
}

export interface Reconciler {
  tenants: {
    get(uid: string): TenantView | undefined;
    /** Writes the Namespace's conditions and an Event, unless they say so already. */
    setStatus(
      tenant: TenantView,
      state: TenantState,
      problems?: string[],
      inventory?: Condition,
    ): Promise<void>;
    /** Holds back a tenant that this leader has not served yet, so that a crowd goes at `tenants.perSecond`. */
    takeTurn(tenant: TenantView): Promise<void>;
    forget(tenant: TenantView): void;
  };
  mayOnboard(tenant: TenantView): Promise<boolean>;
  provisioning: Provisioning;
  subscribers: {
    /** Starts the hook's calls, unless that was done, and waits for none. The end of each has the tenant reconciled again. */
    start(tenant: TenantView, hook: Hook): void;
    progress(tenant: TenantView): Progress;
    forget(tenant: TenantView): void;
  };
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
    subscribers.forget(tenant);
    return tenants.forget(tenant);
  }
  if (!begun && !(await parts.mayOnboard(tenant)))
    return tenants.setStatus(tenant, 'Paused', [], await provisioning.postpone(tenant));

  // The condition goes first: it is how the next leader learns that there is work to finish or undo.
  if (entering) await tenants.takeTurn(tenant);
  if (entering !== isServed(tenant.state))
    await tenants.setStatus(tenant, entering ? 'Registering' : 'Deregistering');

  subscribers.start(tenant, entering ? 'enter' : 'leave');
  const objects = await (entering ? provisioning.apply(tenant) : provisioning.withdraw(tenant));
  const calls = subscribers.progress(tenant);
  const failure = objects.problems.length > 0 ? [`provisioning: ${objects.problems.join('; ')}`] : [];
  const problems = [...calls.problems, ...failure].sort();
  const state = stateAfter(tenant, { problems, pending: calls.pending || objects.pending });
  await tenants.setStatus(tenant, state, problems, objects.inventory);
  if (failure[0]) throw new Error(failure[0]);
}

function stateAfter({ where, state }: TenantView, { problems, pending }: Progress): TenantState {
  if (where !== 'in-scope') return pending || problems.length > 0 ? 'Deregistering' : 'Removed';
  if (problems.length > 0) return 'Failed';
  // A new leader repeats the calls, and an onboarded tenant stays Active meanwhile.
  return pending && state !== 'Active' ? 'Registering' : 'Active';
}
