import type { Cluster, Unread } from '../kube/cluster.js';
import { hasStatus } from '../kube/http.js';
import { resourceName, splitApiVersion, type Resource } from '../kube/resources.js';
import { LicenseUnknownError } from '../license/license.js';
import { decide, type Decision, type Gate } from '../rules/decide.js';
import { requestFor } from '../rules/request.js';
import { listed, namesResource } from '../rules/resources.js';
import type { Finding, Rule } from '../rules/rule.js';
import { TimeoutError } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { ScopeUnknownError } from '../scope/scope.js';

const AUDIT_USER = 'system:scopegate:audit';
const REDISCOVER_MS = 10_000;

export interface Report {
  judged: number;
  /** Each `object` holds only what names it. */
  violations: { object: KubeObject; findings: Finding[] }[];
  unread: Unread[];
}

export interface AuditOptions {
  signal?: AbortSignal;
  progress?(resource: string, judged: number): void;
}

interface Targets {
  targets: { resource: Resource; lane: number }[];
  unread: Unread[];
}

function judgesCreationOf(rule: Rule, { apiVersion, plural }: Resource): boolean {
  const resource = { ...splitApiVersion(apiVersion), resource: plural };
  return rule.resources.some(
    (entry) =>
      listed(entry.operations, 'CREATE') &&
      listed(entry.apiVersions, resource.version) &&
      namesResource(entry, resource),
  );
}

/** These say nothing about the object. */
const UNDECIDED = [LicenseUnknownError, ScopeUnknownError, TimeoutError];

function addTo(report: Report, object: KubeObject, decision: Decision): void {
  const undecided = decision.failures.filter(({ error }) => UNDECIDED.some((type) => error instanceof type));
  for (const { rule, problem } of undecided) {
    const what = `what rule ${rule} needs`;
    if (!report.unread.some((other) => other.what === what)) report.unread.push({ what, problem });
  }
  const findings = decision.findings
    .filter(({ rule }) => !undecided.some((failure) => failure.rule === rule))
    // A rule's message can quote the object, and more people read Events and reports than Secrets.
    .map((finding) =>
      object.kind === 'Secret' ? { ...finding, message: 'message withheld for a Secret' } : finding,
    );
  if (findings.length > 0) report.violations.push({ object, findings });
}

/** Judges objects that already exist, each as a CREATE with no mutation. It changes nothing. */
export class Auditor {
  private discovered: { at: number; result: Promise<Targets> } | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly cluster: Cluster,
  ) {}

  /** As if `namespace` were managed. Left out, every managed namespace is audited. */
  async run(namespace: KubeObject | undefined, { signal, progress }: AuditOptions = {}): Promise<Report> {
    const { targets, unread } = await this.targets();
    const report: Report = { judged: 0, violations: [], unread: [...unread] };
    for (const { resource, lane } of targets) {
      progress?.(resourceName(resource), report.judged);
      try {
        for await (const object of this.cluster.list(
          resource,
          { namespace: namespace?.metadata.name },
          { signal },
        )) {
          signal?.throwIfAborted();
          const { name, namespace: home = '', uid, deletionTimestamp } = object.metadata;
          if (deletionTimestamp || !(namespace || this.gate.scope.seemsManaged(home))) continue;
          const request = requestFor(resource, { object }, AUDIT_USER);
          // Naming the namespace saves a live read of it for each object.
          const assume = namespace ?? this.gate.scope.cache.get(home);
          const decision = await decide(this.gate, 'validate', request, { lane, assume });
          if (++report.judged % 500 === 0) progress?.(resourceName(resource), report.judged);
          const { apiVersion, kind } = resource;
          addTo(report, { apiVersion, kind, metadata: { name, namespace: home, uid } }, decision);
        }
      } catch (error) {
        // 500 is what a kind gives whose conversion webhook is down.
        if (!hasStatus(error, 403, 404, 405, 500, 503)) throw error;
        const what = resourceName(resource);
        if (!report.unread.some((other) => other.what === what))
          report.unread.push({ what, problem: messageOf(error) });
      }
    }
    return report;
  }

  private targets(): Promise<Targets> {
    if (!this.discovered || performance.now() - this.discovered.at > REDISCOVER_MS) {
      this.discovered = { at: performance.now(), result: this.discover() };
      this.discovered.result.catch(() => (this.discovered = undefined));
    }
    return this.discovered.result;
  }

  /** Each resource is read in the first version that a lane's rules name. */
  private async discover(): Promise<Targets> {
    const { rules } = this.gate;
    const groups = rules.of('validate').flatMap((rule) => rule.resources.flatMap((entry) => entry.apiGroups));
    if (groups.length === 0) return { targets: [], unread: [] };
    const { resources, unread } = await this.cluster.discover((group) => listed(groups, group));
    const targets = new Map<string, Targets['targets'][number]>();
    for (const [lane, members] of rules.lanes.validate.entries()) {
      // Reporting on Events would make more Events.
      for (const resource of resources.filter(({ namespaced, kind }) => namespaced && kind !== 'Event')) {
        const key = `${lane} ${resourceName(resource)}`;
        if (!targets.has(key) && members.some((rule) => judgesCreationOf(rule, resource)))
          targets.set(key, { resource, lane });
      }
    }
    return { targets: [...targets.values()], unread };
  }
}
