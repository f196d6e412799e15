import { once } from 'node:events';
import { chmodSync, lstatSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { afterAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { contextOf, readKubeconfig } from '../../src/kube/kubeconfig/files.js';
import { oidcToken } from '../../src/kube/kubeconfig/oidc.js';
import { startIssuer } from '../support/issuer.js';
import { writeFiles } from '../support/replica.js';

const issuer = await startIssuer();
afterAll(() => issuer.stop());

const clusters = join(
  writeFiles({
    config: {
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'me' } }],
      clusters: [{ name: 'a', cluster: { server: 'https://127.0.0.1' } }],
    },
  }),
  'config',
);
const users = (config) => ({
  users: [
    { name: 'other', user: { 'auth-provider': { name: 'oidc', config: { ...config } } } },
    { name: 'me', user: { 'auth-provider': { name: 'oidc', config } } },
  ],
  unknown: { key: '007' },
});
const tokenOf = (file, env = {}) => oidcToken(contextOf([clusters, file].map(readKubeconfig)), env);

/** The user is in the second of two files. */
function kubeconfig(text: string) {
  const file = join(writeFiles({ config: text }), 'config');
  const read = () => readFileSync(file, 'utf8');
  return {
    file,
    read,
    token: tokenOf(file),
    stored: () => parse(read()).users[1].user['auth-provider'].config,
  };
}

const FORMS = {
  YAML: (it) => `# Mine.\n${stringify(it)}`.replaceAll(/(-token:.*)/g, '$1 # renewed by kubectl'),
  'YAML with CRLF': (it) => stringify(it).replaceAll('\n', '\r\n'),
  'YAML with block scalars': (it) =>
    stringify(it, { defaultStringType: 'BLOCK_LITERAL', defaultKeyType: 'PLAIN' }),
  JSON: (it) => JSON.stringify(it, null, 2),
};

test.for(Object.entries(FORMS))(
  'in %s, the new tokens are stored and nothing else changes',
  async ([form, write]) => {
    for (const old of [{}, { 'id-token': undefined }, { 'id-token': null }]) {
      const config = { ...(await issuer.login()), ...old };
      const before = write(users(config)).replaceAll(form === 'JSON' ? '\0' : ' null', '');
      const { token, read, stored } = kubeconfig(before);
      const expected = users(config);
      const renewed = { 'id-token': await token(), 'refresh-token': stored()['refresh-token'] };
      expect([config, renewed].map((it) => issuer.isGood(it['refresh-token']))).toEqual([false, true]);
      Object.assign(config, renewed);
      expect(form === 'JSON' ? JSON.parse(read()) : parse(read())).toEqual(expected);
      const rest = (text) => text.split('\n').filter((line) => !/-token|refresh-|eyJ/.test(line));
      expect(rest(read()).filter((line) => !line.includes('client-id'))).toEqual(
        rest(before).filter((line) => !line.includes('client-id')),
      );
      expect(read().match(/#.*/g)).toEqual(before.match(/#.*/g));
    }
  },
);

test('a link stays a link, the file keeps its mode, and a refresh token that is not rotated stays', async () => {
  const config = await issuer.login({ lasting: true });
  const { file, stored } = kubeconfig(stringify(users(config)));
  chmodSync(file, 0o640);
  symlinkSync(file, `${file}.link`);
  const token = await tokenOf(`${file}.link`)();
  expect(stored()).toEqual({ ...config, 'id-token': token });
  expect([lstatSync(`${file}.link`).isSymbolicLink(), statSync(file).mode & 0o777]).toEqual([true, 0o640]);
});

test('calls at once share one renewal, and a process that read the file earlier takes its result', async () => {
  const { file, token, stored } = kubeconfig(stringify(users(await issuer.login())));
  const earlier = tokenOf(file);
  const tokens = [...(await Promise.all([token(), token(), token()])), await earlier()];
  expect([...new Set(tokens)]).toEqual([stored()['id-token']]);
});

test('a token is renewed from ten seconds before its end, and discovery may be redirected', async () => {
  const login = { ...(await issuer.login()), 'idp-issuer-url': `${issuer.url}/moved/` };
  const isKept = async (token) =>
    token === (await kubeconfig(stringify(users({ ...login, 'id-token': token }))).token());
  expect(await isKept(await issuer.idToken('5m'))).toBe(true);
  expect(await isKept(await issuer.idToken('9s'))).toBe(false);
});

test('the issuer is reached through HTTPS_PROXY', async ({ onTestFinished }) => {
  const { port } = new URL(issuer.url);
  const asked = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(port), '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  // Unlike 127.0.0.1, this address may be proxied.
  const { file, stored } = kubeconfig(
    stringify(users({ ...(await issuer.login()), 'idp-issuer-url': `https://0.0.0.0:${port}` })),
  );
  const token = await tokenOf(file, { HTTPS_PROXY: `127.0.0.1:${proxy.address().port}` })();
  expect([asked, token]).toEqual([[`0.0.0.0:${port}`], stored()['id-token']]);
});

test.for([
  [{ 'refresh-token': undefined }, 'its auth-provider has no refresh-token; log in again'],
  [{ 'refresh-token': 'refresh-spent' }, '/token refused with HTTP 400, invalid_grant; log in again'],
  [{ 'client-secret': 'wrong-secret' }, '/token refused with HTTP 401, invalid_client'],
  [{ 'idp-issuer-url': 'login' }, 'is not an https:// URL'],
  [{ 'idp-issuer-url': `${issuer.url}/typo` }, 'openid-configuration gave no token_endpoint (HTTP 404)'],
  [{ 'idp-certificate-authority-data': undefined }, 'certificate'],
])('with %o the error says why, quotes no secret and leaves the file alone', async ([change, cause]) => {
  const before = stringify(users({ ...(await issuer.login()), ...change }));
  const { token, file, read } = kubeconfig(before);
  const { message } = await token().catch((error) => error);
  expect(message).toContain(`${file}: the user "me": cannot renew its id-token: `);
  expect(message).toContain(cause);
  expect(message).not.toMatch(/eyJ|secret|refresh-(?!token)/);
  expect(read()).toBe(before);
});

test('a rotated refresh token is stored even if no id-token came with it', async () => {
  const { token, stored } = kubeconfig(stringify(users(await issuer.login({ withoutIdToken: true }))));
  await expect(token()).rejects.toThrow('sent no id_token');
  expect(issuer.isGood(stored()['refresh-token'])).toBe(true);
});

test('a refresh token is not spent if the next could not be stored', async () => {
  const config = await issuer.login();
  const { user } = users(config).users[1];
  const aliased = kubeconfig(stringify({ users: ['other', 'me'].map((name) => ({ name, user })) }));
  await expect(aliased.token()).rejects.toThrow('YAML alias');
  expect(issuer.isGood(config['refresh-token'])).toBe(true);
});

// Root may write to any file.
test.runIf(process.getuid?.())('nor is it if the file is read-only', async () => {
  const config = await issuer.login();
  const { file, token } = kubeconfig(stringify(users(config)));
  chmodSync(file, 0o400);
  await expect(token()).rejects.toThrow('permission denied');
  expect(issuer.isGood(config['refresh-token'])).toBe(true);
});
