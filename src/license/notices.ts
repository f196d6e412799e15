import type { Recorder } from '../kube/events.js';
import { every, type Clock } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { LicenseChecker } from './checker.js';
import { entitlement } from './entitlement.js';

export const NOTICE_INTERVAL_MS = 5 * 60_000;

/** The leader's Warning Events: on each broken Secret, and on its own Pod while nothing is licensed. */
export function reportLicenseProblems(
  checker: LicenseChecker,
  pod: KubeObject,
  record: Recorder,
  clock: Clock,
  term: AbortSignal,
): void {
  // Events expire, and recording one may fail, so each is repeated for as long as it is true.
  const warnedAt = new WeakMap<KubeObject, number>();
  async function warn(about: KubeObject, reason: string, message: string): Promise<void> {
    if (clock.monotonic() - (warnedAt.get(about) ?? -Infinity) < NOTICE_INTERVAL_MS) return;
    await record(about, { type: 'Warning', reason, message });
    warnedAt.set(about, clock.monotonic());
  }

  async function report(): Promise<void> {
    const { watched, asOf, config } = checker;
    const check = entitlement(watched.installed, undefined, asOf);
    if (watched.complete && !check.licensed)
      await warn(pod, 'Unlicensed', `No valid licence for ${config.product}: ${check.reason}`);
    for (const license of watched.installed)
      if ('defect' in license) await warn(license.secret, 'InvalidLicense', license.detail);
  }
  void every(1000, term, report, clock);
}
