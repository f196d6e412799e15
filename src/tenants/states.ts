import { conditionType, type Condition, type Namespace } from '../scope/namespace.js';

export const STATES = [
  'Discovered',
  'Paused',
  'Registering',
  'Active',
  'Failed',
  'Deregistering',
  'Removed',
] as const;
/** Users know it as the tenant's phase, in metrics, logs and JSON. In the code, `Phase` is admission's. */
export type TenantState = (typeof STATES)[number];

/** Where the namespace is, and how far its subscribers are. Each is true now, whatever came before. */
export type Observation =
  | 'out' // outside the scope
  | 'released' // outside, and every subscriber has let go
  | 'held' // inside, but the licence gate is shut
  | 'working' // inside, and some subscriber is not done
  | 'failing' // inside, and some subscriber's last call failed
  | 'done'; // inside, and every subscriber has succeeded

/** An observation that is not listed leaves the state as it is. */
const TRANSITIONS: Record<TenantState, Partial<Record<Observation, TenantState>>> = {
  Discovered: { held: 'Paused', working: 'Registering', out: 'Removed' },
  Paused: { working: 'Registering', out: 'Removed' },
  Registering: { done: 'Active', failing: 'Failed', out: 'Deregistering' },
  Active: { failing: 'Failed', out: 'Deregistering' },
  Failed: { working: 'Registering', done: 'Active', out: 'Deregistering' },
  Deregistering: { released: 'Removed', working: 'Registering' },
  Removed: { held: 'Paused', working: 'Registering' },
};

export const nextState = (state: TenantState, observation: Observation): TenantState =>
  TRANSITIONS[state][observation] ?? state;

/** Whether subscribers and controllers work for a tenant in this state. */
export const isServed = (state: TenantState): boolean => ['Registering', 'Active', 'Failed'].includes(state);

export const MESSAGES: Record<TenantState, string> = {
  Discovered: 'In scope; onboarding has not begun',
  Paused: 'Onboarding waits for a valid licence; admission rules apply as usual',
  Registering: 'Onboarding is under way',
  Active: 'Onboarded',
  Failed: 'Onboarding failed, and is being retried',
  Deregistering: 'Out of scope; offboarding is under way',
  Removed: 'No longer managed',
};

export { conditionType };

export const conditionOf = (namespace: Namespace | undefined, instance: string): Condition | undefined =>
  namespace?.status?.conditions?.find(({ type }) => type === conditionType(instance));

/** The condition is the only record of a tenant, so a new leader starts from it. */
export function stateOf(namespace: Namespace | undefined, instance: string): TenantState | undefined {
  const reason = conditionOf(namespace, instance)?.reason;
  return STATES.find((state) => state === reason);
}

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
