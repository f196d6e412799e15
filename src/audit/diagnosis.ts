import type { Unread } from '../kube/cluster.js';
import type { Diagnosis } from '../runtime/health.js';
import { incomplete } from './events.js';
import { NO_REPORT_KIND, type Reports } from './reports.js';
import type { TenantAudit } from './tenant-audit.js';

interface AuditState {
  tenants: ReadonlyMap<string, TenantAudit>;
  undiscovered: readonly Unread[];
  /** Null where no kind of report is served. */
  reports: Reports | null | undefined;
  /** Why the record of known offences cannot be kept. */
  unkept: string | undefined;
}

const listOf = (names: readonly string[]): string =>
  names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');

/** What `status` says about the audit. A problem that many tenants share is told once. */
export function diagnose({ tenants, undiscovered, reports, unkept }: AuditState): Diagnosis {
  const problems = new Map(undiscovered.map((it) => [it.what, `the audit ${incomplete([it])}`]));
  const notes = new Set<string>();
  for (const [name, tenant] of tenants) {
    for (const it of tenant.unread) problems.set(it.what, `the audit of "${name}" ${incomplete([it])}`);
    for (const it of tenant.unknowable) notes.add(`the audit ${incomplete([it])}`);
    const { omitted = [], uncarried = [] } = tenant.recorded ?? {};
    if (omitted.length > 0)
      problems.set(
        `full ${name}`,
        `the record of known offences in "${name}" is full, so only templates count for ${listOf(omitted)}`,
      );
    if (uncarried.length > 0)
      notes.add(
        `a rule has changed while nothing of ${listOf(uncarried)} ran in "${name}", so its known offences may not have been carried over`,
      );
    if (tenant.reportProblem)
      problems.set('report', `the report in "${name}" is not current: ${tenant.reportProblem}`);
  }
  if (unkept)
    problems.set('record', `the record of known offences cannot be kept, so only templates count: ${unkept}`);
  if (reports === null) problems.set('report', NO_REPORT_KIND);
  if (reports?.cache.problem) problems.set('report', `reports are not current: ${reports.cache.problem}`);
  return { problems: [...problems.values()], notes: [...notes] };
}
