import { generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePrivateKey, parsePublicKeys } from '../../src/license/keys.js';
import { InputError } from '../../src/runtime/errors.js';
import { newVendor } from '../support/licenses.js';

const [ed, ec] = [newVendor(), newVendor('ES256')];
const spki = ({ publicKey }) => publicKey.export({ type: 'spki', format: 'pem' });

test('one file may hold several keys, and each decides its algorithm', () => {
  const keys = parsePublicKeys(`# old\n${ed.publicKey}# new\n${ec.publicKey}`, 'keys.pem');
  expect(keys.map(({ algorithm }) => algorithm)).toEqual(['EdDSA', 'ES256']);
});

test.each([
  ['CRLF', (pem) => pem.replaceAll('\n', '\r\n')],
  ['indented', (pem) => pem.replace(/^/gm, '    ')],
  ['blank lines', (pem) => pem.replaceAll('\n', '\n\n')],
  ['on one line', (pem) => pem.replaceAll('\n', ' ')],
])('keys are read as pasted: %s', (_, paste) => {
  expect(parsePublicKeys(paste(ec.publicKey), 'a.pem')[0].key.equals(ec.trusted[0].key)).toBe(true);
  expect(parsePrivateKey(paste(ec.privateKey), 'a.key').key.equals(ec.key.key)).toBe(true);
});

test('a private key may be as openssl ecparam writes it', () => {
  const parameters = '-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n';
  const pem = parameters + ec.key.key.export({ type: 'sec1', format: 'pem' });
  expect(parsePrivateKey(pem, 'a.key').algorithm).toBe('ES256');
});

test.each([
  ['this is a private key', ed.privateKey],
  ['no "BEGIN PUBLIC KEY" block', 'ssh-ed25519 AAAA'],
  ['key 2 is cut short', ed.publicKey + ec.publicKey.slice(0, 80)],
  ['key 1 is cut short', ec.publicKey.slice(0, 80) + ed.publicKey],
  ['not a readable PEM key', ed.publicKey.replace('MCow', '')],
  ['only Ed25519 and P-256', spki(generateKeyPairSync('ec', { namedCurve: 'P-384' }))],
  ['only Ed25519 and P-256', spki(generateKeyPairSync('x25519'))],
])('a public key file is refused: %s', (cause, text) => {
  expect(() => parsePublicKeys(text, 'a.pem')).toThrow(`a.pem: ${cause}`);
});

test.each([
  ['this is a public key', ed.publicKey],
  ['holds several private keys', ed.privateKey + ec.privateKey],
  [
    'this key has a passphrase',
    ed.key.key.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'x' }),
  ],
])('a private key file is refused: %s', (cause, text) => {
  expect(() => parsePrivateKey(text, 'a.key')).toThrow(`a.key: ${cause}`);
});

test('a damaged private key is read or refused, and never quoted', () => {
  const pem = ed.privateKey;
  fc.assert(
    fc.property(fc.nat(pem.length), fc.nat(20), fc.string(), (at, drop, insert) => {
      try {
        parsePrivateKey(pem.slice(0, at) + insert + pem.slice(at + drop), 'a.key');
      } catch (error) {
        expect(error).toBeInstanceOf(InputError);
        expect(error.message).not.toMatch(/[\w+/]{20}/);
      }
    }),
    { seed: 4, numRuns: 300 },
  );
});
