import { LICENSE_LABEL } from '../../src/license/checker.js';
import { generateKeys, parsePrivateKey } from '../../src/license/keys.js';
import { signToken } from '../../src/license/token.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { PATIENCE_MS } from './rig.js';
import { FEATURE, PRODUCT } from './workload.js';

/** A tenant from first to last. It holds the licence, and no lapse may harm it. */
export const ANCHOR = 'anchor';
const YEAR_SECONDS = 365 * 86_400;

export type Edition = 'full' | 'basic' | 'expired' | 'none';

/** Signs licences and installs them. */
export class Vendor {
  readonly keys = generateKeys('EdDSA');
  installed: Edition = 'none';
  private serial = 0;

  async install(plane: ControlPlane, edition: Edition): Promise<void> {
    const claims = {
      sub: 'customer',
      aud: PRODUCT,
      jti: String(this.serial++),
      exp: Math.round(Date.now() / 1000) + (edition === 'expired' ? -YEAR_SECONDS : YEAR_SECONDS),
      tier: 'enterprise' as const,
      features: edition === 'basic' ? [] : [FEATURE],
    };
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'license', labels: { [LICENSE_LABEL]: PRODUCT } },
      data: { license: btoa(await signToken(claims, parsePrivateKey(this.keys.privateKey, 'the key'))) },
    };
    const path = `/api/v1/namespaces/${ANCHOR}/secrets/license`;
    const apply = { 'content-type': 'application/apply-patch+yaml' };
    await eventually(async () => {
      if (edition === 'none') return [200, 404].includes((await plane.request('DELETE', path)).status);
      return (await plane.request('PATCH', `${path}?fieldManager=soak`, secret, apply)).status < 300;
    }, PATIENCE_MS);
    this.installed = edition;
  }
}
