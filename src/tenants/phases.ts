import type { Condition, Namespace } from '../scope/namespace.js';

export const PHASES = [
  'Discovered',
  'Paused',
  'Registering',
  'Active',
  'Failed',
  'Deregistering',
  'Removed',
] as const;
export type TenantPhase = (typeof PHASES)[number];

/** Where the namespace is, and how far its subscribers are. Each is true now, whatever came before. */
export type Fact =
  | 'out' // outside the scope
  | 'released' // outside, and every subscriber has let go
  | 'held' // inside, but the licence gate is shut
  | 'working' // inside, and some subscriber is not done
  | 'failing' // inside, and some subscriber's last call failed
  | 'done'; // inside, and every subscriber has succeeded

/** A fact that is not listed leaves the phase as it is. */
const TRANSITIONS: Record<TenantPhase, Partial<Record<Fact, TenantPhase>>> = {
  Discovered: { held: 'Paused', working: 'Registering', out: 'Removed' },
  Paused: { working: 'Registering', out: 'Removed' },
  Registering: { done: 'Active', failing: 'Failed', out: 'Deregistering' },
  Active: { failing: 'Failed', out: 'Deregistering' },
  Failed: { working: 'Registering', done: 'Active', out: 'Deregistering' },
  Deregistering: { released: 'Removed', working: 'Registering' },
  Removed: { held: 'Paused', working: 'Registering' },
};

export const nextPhase = (phase: TenantPhase, fact: Fact): TenantPhase => TRANSITIONS[phase][fact] ?? phase;

/** Whether subscribers and controllers work for a tenant in this phase. */
export const isServed = (phase: TenantPhase): boolean => ['Registering', 'Active', 'Failed'].includes(phase);

export const MESSAGES: Record<TenantPhase, string> = {
  Discovered: 'In scope; onboarding has not begun',
  Paused: 'Onboarding waits for a valid licence; admission rules apply as usual',
  Registering: 'Onboarding is under way',
  Active: 'Onboarded',
  Failed: 'Onboarding failed, and is being retried',
  Deregistering: 'Out of scope; offboarding is under way',
  Removed: 'No longer managed',
};

export const conditionType = (instance: string): string =>
  instance === 'scopegate' ? 'scopegate.dev/Ready' : `${instance}.scopegate.dev/Ready`;

export const conditionOf = (namespace: Namespace | undefined, instance: string): Condition | undefined =>
  namespace?.status?.conditions?.find(({ type }) => type === conditionType(instance));

/** The condition is the only record of a tenant, so a new leader starts from it. */
export function phaseOf(namespace: Namespace | undefined, instance: string): TenantPhase | undefined {
  const reason = conditionOf(namespace, instance)?.reason;
  return PHASES.find((phase) => phase === reason);
}

export function countPhases(
  namespaces: Iterable<Namespace>,
  managed: (namespace: Namespace) => boolean,
  instance: string,
): Record<TenantPhase, number> {
  const counts = Object.fromEntries(PHASES.map((phase) => [phase, 0])) as Record<TenantPhase, number>;
  for (const namespace of namespaces) {
    const phase = phaseOf(namespace, instance) ?? (managed(namespace) ? 'Discovered' : undefined);
    if (phase) counts[phase]++;
  }
  return counts;
}
