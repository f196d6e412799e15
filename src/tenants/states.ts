import { conditionType as readyType, type Condition, type Namespace } from '../scope/namespace.js';

export const MESSAGES = {
  Discovered: 'In scope; onboarding has not begun',
  Paused: 'Onboarding waits for a valid licence; admission rules apply as usual',
  Registering: 'Onboarding is under way',
  Active: 'Onboarded',
  Failed: 'Onboarding failed, and is being retried',
  Deregistering: 'Out of scope; offboarding is under way',
  Removed: 'No longer managed',
};

/** Users know it as the tenant's phase, in metrics, logs and JSON. In the code, `Phase` is admission's. */
export type TenantState = keyof typeof MESSAGES;
const STATES = Object.keys(MESSAGES) as TenantState[];

/** Whether subscribers and controllers work for a tenant in this state. */
export const isServed = (state: TenantState | undefined): boolean =>
  state === 'Registering' || state === 'Active' || state === 'Failed';

/** Whether this is the very namespace that `uid` names, and is not being deleted. */
export const isAlive = (namespace: Namespace | undefined, uid: string): boolean =>
  namespace?.metadata.uid === uid && !namespace.metadata.deletionTimestamp;

/** The cache of namespaces holds only Ready. The others have to be read from the API server. */
type ConditionName = 'Ready' | 'Provisioned' | 'Installed';

export const conditionType = (instance: string, name: ConditionName = 'Ready'): string =>
  readyType(instance).replace(/Ready$/, name);

export const conditionOf = (
  namespace: Namespace | undefined,
  instance: string,
  name?: ConditionName,
): Condition | undefined =>
  namespace?.status?.conditions?.find(({ type }) => type === conditionType(instance, name));

/** Undefined if `current` says the same as `next`. As in Kubernetes, the date stays unless the status changes. */
export function changedCondition(current: Condition | undefined, next: Condition): Condition | undefined {
  if (current?.status !== next.status) return next;
  if (current.reason === next.reason && current.message === next.message) return undefined;
  return { ...next, lastTransitionTime: current.lastTransitionTime };
}

export const fieldManager = (instance: string, worker: string): string => `${instance}/${worker}`;

export const stateIn = (condition: Condition | undefined): TenantState | undefined =>
  STATES.find((state) => state === condition?.reason);

/** The condition is the only record of a tenant's phase. */
export const stateOf = (namespace: Namespace | undefined, instance: string): TenantState | undefined =>
  stateIn(conditionOf(namespace, instance));

export function countStates(
  namespaces: Iterable<Namespace>,
  managed: (namespace: Namespace) => boolean,
  instance: string,
): Record<TenantState, number> {
  const counts = Object.fromEntries(STATES.map((state) => [state, 0])) as Record<TenantState, number>;
  for (const namespace of namespaces) {
    const state = stateOf(namespace, instance) ?? (managed(namespace) ? 'Discovered' : undefined);
    if (state) counts[state]++;
  }
  return counts;
}
