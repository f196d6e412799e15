import { existsSync, readFileSync, statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { verifyToken } from '../../src/license/token.js';
import { DAY, licenseSecret, newVendor } from '../support/licenses.js';
import { scopegate, writeFiles } from '../support/replica.js';

const vendor = newVendor();
const cwd = writeFiles({
  'acme.key': vendor.privateKey,
  'acme.pem': vendor.publicKey,
  'other.pem': newVendor().publicKey,
});
afterAll(() => rm(cwd, { recursive: true }));

const license = (line, input?) => scopegate(['license', ...line.split(' ')], { cwd, input });
const issue = (line) => license(`issue --key acme.key --product acme-db --customer shop ${line}`.trim());

describe('keygen', () => {
  test('makes a pair that signs and verifies, with a private key for its owner alone', async () => {
    expect((await license('keygen --out keys/ec --algorithm ES256')).code).toBe(0);
    expect(statSync(join(cwd, 'keys/ec.key')).mode & 0o777).toBe(0o600);
    const { stdout } = await license('issue --key keys/ec.key --product acme-db --customer shop --days 30');
    const inspected = await license('inspect --key other.pem --key keys/ec.pem -', stdout);
    expect(inspected).toMatchObject({ code: 0, stdout: expect.stringMatching(/Verified: +yes/) });
  });

  test('overwrites neither half of a pair', async () => {
    expect(await license('keygen --out acme')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('acme.key exists already'),
    });
    expect(readFileSync(join(cwd, 'acme.key'), 'utf8')).toBe(vendor.privateKey);
    expect((await license('keygen --out other')).code).toBe(2);
    expect(existsSync(join(cwd, 'other.key'))).toBe(false);
  });

  test('refuses a folder for a prefix', async () => {
    expect((await license('keygen --out keys/')).stderr).toContain('not a folder');
  });
});

describe('issue', () => {
  test('writes a labelled Secret with every claim', async () => {
    const { stdout } = await issue(
      '--features a,b --features c --tier trial --not-before 2030-01-01 --days 10 --secret acme -n shop',
    );
    const secret = parse(stdout);
    expect(secret).toEqual(licenseSecret('shop', 'acme', expect.any(String)));
    const nbf = Date.UTC(2030, 0, 1) / 1000;
    expect(await verifyToken(Buffer.from(secret.stringData.license), vendor.trusted)).toEqual({
      claims: {
        iss: 'acme-db',
        sub: 'shop',
        aud: 'acme-db',
        jti: expect.any(String),
        nbf,
        exp: nbf + 10 * DAY,
        tier: 'trial',
        features: ['a', 'b', 'c'],
      },
    });
  });

  test('notes a licence that has expired already', async () => {
    expect(await issue('--expires 2020-01-01')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('expired already'),
    });
  });

  test.each([
    ['', '--expires or --days'],
    ['--expires 2030-02-30', 'Write a date as'],
    ['--not-before 2031-01-01 --expires 2030-01-01', 'end before it starts'],
    ['--days 1 -n shop', 'name one with --secret'],
    ['--days 1 --secret Acme_License', 'lower-case letters'],
  ])('refuses "%s"', async (line, cause) => {
    expect(await issue(line)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(cause) });
  });
});

describe('inspect', () => {
  test('reads a Secret as kubectl prints it, and does not show the token', async () => {
    const token = await vendor.issue();
    const stored = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'a' },
      data: { license: btoa(token) },
    };
    const { code, stdout } = await license('inspect --key acme.pem -o json -', JSON.stringify(stored));
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ claims: { sub: 'shop' }, state: 'valid', verified: true });
    expect(stdout).not.toContain(token.split('.')[2]);
  });

  test.each([
    [{}, true],
    [{ 'scopegate.dev/license': 'acme_db' }, true],
    [{ 'scopegate.dev/license': 'acme-db' }, false],
  ])('a Secret labelled %j gets a note: %s', async (labels, noted) => {
    const stringData = { license: await vendor.issue() };
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a', labels }, stringData };
    const { stderr } = await license('inspect -', JSON.stringify(secret));
    expect(stderr.includes('without the label scopegate.dev/license=acme-db')).toBe(noted);
  });

  test.each([
    ['--key other.pem', {}, 1, 'badly signed'],
    ['--key acme.pem', { exp: 1 }, 1, '(expired)'],
    ['--product acme-cache', {}, 1, 'another product'],
    ['--product acme-db', {}, 0, 'not checked; pass --key'],
  ])('%s with %j exits %d: %s', async (flags, claims, code, text) => {
    expect(await license(`inspect ${flags} -`, await vendor.issue(claims))).toMatchObject({
      code,
      stdout: expect.stringContaining(text),
    });
  });

  test('does not quote the token from a broken manifest', async () => {
    const token = await vendor.issue();
    const { code, stderr } = await license(
      'inspect -',
      `kind: Secret\nstringData:\n  license: "${token}\n x: [`,
    );
    expect(code).toBe(2);
    expect(stderr).toMatch(/<stdin>:\d/);
    expect(stderr).not.toMatch(/[\w-]{30}/);
  });
});
