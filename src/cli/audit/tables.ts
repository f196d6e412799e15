import { statusOf, STATUSES, type Status, type Violation } from '../../audit/violations.js';
import { groupBy } from '../../runtime/group-by.js';
import { messageWithFields } from '../../rules/enforce.js';
import { count, table } from '../output.js';
import type { HookViolation } from './hooks.js';

interface RuleTotals extends Record<Status, number> {
  namespace: string;
  rule: string;
}

/** How many objects violate each rule in each namespace. */
export function totalsOf(violations: readonly Violation[]): RuleTotals[] {
  const groups = groupBy(violations, ({ object, rule }) => `${object.namespace} ${rule}`);
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, group]) => {
      const byStatus = groupBy(group, statusOf);
      const objects = (status: Status): number =>
        new Set(byStatus.get(status)?.map(({ object }) => `${object.kind} ${object.name}`)).size;
      const counts = Object.fromEntries(STATUSES.map((it) => [it, objects(it)])) as Record<Status, number>;
      return { namespace: group[0].object.namespace, rule: group[0].rule, ...counts };
    });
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
    return [namespace, `${kind}/${name}`, it.rule, statusOf(it), messageWithFields(it)];
  });
  return table([['NAMESPACE', 'OBJECT', 'RULE', 'STANDING', 'MESSAGE'], ...rows]);
}

export function hookTable(violations: readonly HookViolation[], wide: boolean): string {
  const rows = violations.map((it) => {
    const { namespace, kind, name } = it.object;
    const { release, releaseNamespace, events } = it.hook;
    const from = releaseNamespace === namespace ? release : `${releaseNamespace}/${release}`;
    return [namespace, from, `${kind}/${name}`, events.join(), it.rule, statusOf(it), messageWithFields(it)];
  });
  const header = ['NAMESPACE', 'RELEASE', 'HOOK', 'EVENTS', 'RULE', 'STANDING', 'MESSAGE'];
  return table([header, ...rows].map((row) => (wide ? row : row.slice(0, -1))));
}

export function summaryLine(judged: number, violations: readonly Violation[], noun = 'object'): string {
  const byStatus = groupBy(violations, statusOf);
  const detail = STATUSES.flatMap((it) => (byStatus.has(it) ? `${byStatus.get(it)?.length} ${it}` : []));
  const total = `${count(judged, noun)} checked, ${count(violations.length, 'violation')}`;
  return detail.length > 0 ? `${total}: ${detail.join(', ')}` : total;
}
