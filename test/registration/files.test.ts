import { X509Certificate } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { request, type RequestOptions } from 'node:https';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { generate } from 'selfsigned';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { renew, type KeyPair } from '../../src/registration/certificates.js';
import { eventually } from '../support/eventually.js';
import { Replica, writeFiles } from '../support/replica.js';

const issue = () => renew({}, ['127.0.0.1'], { certificateDays: 1, caDays: 1 }, Date.now());
const fingerprint = (keyPair: KeyPair) => new X509Certificate(keyPair['tls.crt']).fingerprint;
const [first, second, third, clients, strangers] = await Promise.all(Array.from({ length: 5 }, issue));

async function clientOf(authority: KeyPair) {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'kube-apiserver' }], {
    keyType: 'ec',
    curve: 'P-256',
    algorithm: 'sha256',
    ca: { cert: authority['ca.crt'], key: authority['ca.key'] },
    extensions: [{ name: 'extKeyUsage', clientAuth: true }],
  });
  return { cert, key };
}
const [apiServer, stranger] = [await clientOf(clients), await clientOf(strangers)];

let dir: string;
let replica: Replica;
beforeAll(async () => {
  const config = { tls: { mode: 'files', dir: '.', clientCA: './clients.crt' } };
  dir = writeFiles({ ...first, 'clients.crt': clients['ca.crt'], 'scopegate.yaml': config });
  mkdirSync(join(dir, 'cluster'));
  replica = await Replica.start({ config: join(dir, 'scopegate.yaml'), clusterDir: join(dir, 'cluster') });
});
afterAll(async () => {
  await replica?.stop();
  rmSync(dir, { recursive: true });
});

/** The fingerprint of the certificate under which a new connection was answered. */
function call(identity: RequestOptions) {
  const ca = [first, second, third].map((keyPair) => keyPair['ca.crt']);
  return new Promise((resolve, reject) => {
    request(`https://127.0.0.1:${replica.port}/`, { ...identity, ca, agent: false }, (response) => {
      resolve((response.socket as TLSSocket).getPeerCertificate().fingerprint);
      response.resume();
    })
      .on('error', reject)
      .end();
  });
}

async function admitsOnlyTheApiServer() {
  await expect(call(apiServer)).resolves.toBeDefined();
  await expect(call({})).rejects.toThrow(/certificate required|ECONNRESET|hang up/);
  await expect(call(stranger)).rejects.toThrow(/unknown ca|ECONNRESET|hang up/);
}

const put = (keyPair: KeyPair, ...files: string[]) =>
  files.forEach((file) => writeFileSync(join(dir, file), keyPair[file]));

test('tls.clientCA admits only clients with a certificate from it', admitsOnlyTheApiServer);

test('changed files are served with no restart, and the client CA still holds', async () => {
  expect(await call(apiServer)).toBe(fingerprint(first));
  put(second, 'ca.crt', 'tls.crt', 'tls.key');
  await eventually(async () => (await call(apiServer)) === fingerprint(second));
  await admitsOnlyTheApiServer();
});

test('half-written files are reported and not served', async () => {
  put(third, 'ca.crt', 'tls.crt');
  await eventually(() => replica.process.output().includes('tls.key is not the key of tls.crt'));
  expect(await call(apiServer)).toBe(fingerprint(second));
  expect(await replica.isReady()).toBe(true);
  put(third, 'tls.key');
  await eventually(async () => (await call(apiServer)) === fingerprint(third));
});
