import type { Recorder } from '../kube/events.js';
import { every } from '../kube/time.js';
import type { KubeObject } from '../manifests/files.js';
import type { LicenseChecker } from './checker.js';
import { entitlement } from './entitlement.js';

export const NOTICE_INTERVAL_MS = 5 * 60_000;

/** The leader's Warning Events: on each broken Secret, and on its own Pod while nothing is licensed. */
export function reportLicenseProblems(
  checker: LicenseChecker,
  pod: KubeObject,
  record: Recorder,
  term: AbortSignal,
): void {
  const reported = new WeakSet<object>();
  let warnedAt = -Infinity;
  void every(1000, term, async () => {
    if (!checker.complete) return;
    const installed = checker.installed();
    for (const license of installed) {
      if (!('defect' in license) || reported.has(license)) continue;
      reported.add(license);
      await record(license.secret, { type: 'Warning', reason: 'InvalidLicense', message: license.detail });
    }
    const check = entitlement(installed, undefined, checker.clock);
    if (check.licensed || performance.now() - warnedAt < NOTICE_INTERVAL_MS) return;
    const message = `No valid licence for ${checker.config.product}: ${check.reason}`;
    await record(pod, { type: 'Warning', reason: 'Unlicensed', message });
    warnedAt = performance.now();
  });
}
