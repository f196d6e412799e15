import { AccessUnknownError } from '../kube/access.js';
import type { Cluster, Unread } from '../kube/cluster.js';
import { hasStatus } from '../kube/http.js';
import { resourceName, splitApiVersion, type Resource } from '../kube/resources.js';
import { remembering } from '../license/license.js';
import { admit } from '../rules/admit.js';
import type { Decision } from '../rules/decide.js';
import { enforce, type Finding } from '../rules/enforce.js';
import type { Gate } from '../rules/gate.js';
import { listed, namesResource, type ResourceRule } from '../rules/resources.js';
import { isUndecided } from '../rules/result.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';

const AUDIT_USER = { username: 'system:scopegate:audit' };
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
  targets: { resource: Resource; lane: string | undefined }[];
  unread: Unread[];
}

function judgesCreationOf(entries: readonly ResourceRule[], { apiVersion, plural }: Resource): boolean {
  const resource = { ...splitApiVersion(apiVersion), resource: plural };
  return entries.some(
    (entry) =>
      listed(entry.operations, 'CREATE') &&
      listed(entry.apiVersions, resource.version) &&
      namesResource(entry, resource),
  );
}

function addTo(report: Report, object: KubeObject, decision: Decision): void {
  for (const { rule, message: problem = '' } of decision.results.filter(isUndecided)) {
    const what = `what rule ${rule.name} needs`;
    if (!report.unread.some((other) => other.what === what)) report.unread.push({ what, problem });
  }
  const findings = enforce(decision.results.filter((result) => !isUndecided(result)))
    .findings // A rule's message can quote the object, and more people read Events and reports than Secrets.
    .map((finding) =>
      object.kind === 'Secret' ? { ...finding, message: 'message withheld for a Secret' } : finding,
    );
  if (findings.length > 0) report.violations.push({ object, findings });
}

/** Judges objects that already exist, each as a CREATE with no mutation. It changes nothing. */
export class Auditor {
  private discovered: { at: number; result: Promise<Targets> } | undefined;

  private readonly gate: Gate;

  constructor(
    gate: Gate,
    private readonly cluster: Cluster,
  ) {
    this.gate = {
      ...gate,
      // The audit's own name has no permissions, so every object would seem a violation.
      async authorize(review, options) {
        if (review.user !== AUDIT_USER.username) return await gate.authorize(review, options);
        throw new AccessUnknownError('the audit cannot know who wrote an object, or what they may do');
      },
    };
  }

  /** As if `namespace` were managed. Left out, every managed namespace is audited. */
  async run(namespace: KubeObject | undefined, { signal, progress }: AuditOptions = {}): Promise<Report> {
    const { targets, unread } = await this.targets();
    const report: Report = { judged: 0, violations: [], unread: [...unread] };
    let assume = namespace;
    const gate = { ...this.gate, license: remembering(this.gate.license) };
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
          // Naming the namespace saves a live read of it for each object.
          if (!namespace && assume?.metadata.name !== home) assume = await this.gate.scope.content(home);
          const decision = await admit(
            gate,
            { resource, object, user: AUDIT_USER },
            { lane, assume, asStored: true },
          );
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
    const lanes = this.gate.snapshots.current.lanes('validate');
    const groups = lanes.flatMap((lane) => lane.resources.flatMap((entry) => entry.apiGroups));
    if (groups.length === 0) return { targets: [], unread: [] };
    const { resources, unread } = await this.cluster.discover((group) => listed(groups, group));
    const targets = new Map<string, Targets['targets'][number]>();
    for (const { name: lane, resources: entries } of lanes) {
      // Reporting on Events would make more Events.
      for (const resource of resources.filter(({ namespaced, kind }) => namespaced && kind !== 'Event')) {
        const key = `${lane} ${resourceName(resource)}`;
        if (!targets.has(key) && judgesCreationOf(entries, resource)) targets.set(key, { resource, lane });
      }
    }
    return { targets: [...targets.values()], unread };
  }
}
