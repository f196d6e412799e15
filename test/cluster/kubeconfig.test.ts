import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { pipeline } from 'node:stream';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { podCredentials } from '../../src/kube/credentials.js';
import { Http } from '../../src/kube/http.js';
import { kubeconfigCredentials } from '../../src/kube/kubeconfig/credentials.js';
import { readKubeconfig } from '../../src/kube/kubeconfig/files.js';
import { renew } from '../../src/registration/certificates.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { startIssuer } from '../support/issuer.js';
import { podOn, serviceAccountFolder } from '../support/pod.js';
import { run } from '../support/processes.js';
import { CLI, Replica, writeFiles } from '../support/replica.js';
import { tool } from '../support/tools.js';

let plane: ControlPlane;
let config: string;
let issuer;
beforeAll(async () => {
  issuer = await startIssuer();
  const ca = join(writeFiles({ ca: issuer.ca }), 'ca');
  const oidc = [`issuer-url=${issuer.url}`, `ca-file=${ca}`, 'client-id=kubernetes', 'groups-claim=groups'];
  plane = await ControlPlane.start({ flags: oidc.map((flag) => `--oidc-${flag}`) });
  const authorization = `Bearer ${await issuer.idToken('1h')}`;
  await eventually(
    async () => (await plane.request('GET', '/api', undefined, { authorization })).status === 200,
  );
  for (const name of ['shop', 'scopegate-system']) await plane.createNamespace(name);
  config = plane.write('scopegate.yaml', '{}');
});
afterAll(async () => {
  await plane?.stop();
  issuer?.stop();
});

const linux = process.platform === 'linux';
const V1 = 'client.authentication.k8s.io/v1';
const PROXY_VARIABLES = ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((it) => [it, it.toLowerCase()]);
const CLIENTS = {
  kubectl: () => [tool('kubectl'), 'get', 'namespace', 'shop'],
  scopegate: () => [process.execPath, CLI, 'explain', 'shop', '--config', config],
};

/** A home folder with a kubeconfig in its usual place, and other files beside that. */
function home(user: object, cluster: object = {}, files: Record<string, string> = {}) {
  const server = `https://127.0.0.1:${plane.port}`;
  const kubeconfig = {
    'current-context': 'local',
    contexts: [{ name: 'local', context: { cluster: 'local', user: 'me' } }],
    clusters: [{ name: 'local', cluster: { server, 'certificate-authority': 'ca.crt', ...cluster } }],
    users: [{ name: 'me', user }],
  };
  const all = Object.entries({ config: kubeconfig, 'ca.crt': plane.certificate, ...files });
  const dir = writeFiles(Object.fromEntries(all.map(([name, it]) => [`.kube/${name}`, it])), plane.dir);
  const path = (name) => join(dir, '.kube', name);
  if (files.plugin) chmodSync(path('plugin'), 0o755);
  const unset = Object.fromEntries([...PROXY_VARIABLES, 'KUBERNETES_SERVICE_HOST'].map((it) => [it, '']));
  return {
    path,
    read: (name) => (existsSync(path(name)) ? readFileSync(path(name), 'utf8') : ''),
    run: ([program, ...args]: string[], env = {}, input?: string) =>
      run(program, args, {
        cwd: plane.dir,
        input,
        env: { ...unset, HOME: dir, KUBECONFIG: path('config'), ...env },
      }),
  };
}

/** A plugin that runs `script`, notes each run and prints `$token`. */
const withPlugin = (script: string, exec = {}, status = '') =>
  home(
    { exec: { apiVersion: V1, command: './plugin', interactiveMode: 'IfAvailable', ...exec } },
    {},
    {
      plugin: `#!/bin/sh
cd "$(dirname "$0")"
token=${plane.tokens.admin}
${script}
echo "$KUBERNETES_EXEC_INFO" >> runs
echo '{"apiVersion": "${V1}", "kind": "ExecCredential", "status": {${status}"token": "'"$token"'"}}'
`,
    },
  );

const found = { code: 0, stdout: expect.stringContaining('shop') };

/** It tunnels to the API server whatever is asked for, and keeps what was. */
async function startProxy({ onTestFinished }) {
  const asked: string[] = [];
  const proxy = createServer().on('connect', ({ url, headers }, socket) => {
    asked.push(`${url} ${atob(headers['proxy-authorization']?.slice(6) ?? '')}`.trim());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(plane.port, '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return { asked, address: `127.0.0.1:${proxy.address().port}` };
}

describe.concurrent.for(Object.entries(CLIENTS))('%s', ([, command]) => {
  test('reads a tokenFile beside the kubeconfig, in preference to a token', async () => {
    const me = home({ tokenFile: 'token', token: 'stale' }, {}, { token: `${plane.tokens.admin}\n` });
    expect(await me.run(command())).toMatchObject(found);
  });

  test('takes an empty KUBECONFIG for none, and passes over empty and missing files', async () => {
    const me = home({ token: plane.tokens.admin }, {}, { empty: '', comment: '# nothing\n' });
    expect(await me.run(command(), { KUBECONFIG: '' })).toMatchObject(found);
    const list = ['', ...['empty', 'missing', 'comment', 'config'].map(me.path)].join(delimiter);
    expect(await me.run(command(), { KUBECONFIG: list })).toMatchObject(found);
  });

  test('runs ./plugin once, with KUBERNETES_EXEC_INFO, its arguments and its environment', async () => {
    const exec = { provideClusterInfo: true, args: ['a b'], env: [{ name: 'TEAM', value: 'retail' }] };
    const me = withPlugin('echo "hello $TEAM $1" >&2', exec);
    expect(await me.run(command())).toMatchObject({
      ...found,
      stderr: expect.stringContaining('hello retail a b'),
    });
    const server = `https://127.0.0.1:${plane.port}`;
    const cluster = { server, 'certificate-authority-data': btoa(plane.certificate), config: null };
    expect(JSON.parse(me.read('runs'))).toEqual({
      kind: 'ExecCredential',
      apiVersion: V1,
      spec: { interactive: false, cluster },
    });
  });

  test.runIf(linux)('lets a plugin prompt on a terminal', async () => {
    const me = withPlugin('echo "Password?" >&2; read token');
    const line = command()
      .map((word) => `'${word}'`)
      .join(' ');
    const result = await me.run(['script', '-qec', line, '/dev/null'], {}, `${plane.tokens.admin}\n`);
    expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/Password\?.*shop/s) });
    expect(JSON.parse(me.read('runs')).spec.interactive).toBe(true);
  });

  test.for([
    ['needs a terminal', '', { interactiveMode: 'Always' }, /standard input is not/],
    ['gets no answer', 'read token || exit 3', {}, /failed with (exit code|status) 3/],
    ['is not installed', '', { command: 'no-such-plugin', installHint: 'Ask IT.' }, /not found.*Ask IT/s],
  ])('says so when a plugin %s', async ([, script, exec, message]) => {
    const { code, stderr } = await withPlugin(script, exec).run(command());
    expect(code).not.toBe(0);
    expect(stderr).toMatch(message);
  });

  test.for(['header', 'form'])(
    'renews an oidc token, from an issuer that wants its client in the %s',
    async (clientIn) => {
      const login = await issuer.login({ clientIn });
      if (clientIn === 'form') {
        delete login['idp-certificate-authority-data'];
        login['idp-certificate-authority'] = join(writeFiles({ ca: issuer.ca }), 'ca');
      }
      const me = home({ 'auth-provider': { name: 'oidc', config: login } });
      expect(await me.run(command())).toMatchObject(found);
      const stored = () => readKubeconfig(me.path('config')).users[0].user['auth-provider'].config;
      const renewed = stored();
      expect([login, renewed].map((it) => issuer.isGood(it['refresh-token']))).toEqual([false, true]);
      // Each client goes on with what the other stored.
      const other = Object.values(CLIENTS).find((it) => it !== command);
      expect(await me.run(other())).toMatchObject(found);
      expect(stored()).toEqual(renewed);
    },
  );

  test('impersonates, and skips verification when told to', async () => {
    const cluster = { 'certificate-authority': undefined, 'insecure-skip-tls-verify': true };
    const as = (groups) =>
      home({ token: plane.tokens.admin, as: 'ann', 'as-groups': groups }, cluster).run(command());
    expect(await as(['system:masters'])).toMatchObject(found);
    expect((await as([])).stderr).toContain('User "ann" cannot get resource "namespaces"');
  });

  // On Linux 0.0.0.0 reaches loopback, but does not count as loopback.
  test.runIf(linux).for([
    ['HTTPS_PROXY', '0.0.0.0', (at) => [{ HTTPS_PROXY: `http://me:secret@${at}` }], ' me:secret'],
    ['https_proxy with no scheme', '0.0.0.0', (at) => [{ https_proxy: at, NO_PROXY: '0.0.0.0:1' }], ''],
    ['NO_PROXY', '0.0.0.0', (at) => [{ HTTPS_PROXY: at, NO_PROXY: 'example.com, 0.0.0.0/8' }], undefined],
    ['no proxy for loopback', '127.0.0.1', (at) => [{ HTTPS_PROXY: at }], undefined],
    ['proxy-url, whatever NO_PROXY says', '127.0.0.1', (at) => [{ NO_PROXY: '*' }, `http://${at}`], ''],
  ])('uses %s', async ([, host, settings, login], context) => {
    const { address, asked } = await startProxy(context);
    const [env, proxyUrl] = settings(address);
    const cluster = {
      server: `https://${host}:${plane.port}`,
      'tls-server-name': 'kubernetes',
      'proxy-url': proxyUrl,
    };
    expect(await home({ token: plane.tokens.admin }, cluster).run(command(), env)).toMatchObject(found);
    expect([...new Set(asked)]).toEqual(login === undefined ? [] : [`${host}:${plane.port}${login}`]);
  });

  test.for([
    ['127.0.0.1', 'admitted'],
    ['192.0.2.1', 'refused'],
  ])(
    'checks the certificate against the address %s behind a SOCKS proxy',
    async ([host, outcome], context) => {
      // Like the other, it tunnels to the API server whatever is asked for.
      const proxy = createTcpServer((socket) => {
        socket.once('data', () => {
          socket.write(Buffer.from([5, 0]));
          socket.once('data', () => {
            socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
            pipeline(socket, connect(plane.port, '127.0.0.1'), socket, () => {});
          });
        });
      });
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      context.onTestFinished(() => void proxy.close());
      const cluster = {
        server: `https://${host}:${plane.port}`,
        'proxy-url': `socks5://127.0.0.1:${proxy.address().port}`,
      };
      const refused = { stderr: expect.stringMatching(/cert.*192\.0\.2\.1/) };
      expect(await home({ token: plane.tokens.admin }, cluster).run(command())).toMatchObject(
        outcome === 'admitted' ? found : refused,
      );
    },
  );
});

test('as-uid and as-user-extra reach the API server as they do from kubectl', async () => {
  const extra = { 'example.com/scope (a)%': ['view', 'edit'], reason: ['audit'] };
  const me = home({ token: plane.tokens.admin, as: 'ann', 'as-uid': 'u-1', 'as-user-extra': extra });
  const theirs = JSON.parse((await me.run([tool('kubectl'), 'auth', 'whoami', '-o', 'json'])).stdout);
  const http = new Http(await kubeconfigCredentials([readKubeconfig(me.path('config'))]));
  const { status } = await http.json('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', {
    body: {},
  });
  http.close();
  expect(status).toEqual(theirs.status);
  expect(status.userInfo).toMatchObject({ username: 'ann', uid: 'u-1', extra });
  const nobody = home({ token: plane.tokens.admin, 'as-uid': 'u-1' });
  await expect(kubeconfigCredentials([readKubeconfig(nobody.path('config'))])).rejects.toThrow('set "as"');
});

test('a plugin runs only if ~/.kube/kuberc allows it', async () => {
  const me = withPlugin('');
  const under = (policy: object) => {
    const preference = { apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference', ...policy };
    writeFileSync(me.path('kuberc'), JSON.stringify(preference));
    return me.run(CLIENTS.scopegate(), { KUBERC: '' });
  };
  const { code, stderr } = await under({ credentialPluginPolicy: 'DenyAll' });
  expect([code, me.read('runs')]).toEqual([2, '']);
  expect(stderr).toMatch(/plugin is not allowed by the credentialPluginPolicy DenyAll at .*kuberc:1:/);
  const credentialPluginAllowlist = [{ command: me.path('plugin') }];
  expect(await under({ credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist })).toMatchObject(
    found,
  );
});

const NAMESPACE = '/api/v1/namespaces/shop';
const clientOf = async ({ path }) => new Http(await kubeconfigCredentials([readKubeconfig(path('config'))]));

test("a plugin's token is kept until it is rejected, or expires", async () => {
  const lasting = withPlugin('test -e runs || token=revoked');
  const http = await clientOf(lasting);
  await expect(http.json('GET', NAMESPACE)).rejects.toMatchObject({ status: 401 });
  const began = performance.now();
  while (performance.now() - began < 1500)
    await Promise.all([1, 2, 3].map(() => http.json('GET', NAMESPACE)));
  expect(lasting.read('runs').trim().split('\n')).toHaveLength(2);

  const expired = withPlugin('', {}, '"expirationTimestamp": "2020-01-01T00:00:00Z", ');
  const other = await clientOf(expired);
  await eventually(
    async () => (await other.json('GET', NAMESPACE)) && expired.read('runs').trim().includes('\n'),
  );
});

test("an auth-provider's token is used until it expires, and if it cannot be renewed the error says what to do", async () => {
  const provider = (name, settings) => home({ 'auth-provider': { name, config: settings } });
  const token = await issuer.idToken('1h');
  const credentials = await kubeconfigCredentials([
    readKubeconfig(provider('oidc', { 'id-token': token }).path('config')),
  ]);
  expect((await credentials.options()).headers.Authorization).toBe(`Bearer ${token}`);
  const gcp = (expiry) => provider('gcp', { 'access-token': plane.tokens.admin, expiry });
  expect(await (await clientOf(gcp('2099-01-01'))).json('GET', NAMESPACE)).toMatchObject({
    kind: 'Namespace',
  });
  for (const [me, cause] of [
    [
      provider('oidc', { ...(await issuer.login()), 'refresh-token': 'secret' }),
      `cannot renew its id-token: ${issuer.url}/token refused with HTTP 400, invalid_grant; log in again`,
    ],
    [provider('oidc', {}), 'cannot renew its id-token: its auth-provider has no refresh-token; log in again'],
    [
      gcp('2020-01-01'),
      `the token of its auth-provider "gcp" is missing or has expired; log in again with your provider's exec plugin`,
    ],
  ]) {
    expect(await me.run(CLIENTS.scopegate())).toMatchObject({
      code: 2,
      stderr: `error: ${me.path('config')}: the user "me": ${cause}\n`,
    });
  }
});

test("a pod's token and CA are read again when the kubelet replaces them", async () => {
  const folder = serviceAccountFolder(plane, 'expired');
  const other = await renew({}, ['127.0.0.1'], { certificateDays: 1, caDays: 1 }, Date.now());
  writeFileSync(join(folder, 'ca.crt'), other['ca.crt']);
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${plane.port}` };
  const http = new Http(podCredentials(folder, env));
  await expect(http.json('GET', NAMESPACE)).rejects.toThrow(/certificate/);
  writeFileSync(join(folder, 'ca.crt'), plane.certificate);
  await eventually(() => http.json('GET', NAMESPACE).catch(({ status }) => status === 401));
  writeFileSync(join(folder, 'token'), `${plane.tokens.admin}\n`);
  expect(await http.json('GET', NAMESPACE)).toMatchObject({ metadata: { name: 'shop' } });
  expect(podCredentials(folder, { KUBERNETES_SERVICE_HOST: 'fd00::1' }).server.href).toBe(
    'https://[fd00::1]/',
  );
});

const mayMount = linux && (await run('unshare', ['--map-root-user', '--mount', 'true'])).code === 0;

test.runIf(mayMount)(
  'a replica in a pod loads neither the Kubernetes client nor another command',
  async (context) => {
    const dir = writeFiles({
      'hook.mjs': `export const resolve = (name, context, next) => { if (/^@kubernetes|^\\.\\/explain/.test(name)) throw new Error(name + ' loaded'); return next(name, context); };`,
      'on.mjs': "(await import('node:module')).register('./hook.mjs', import.meta.url);",
    });
    const env = { NODE_OPTIONS: `--import ${join(dir, 'on.mjs')}` };
    const replica = await Replica.start({ config, pod: await podOn(plane), env });
    context.onTestFinished(() => void replica.stop());
    expect(await replica.metric('scopegate_managed_namespaces')).toBeGreaterThan(0);
  },
);

const mayIsolate =
  mayMount &&
  (await run('unshare', ['--map-root-user', '--net', 'ip', 'link', 'set', 'lo', 'up']).catch(() => undefined))
    ?.code === 0;

test.runIf(mayIsolate && existsSync('/proc/net/if_inet6'))(
  'a replica in a pod answers on IPv4 and IPv6, though KUBERNETES_SERVICE_HOST is a name',
  async () => {
    const dir = writeFiles({ 'cluster/.keep': '' }, plane.dir);
    const { command, cli, env } = await podOn(plane);
    const program = `
      const { serve } = await import(${JSON.stringify(join(cli, '../../index.js'))});
      await serve({ config: {}, clusterDir: 'cluster' });
      for (const host of ['127.0.0.1', '[::1]']) console.error(host, (await fetch('http://' + host + ':8081/livez')).status);
      process.exit();`;
    // In a network of its own, every address is only loopback.
    const isolated = ['unshare', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
    const { stderr } = await run(
      command[0],
      [...command.slice(1), ...isolated, process.execPath, '--input-type=module', '--eval', program],
      { cwd: dir, env: { ...env, KUBERNETES_SERVICE_HOST: 'localhost' } },
    );
    expect(stderr).toContain('127.0.0.1 200\n[::1] 200');
  },
);
