import { createHmac, sign } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MAX_TOKEN_BYTES, verifyToken } from '../../src/license/token.js';
import { claims, newVendor } from '../support/licenses.js';

const vendor = newVendor();
const ecVendor = newVendor('ES256');
const forger = newVendor();
const granted = claims();
const token = await vendor.issue(granted);
const seeded = { seed: 4, numRuns: 300 };

const verify = (input, keys = vendor.trusted) => verifyToken(Buffer.from(input), keys, 'acme-db');
const part = (value) =>
  Buffer.from(typeof value === 'string' ? value : JSON.stringify(value)).toString('base64url');
const ed25519 =
  ({ key }) =>
  (data) =>
    sign(null, data, key.key);

function jws(header, payload, signer = ed25519(vendor)) {
  const signed = `${part(header)}.${part(payload)}`;
  return `${signed}.${signer(Buffer.from(signed)).toString('base64url')}`;
}

describe('a token as pasted', () => {
  test.each([
    ['bare', token],
    ['with a newline', `${token}\n`],
    ['with CRLF', `${token}\r\n`],
    ['with spaces around', ` \t${token}  `],
    ['with no-break and zero-width spaces', `\u00a0${token}\u200b`],
    ['wrapped and indented', token.replace(/.{60}/g, '  $&\r\n')],
    ['with a BOM', `\ufeff${token}`],
    ['as PowerShell writes it', Buffer.from(`\ufeff${token}\r\n`, 'utf16le')],
    ['padded up to the limit', token.padEnd(MAX_TOKEN_BYTES)],
  ])('counts %s', async (_, pasted) => {
    expect(await verify(pasted)).toEqual({ claims: granted });
  });

  test.each([
    ['plain', btoa(token)],
    ['by echo and base64', `${btoa(`${token}\n`).replace(/.{76}/g, '$&\n')}\n`],
  ])('is named as encoded twice: %s', async (_, pasted) => {
    expect(await verify(pasted)).toEqual({
      defect: 'twice-encoded',
      detail: expect.stringContaining('base64-encoded twice'),
    });
  });

  test.each([
    ['is empty', ' \n'],
    ['16 KiB', token.padEnd(MAX_TOKEN_BYTES + 1)],
    ['not a compact JWS', token.split('.').slice(0, 2).join('.')],
    ['not a compact JWS', `${token}\n${token}`],
    ['not a compact JWS', Buffer.from([0xc3, 0x28, 0xff])],
  ])('is malformed: %s', async (cause, pasted) => {
    expect(await verify(pasted)).toEqual({ defect: 'malformed', detail: expect.stringContaining(cause) });
  });
});

describe('the signature', () => {
  test('may be by any trusted key, of either algorithm', async () => {
    const keys = [...vendor.trusted, ...ecVendor.trusted];
    expect(await verify(token, keys)).toEqual({ claims: granted });
    expect(await verify(await ecVendor.issue(granted), keys)).toEqual({ claims: granted });
    expect(await verify(token, ecVendor.trusted)).toMatchObject({ defect: 'badly-signed' });
  });

  test('may be made without jose', async () => {
    expect(await verify(jws({ alg: 'EdDSA' }, granted))).toEqual({ claims: granted });
  });

  const hmac = (secret) => (data) => createHmac('sha256', secret).update(data).digest();
  const [header, , signature] = token.split('.');
  const jwk = forger.trusted[0].key.export({ format: 'jwk' });
  test.each([
    ['another key', jws({ alg: 'EdDSA' }, granted, ed25519(forger))],
    ['a key that the token brings', jws({ alg: 'EdDSA', jwk }, granted, ed25519(forger))],
    ['alg none', jws({ alg: 'none' }, granted, () => Buffer.alloc(0))],
    ['HS256 keyed with the public key', jws({ alg: 'HS256' }, granted, hmac(vendor.publicKey))],
    ['the right key under another alg', jws({ alg: 'ES256' }, granted)],
    ["the right key under its alg's other name", jws({ alg: 'Ed25519' }, granted)],
    ['no alg', jws({}, granted)],
    ['an unknown critical header', jws({ alg: 'EdDSA', crit: ['x'], x: 1 }, granted)],
    ['edited claims', `${header}.${part({ ...granted, features: ['*'] })}.${signature}`],
    ['its end cut off', token.slice(0, -4)],
  ])('fails with %s', async (_, forged) => {
    expect(await verify(forged, [...vendor.trusted, ...ecVendor.trusted])).toMatchObject({
      defect: 'badly-signed',
    });
  });
});

describe('the claims', () => {
  test('must name the product, alone or in a list', async () => {
    expect(await verify(await vendor.issue({ aud: ['other', 'acme-db'] }))).toHaveProperty('claims');
    expect(await verify(await vendor.issue({ aud: 'acme-db-lite' }))).toMatchObject({
      defect: 'wrong-product',
    });
  });

  test.each([
    ['"exp"', { ...granted, exp: undefined }],
    ['"exp"', { ...granted, exp: granted.exp * 1000 }],
    ['"features"', { ...granted, features: 'autoscaling' }],
    ['"tier"', { ...granted, tier: 'gold' }],
    ['not a JSON object', []],
    ['not JSON', '{'],
  ])('are refused, naming the cause: %s', async (cause, payload) => {
    expect(await verify(jws({ alg: 'EdDSA' }, payload))).toEqual({
      defect: 'malformed',
      detail: expect.stringContaining(cause),
    });
  });
});

describe('generated input', () => {
  test('is a defect, whatever its bytes', async () => {
    const shaped = fc.tuple(fc.json(), fc.json(), fc.string()).map((parts) => parts.map(part).join('.'));
    const input = fc.oneof(
      fc.uint8Array({ maxLength: 300 }),
      fc.string({ unit: 'binary' }),
      fc.base64String(),
      shaped,
    );
    await fc.assert(
      fc.asyncProperty(input, async (bytes) => void expect(await verify(bytes)).toHaveProperty('defect')),
      seeded,
    );
  });

  test('never turns a token into another licence, and is never quoted', async () => {
    const edit = fc.tuple(fc.nat(token.length), fc.nat(5), fc.string({ maxLength: 5 }));
    await fc.assert(
      fc.asyncProperty(edit, async ([at, drop, insert]) => {
        const checked = await verify(token.slice(0, at) + insert + token.slice(at + drop));
        if ('claims' in checked) expect(checked.claims).toEqual(granted);
        else expect(checked.detail).not.toMatch(/[\w-]{20}/);
      }),
      seeded,
    );
  });

  test('in a signed claim is checked or refused', async () => {
    const name = fc.constantFrom('exp', 'nbf', 'aud', 'features', 'sub', '__proto__');
    await fc.assert(
      fc.asyncProperty(name, fc.jsonValue(), async (claim, value) => {
        const checked = await verify(jws({ alg: 'EdDSA' }, { ...granted, [claim]: value }));
        if ('defect' in checked) expect(checked.detail).toMatch(new RegExp(`"${claim}|another product`));
        else expect(new Date(checked.claims.exp * 1000).getUTCFullYear()).toBeLessThan(10_000);
      }),
      seeded,
    );
  });

  test.each(['a', '.', 'a.', '=', ' ', '['])('of %j repeated to the limit ends in a defect', async (unit) => {
    expect(await verify(unit.repeat(MAX_TOKEN_BYTES / unit.length))).toHaveProperty('defect');
    expect(await verify(jws({ alg: 'EdDSA' }, unit.repeat(5000)))).toHaveProperty('defect');
  });
});
