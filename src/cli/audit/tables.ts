import { statusOf, STATUSES, type Status, type Violation } from '../../audit/violations.js';
import { count, table } from '../output.js';

interface RuleTotals extends Record<Status, number> {
  namespace: string;
  rule: string;
}

/** How many objects violate each rule in each namespace. */
export function totalsOf(violations: readonly Violation[]): RuleTotals[] {
  const totals = new Map<string, RuleTotals>();
  const counted = new Set<string>();
  for (const violation of violations) {
    const { object, rule } = violation;
    const [key, standing] = [`${object.namespace} ${rule}`, statusOf(violation)];
    const row = totals.get(key) ?? {
      namespace: object.namespace,
      rule,
      refused: 0,
      tolerated: 0,
      excepted: 0,
      warned: 0,
      audited: 0,
    };
    const identity = `${key} ${standing} ${object.kind} ${object.name}`;
    if (!counted.has(identity)) row[standing]++;
    counted.add(identity);
    totals.set(key, row);
  }
  return [...totals].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, row]) => row);
}

export function rollUpTable(totals: readonly RuleTotals[]): string {
  const shown = STATUSES.filter((it, index) => index < 2 || totals.some((row) => row[it] > 0));
  return table([
    ['NAMESPACE', 'RULE', ...shown.map((it) => it.toUpperCase())],
    ...totals.map((row) => [row.namespace, row.rule, ...shown.map((it) => String(row[it]))]),
  ]);
}

export function wideTable(violations: readonly Violation[]): string {
  const rows = violations.map((it) => {
    const { namespace, kind, name } = it.object;
    return [namespace, `${kind}/${name}`, it.rule, statusOf(it), it.message];
  });
  return table([['NAMESPACE', 'OBJECT', 'RULE', 'STANDING', 'MESSAGE'], ...rows]);
}

export function summaryLine(judged: number, violations: readonly Violation[]): string {
  const parts = STATUSES.map((it) => [violations.filter((row) => statusOf(row) === it).length, it] as const);
  const detail = parts
    .flatMap(([amount, standing]) => (amount > 0 ? `${amount} ${standing}` : []))
    .join(', ');
  return `${count(judged, 'object')} judged, ${count(violations.length, 'violation')}${detail && `: ${detail}`}`;
}
