import type { Config } from '../config/schema.js';
import { ApiServer } from '../kube/api-server.js';
import type { Cluster } from '../kube/cluster.js';
import { LEASES, type LeaseSpec } from '../kube/lease.js';
import { tlsSecretName } from '../kube/names.js';
import { NAMESPACES, SECRETS } from '../kube/resources.js';
import { meetsAll, requirementsOf } from '../kube/selector.js';
import { expiryOf } from '../registration/certificates.js';
import { CONFIGURATIONS, isForManaged, webhooksIn, type Webhook } from '../registration/webhooks.js';
import { isFromProbe, isProbe, probe } from '../registration/probe.js';
import { keyPairOf } from '../registration/stores.js';
import { messageOf } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import { Matcher } from '../scope/matcher.js';
import { trimNamespace, type Namespace } from '../scope/namespace.js';
import { countStates, stateOf, type TenantState } from '../tenants/states.js';
import { NOTE_ANNOTATION, noteSchema, type LeaderNote, type ScopeReport } from './replica.js';

export interface Status extends LeaderNote {
  instance: string;
  namespace: string;
  leader: { identity: string; renewedSecondsAgo: number } | null;
  /** `entries` is null for a configuration that does not exist. */
  registration: { kind: string; entries: string[] | null }[];
  /** `managed` is null when neither a configuration nor a webhook gives the scope. */
  namespaces: { managed: number | null; phases: Record<TenantState, number> };
  replicas?: { url: string; report?: Omit<ScopeReport, 'managed'>; problem?: string }[];
  digestsAgree?: boolean;
  problems: string[];
  notes: string[];
}

const MOST_NAMED = 10;

/** The installation as the cluster shows it. Without its real configuration, the scope is read off the webhooks. */
export async function readStatus(cluster: Cluster, config: Config, configured: boolean): Promise<Status> {
  const { instance, namespace } = config;
  const problems: string[] = [];

  const lease = await cluster.get(LEASES, { namespace, name: instance });
  const { holderIdentity, renewTime = '', leaseDurationSeconds = 0 } = (lease?.spec ?? {}) as LeaseSpec;
  const renewedSecondsAgo = Math.max(Math.round((cluster.clock.now() - Date.parse(renewTime)) / 1000), 0);
  if (!lease)
    problems.push(
      `no Lease ${namespace}/${instance}: no replica has run, or it is installed under another name`,
    );
  else if (!holderIdentity) problems.push('nobody holds the Lease; is any replica running?');
  else if (renewedSecondsAgo > leaseDurationSeconds)
    problems.push('the Lease has run out; is any replica running?');

  const resources = Object.values(CONFIGURATIONS);
  const found = await Promise.all(resources.map((resource) => cluster.get(resource, { name: instance })));
  const webhooks = found.flatMap(webhooksIn);
  if (webhooks.length === 0) problems.push('no webhook is registered, so nothing is enforced');
  else if (!found[0]) problems.push(`there is no ${resources[0]?.kind}, so its rules are not enforced`);

  const matcher = new Matcher(config);
  const managed = ({ metadata: { name, labels } }: Namespace): boolean =>
    configured
      ? matcher.matches(name, labels)
      : name === namespace || webhooks.some((webhook) => manages(webhook, labels));
  const all: Namespace[] = [];
  const selectors = webhooks.flatMap((webhook) => requirementsOf(webhook.namespaceSelector));
  const labelKeys = [...matcher.requirements, ...selectors].map(({ key }) => key);
  for await (const object of cluster.list(NAMESPACES)) all.push(trimNamespace(object, labelKeys, instance));
  const isTenant = (it: Namespace): boolean =>
    config.tenants.enabled && it.metadata.name !== namespace && managed(it);
  const phases = countStates(all, isTenant, instance);
  const failed = all.filter((it) => stateOf(it, instance) === 'Failed').map((it) => it.metadata.name);
  if (failed.length > 0) {
    const names = failed.sort().slice(0, MOST_NAMED).join(', ') + (failed.length > MOST_NAMED ? ', …' : '');
    problems.push(
      `tenants in phase Failed: ${failed.length} (${names}); "scopegate explain ${failed[0]}" gives the cause`,
    );
  }

  const note = parseJson(lease?.metadata.annotations?.[NOTE_ANNOTATION] ?? '{}', noteSchema) ?? {
    problems: [
      `the Lease's annotation ${NOTE_ANNOTATION} cannot be read; the leader rewrites it when it renews`,
    ],
  };
  const certificateExpires =
    note.certificateExpires ?? (await storedExpiry(cluster, config).catch(() => undefined));
  if (Date.parse(certificateExpires ?? '') < cluster.clock.now())
    problems.push('the certificate has expired');
  let reported = note.problems ?? [];
  if (cluster instanceof ApiServer && webhooks.some(isProbe)) {
    // The probe dry-runs a Lease. A user who may not create one gets the leader's result, up to half a minute old.
    reported = await probe(cluster, config).then(
      (problem) => [...(problem ? [problem] : []), ...reported.filter((it) => !isFromProbe(it))],
      () => reported,
    );
  }
  return {
    instance,
    namespace,
    leader: holderIdentity ? { identity: holderIdentity, renewedSecondsAgo } : null,
    registration: resources.map(({ kind }, index) => {
      const listed = webhooksIn(found[index]).filter((webhook) => !isProbe(webhook));
      const names = listed.map(({ name }) => name.replace(`.${instance}.scopegate.dev`, ''));
      return { kind, entries: found[index] ? names : null };
    }),
    namespaces: {
      managed: configured || webhooks.some(isForManaged) ? all.filter(managed).length : null,
      phases,
    },
    license: note.license,
    certificateExpires,
    problems: [...new Set([...problems, ...reported])],
    notes: note.notes ?? [],
  };
}

const manages = (webhook: Webhook, labels: Record<string, string> | undefined): boolean =>
  isForManaged(webhook) && meetsAll(requirementsOf(webhook.namespaceSelector), labels);

async function storedExpiry(cluster: Cluster, { instance, namespace }: Config): Promise<string> {
  const secret = await cluster.get(SECRETS, { namespace, name: tlsSecretName(instance) });
  return new Date(expiryOf(keyPairOf(secret)['tls.crt'] ?? '')).toISOString();
}

/** Adds to `status` what the replicas say of themselves. */
export async function readReplicas(urls: readonly string[], status: Status): Promise<void> {
  status.replicas = await Promise.all(urls.map(readReplica));
  const digests = new Set<string>();
  for (const { url, report, problem } of status.replicas) {
    if (report) digests.add(JSON.stringify(report.digests));
    if (problem) status.problems.push(`${url} did not report: ${problem}`);
    for (const own of report?.problems ?? [])
      if (!status.problems.includes(own)) status.problems.push(`${url}: ${own}`);
    if (report?.ready === false) status.problems.push(`${url} is not ready`);
    if (report?.watch.stale)
      status.problems.push(`${url} has a stale watch: ${report.watch.problem ?? 'not heard from'}`);
  }
  if (digests.size > 0) status.digestsAgree = digests.size === 1;
  if (digests.size > 1)
    status.problems.push("the replicas' digests differ: a rollout is under way, or a watch lags");
}

async function readReplica(url: string): Promise<NonNullable<Status['replicas']>[number]> {
  try {
    const base = url.includes('://') ? url : `http://${url}`;
    const endpoint = base.replace(/(?:\/debug\/scope)?\/*$/, '') + '/debug/scope';
    const response = await fetch(endpoint, { signal: AbortSignal.timeout(5000) });
    if (!response.ok) return { url, problem: `HTTP ${response.status}` };
    const { managed: _, ...report } = (await response.json()) as ScopeReport;
    return report.digests ? { url, report } : { url, problem: 'not a Scopegate ops port' };
  } catch (error) {
    return { url, problem: messageOf((error as Error).cause ?? error) };
  }
}
