import { generateKeys, parsePrivateKey, parsePublicKeys, type Algorithm } from '../../src/license/keys.js';
import { signToken, type Claims } from '../../src/license/token.js';

export const DAY = 86_400;

export const inDays = (days: number): number => Math.floor(Date.now() / 1000 + days * DAY);

export const claims = (overrides: Partial<Claims> = {}): Claims => ({
  sub: 'shop',
  aud: 'acme-db',
  exp: inDays(365),
  tier: 'enterprise',
  features: ['autoscaling'],
  ...overrides,
});

/** A fresh key pair, which remembers the tokens that it has signed. */
export function newVendor(algorithm: Algorithm = 'EdDSA') {
  const pems = generateKeys(algorithm);
  const key = parsePrivateKey(pems.privateKey, 'vendor.key');
  const issued: string[] = [];
  async function issue(overrides: Partial<Claims> = {}): Promise<string> {
    const token = await signToken(claims(overrides), key);
    issued.push(token);
    return token;
  }
  return { ...pems, key, trusted: parsePublicKeys(pems.publicKey, 'vendor.pem'), issued, issue };
}

export const licenseSecret = (namespace: string, name: string, token: string, product = 'acme-db') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name, labels: { 'scopegate.dev/license': product } },
  stringData: { license: token },
});
