import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { InputError } from '../manifests/errors.js';
import { readText } from '../manifests/text.js';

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

function toKey(create: (pem: string) => KeyObject, pem: string, name: string): Key {
  let key: KeyObject;
  try {
    key = create(pem.replace(/^[ \t]+|[ \t\r]+$/gm, ''));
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
  const blocks = text.match(/-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----/g);
  if (!blocks) throw new InputError(`${name}: no "BEGIN PUBLIC KEY" block found`);
  return blocks.map((pem) => toKey(createPublicKey, pem, name));
}

export function parsePrivateKey(text: string, name: string): Key {
  if (text.includes('PUBLIC KEY'))
    throw new InputError(`${name}: this is a public key; signing takes the private one`);
  return toKey(createPrivateKey, text, name);
}

export const readPublicKeys = (files: readonly string[]): Key[] =>
  files.flatMap((file) => parsePublicKeys(readText(file), file));
