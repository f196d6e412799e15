import { z } from 'zod';
import { pathText } from '../runtime/field-errors.js';
import { decodeText } from '../runtime/text.js';
import type { Key } from './keys.js';

export const MAX_TOKEN_BYTES = 16 << 10;
const COMPACT = /^[\w-]+\.[\w-]+\.[\w-]*$/;
export const END_OF_9999 = 253_402_300_799;

const seconds = z.number().min(0).max(END_OF_9999);
const claimsSchema = z.object({
  iss: z.string().optional(),
  sub: z.string(),
  aud: z.union([z.string(), z.array(z.string())]),
  jti: z.string().optional(),
  nbf: seconds.optional(),
  exp: seconds,
  tier: z.enum(['enterprise', 'trial']),
  features: z.array(z.string()),
});

export type Claims = z.infer<typeof claimsSchema>;

/** Why a token can never count. `detail` quotes nothing from the token. */
export interface Defect {
  defect: 'malformed' | 'twice-encoded' | 'badly-signed' | 'wrong-product';
  detail: string;
}

export type Checked = { claims: Claims } | Defect;

export const malformed = (detail: string): Defect => ({ defect: 'malformed', detail });

export async function signToken(claims: Claims, { algorithm, key }: Key): Promise<string> {
  const { CompactSign } = await import('jose/jws/compact/sign');
  return new CompactSign(Buffer.from(JSON.stringify(claims)))
    .setProtectedHeader({ alg: algorithm, typ: 'JWT' })
    .sign(key);
}

/** Undoes what pasting does: byte order marks, line ends, wrapping and spaces. */
export function extractToken(bytes: Uint8Array): string | Defect {
  if (bytes.length > MAX_TOKEN_BYTES) return malformed('the token is larger than the limit of 16 KiB');
  const token = squeeze(bytes);
  if (COMPACT.test(token)) return token;
  if (/^[\w+/=-]+$/.test(token) && COMPACT.test(squeeze(Buffer.from(token, 'base64')))) {
    const detail =
      'the token is base64-encoded twice; put it under stringData as it is, or encode it once under data';
    return { defect: 'twice-encoded', detail };
  }
  return malformed(
    token ? 'the token is not a compact JWS (three parts joined by dots)' : 'the token is empty',
  );
}

function squeeze(bytes: Uint8Array): string {
  try {
    return decodeText(bytes, 'token').replace(/[\s\u200b]/g, '');
  } catch {
    return '?';
  }
}

/** The claims as written. Anybody can write claims, so trust only those of `verifyToken`. */
export function readClaims(token: string): Checked {
  let payload: unknown;
  try {
    payload = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  } catch {
    return malformed("the token's payload is not JSON");
  }
  const { data, error } = claimsSchema.safeParse(payload);
  if (data) return { claims: data };
  const claim = pathText(error.issues[0]?.path ?? []);
  return malformed(
    claim ? `the token's claim "${claim}" is missing or invalid` : "the token's payload is not a JSON object",
  );
}

export function forProduct(checked: Checked, product: string | undefined): Checked {
  if ('defect' in checked || product === undefined || [checked.claims.aud].flat().includes(product))
    return checked;
  return { defect: 'wrong-product', detail: `the licence is for another product than ${product}` };
}

/** Checks everything that does not depend on the clock. */
export async function verifyToken(
  bytes: Uint8Array,
  keys: readonly Key[],
  product?: string,
): Promise<Checked> {
  const token = extractToken(bytes);
  if (typeof token !== 'string') return token;
  // Most installations have no licence, and need not load it.
  const { compactVerify } = await import('jose/jws/compact/verify');
  try {
    await Promise.any(
      keys.map(({ algorithm, key }) => compactVerify(token, key, { algorithms: [algorithm] })),
    );
  } catch {
    return { defect: 'badly-signed', detail: 'the token is badly signed: no trusted key verifies it' };
  }
  return forProduct(readClaims(token), product);
}
