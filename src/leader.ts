import { hostname } from 'node:os';
import type { Logger } from 'pino';
import type { Installation } from './installation.js';
import type { ApiServer } from './kube/api-server.js';
import { recorder } from './kube/events.js';
import type { LicenseChecker } from './license/checker.js';
import { NOTICE_INTERVAL_MS, reportLicenseProblems } from './license/notices.js';
import type { Gate } from './rules/decide.js';
import type { Subscriber } from './tenants/api.js';
import { auditSubscriber } from './tenants/audit-subscriber.js';
import { provisioning } from './tenants/provisioning.js';
import { Tenants } from './tenants/tenants.js';
import { Term } from './tenants/term.js';

export const podName = (): string => process.env.POD_NAME ?? hostname();

/** What this replica does each time it becomes the leader. */
export function leaderWork(
  { config, templates, controllers, ...installation }: Installation,
  api: ApiServer,
  gate: Gate,
  checker: LicenseChecker | undefined,
  log: Logger,
  signal: AbortSignal,
): (term: AbortSignal) => void {
  const { instance, namespace, tenants: settings } = config;
  const metadata = { namespace, name: podName(), uid: process.env.POD_UID };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata };
  const subscribers = (): Subscriber[] => [
    ...(templates.length > 0 ? [provisioning(instance, templates, settings.onRemoval)] : []),
    ...(settings.audit ? [auditSubscriber(gate, api)] : []),
    ...installation.subscribers,
  ];
  const tenants = settings.enabled
    ? new Tenants(
        { scope: gate.scope, checker, subscribers, controllers, pod, perSecond: settings.perSecond },
        signal,
      )
    : undefined;
  return (term) => {
    void tenants?.lead(new Term(instance, api, gate.scope, gate.license, log, term));
    if (checker)
      reportLicenseProblems(checker, pod, recorder(api, instance, log, term, NOTICE_INTERVAL_MS), term);
  };
}
