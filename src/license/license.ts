import type { LicenseCheck } from './entitlement.js';

/** The licences could not be read, which is not the same as having none. */
export class LicenseUnknownError extends Error {
  override name = 'LicenseUnknownError';
}

/** What the installation is entitled to. With `feature` left out, any valid licence will do. */
export interface License {
  /** A "no" is first confirmed with the API server. Rejects with LicenseUnknownError if that fails. */
  check(feature?: string): Promise<LicenseCheck>;
  has(feature?: string): Promise<boolean>;
}

export function licenseFrom(check: License['check']): License {
  return { check, has: async (feature) => (await check(feature)).licensed };
}

export const NO_LICENSE = licenseFrom(async () => ({
  licensed: false,
  reason: 'licensing is not configured',
}));
