import type { LicenseCheck } from './entitlement.js';

/** The licences could not be read, which is not the same as having none. */
export class LicenseUnknownError extends Error {
  override name = 'LicenseUnknownError';
}

/** What the installation is entitled to. With `feature` left out, any valid licence will do. */
export interface License {
  /**
   * A "no" is first confirmed with the API server. Rejects with LicenseUnknownError if that fails.
   * `namespace` is looked in first, for a licence that was installed a moment ago.
   */
  check(feature?: string, namespace?: string): Promise<LicenseCheck>;
  has(feature?: string): Promise<boolean>;
}

export function licenseFrom(check: License['check']): License {
  return { check, has: async (feature) => (await check(feature)).licensed };
}

/** Asks once for each feature, for work that judges many objects as of one moment. */
export function remembering(license: License): License {
  const answers = new Map<string | undefined, Promise<LicenseCheck>>();
  return licenseFrom((feature, namespace) => {
    const answer = answers.get(feature) ?? license.check(feature, namespace);
    answers.set(feature, answer);
    return answer;
  });
}

export const NO_LICENSE = licenseFrom(async () => ({
  licensed: false,
  reason: 'licensing is not configured',
}));
