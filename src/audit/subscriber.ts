import type { Cluster } from '../kube/cluster.js';
import type { Gate } from '../rules/gate.js';
import { Snapshot, SnapshotSource } from '../rules/snapshot.js';
import type { Subscriber, Tenant, WorkContext } from '../tenants/api.js';
import { Auditor, type Report } from './auditor.js';

/** Audits a namespace when it enters, and what refers into it when it leaves. */
export function auditSubscriber(gate: Gate, cluster: Cluster): Subscriber {
  const everything = new Auditor(gate, cluster);
  const referring = gate.snapshots.current.rules.filter(
    ({ kind, code }) => kind === 'ReferenceRule' || code?.followsReferences,
  );
  const references = new Auditor(
    { ...gate, snapshots: new SnapshotSource(new Snapshot(referring)) },
    cluster,
  );
  return {
    name: 'audit',
    concurrency: 4,
    timeoutSeconds: 300,

    async enter(tenant, context) {
      const namespace = tenant.resumed ? undefined : await gate.scope.content(tenant.name);
      if (!namespace) return;
      const report = await everything.run(namespace, context);
      await publish(report, 'PolicyViolation', tenant, context);
    },

    async leave(tenant, context) {
      const report = await references.run(undefined, context);
      const violations = report.violations
        .map(({ object, findings }) => ({
          object,
          findings: findings.filter(({ target }) => target === tenant.name),
        }))
        .filter(({ findings }) => findings.length > 0);
      await publish({ ...report, violations }, 'ReferenceOutOfScope', tenant, context);
    },
  };
}

async function publish(
  { violations, unread }: Report,
  reason: string,
  tenant: Tenant,
  { writer, log, signal }: WorkContext,
): Promise<void> {
  for (const { object, findings } of violations) {
    signal.throwIfAborted();
    const lines = findings.map(({ rule, message }) => `[${rule}] ${message}`);
    await writer.record(object, { type: 'Warning', reason, message: [...new Set(lines)].join('; ') });
  }
  if (unread.length === 0) return;
  const message = `The audit could not read ${unread.map(({ what }) => what).join(', ')}: ${unread[0]?.problem}`;
  log.warn({ namespace: tenant.name, problem: message }, 'audit incomplete');
  if (tenant.deleted) return;
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.name, uid: tenant.uid } };
  await writer.record(namespace, { type: 'Warning', reason: 'AuditIncomplete', message });
}
