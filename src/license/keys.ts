import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { InputError } from '../runtime/errors.js';
import { readText } from '../runtime/text.js';

export type Algorithm = 'EdDSA' | 'ES256';

/** The key decides the algorithm, never the token. */
export interface Key {
  algorithm: Algorithm;
  key: KeyObject;
}

export function generateKeys(algorithm: Algorithm): { privateKey: string; publicKey: string } {
  const pair =
    algorithm === 'EdDSA'
      ? generateKeyPairSync('ed25519')
      : generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return {
    privateKey: pair.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    publicKey: pair.publicKey.export({ type: 'spki', format: 'pem' }).toString(),
  };
}

/** Each PEM block whose label ends in `label`, laid out afresh, since pasting indents, wraps and joins lines. */
function keyBlocks(text: string, label: string, name: string): string[] {
  const starts = [
    ...text.matchAll(new RegExp(`-----BEGIN ((?:[A-Z]+ )?${label})-----([^-]*)(-----END)?`, 'g')),
  ];
  if (starts.length === 0) {
    throw new InputError(
      `${name}: no "BEGIN ${label}" block found; make a pair with "scopegate license keygen"`,
    );
  }
  return starts.map(([, type, body = '', end], index) => {
    // Skipping it would quietly stop trusting one of the vendor's keys.
    if (!end) throw new InputError(`${name}: key ${index + 1} is cut short or damaged before its END line`);
    const lines = body.replace(/\s/g, '').match(/.{1,64}/g) ?? [];
    return [`-----BEGIN ${type}-----`, ...lines, `-----END ${type}-----`, ''].join('\n');
  });
}

function toKey(create: (pem: string) => KeyObject, pem: string, name: string): Key {
  let key: KeyObject;
  try {
    key = create(pem);
  } catch {
    throw new InputError(`${name}: not a readable PEM key; make a pair with "scopegate license keygen"`);
  }
  if (key.asymmetricKeyType === 'ed25519') return { algorithm: 'EdDSA', key };
  if (key.asymmetricKeyDetails?.namedCurve === 'prime256v1') return { algorithm: 'ES256', key };
  throw new InputError(`${name}: only Ed25519 and P-256 keys are supported`);
}

/** One file may hold several keys. */
export function parsePublicKeys(text: string, name: string): Key[] {
  if (text.includes('PRIVATE KEY')) {
    throw new InputError(
      `${name}: this is a private key, which must stay with the vendor; use the public one`,
    );
  }
  return keyBlocks(text, 'PUBLIC KEY', name).map((pem) => toKey(createPublicKey, pem, name));
}

export function parsePrivateKey(text: string, name: string): Key {
  if (text.includes('PUBLIC KEY') && !text.includes('PRIVATE KEY'))
    throw new InputError(`${name}: this is a public key; signing takes the private one`);
  if (/BEGIN ENCRYPTED|Proc-Type:/.test(text))
    throw new InputError(`${name}: this key has a passphrase; decrypt it first, with "openssl pkey"`);
  const [pem = '', extra] = keyBlocks(text, 'PRIVATE KEY', name);
  if (extra) throw new InputError(`${name}: holds several private keys; keep the one to sign with`);
  return toKey(createPrivateKey, pem, name);
}

export const readPublicKeys = (files: readonly string[]): Key[] =>
  files.flatMap((file) => parsePublicKeys(readText(file), file));
