import { z } from 'zod';
import { getOwn } from '../runtime/json.js';
import { labelKey, labelValue } from './names.js';

export type Labels = Readonly<Record<string, string>>;

const requirementSchema = z
  .strictObject({
    key: labelKey,
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
    values: z.array(labelValue).optional(),
  })
  .superRefine(({ operator, values = [] }, context) => {
    const wanted = operator === 'In' || operator === 'NotIn';
    if (wanted === values.length > 0) return;
    const message = wanted ? `${operator} needs at least one value` : `${operator} takes no values`;
    context.addIssue({ code: 'custom', path: ['values'], message });
  });

export const selectorSchema = z.strictObject({
  matchLabels: z.record(labelKey, labelValue).optional(),
  matchExpressions: z.array(requirementSchema).optional(),
});

export type Requirement = z.infer<typeof requirementSchema>;
export type LabelSelector = z.infer<typeof selectorSchema>;

/** A selector is the conjunction of these. */
export function requirementsOf(selector: LabelSelector = {}): Requirement[] {
  const equal = Object.entries(selector.matchLabels ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return [
    ...equal.map(([key, value]): Requirement => ({ key, operator: 'In', values: [value] })),
    ...(selector.matchExpressions ?? []),
  ];
}

export function meets({ key, operator, values = [] }: Requirement, labels: Labels | undefined): boolean {
  const value = getOwn(labels, key);
  if (operator === 'Exists') return value !== undefined;
  if (operator === 'DoesNotExist') return value === undefined;
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

export function meetsAll(requirements: readonly Requirement[], labels: Labels | undefined): boolean {
  return requirements.every((requirement) => meets(requirement, labels));
}

const OPPOSITE = { In: 'NotIn', NotIn: 'In', Exists: 'DoesNotExist', DoesNotExist: 'Exists' } as const;

export const negate = (requirement: Requirement): Requirement => ({
  ...requirement,
  operator: OPPOSITE[requirement.operator],
});

/** The form that `kubectl -l` and the `labelSelector` parameter take. */
export function selectorText(requirements: readonly Requirement[]): string {
  const parts = requirements.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    if (operator === 'DoesNotExist') return `!${key}`;
    if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.toSorted().join(',')})`;
  });
  return parts.join(',');
}
