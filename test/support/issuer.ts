import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { SignJWT } from 'jose';
import { renew } from '../../src/registration/certificates.js';

const CLIENT = { id: 'kubernetes', secret: 'client: secret+' };

/** How the issuer treats one login. */
export interface Login {
  /** Where the client must name itself. */
  clientIn?: 'header' | 'form';
  /** The refresh token stays good, and no new one is sent. */
  lasting?: boolean;
  withoutIdToken?: boolean;
}

/** An OpenID issuer on loopback. Each refresh token is good once, and its refusals quote the token. */
export async function startIssuer() {
  const tls = await renew({}, ['127.0.0.1', '0.0.0.0'], { certificateDays: 1, caDays: 1 }, Date.now());
  const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const logins = new Map<string, Login>();
  const server = createServer({ cert: tls['tls.crt'], key: tls['tls.key'] }, async (request, response) => {
    if (request.url?.startsWith('/moved/'))
      return response.writeHead(301, { location: request.url.slice(6) }).end();
    const [status, body] = await answer(request);
    return response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const idToken = (expires: string): Promise<string> =>
    new SignJWT({ iss: url, aud: CLIENT.id, sub: 'me', groups: ['system:masters'], jti: randomUUID() })
      .setProtectedHeader({ alg: 'RS256' })
      .setExpirationTime(expires)
      .sign(privateKey);

  function refreshToken(login: Login): string {
    const token = `refresh-${randomUUID()}`;
    logins.set(token, login);
    return token;
  }

  async function answer(request: IncomingMessage): Promise<[number, object]> {
    if (request.url === '/.well-known/openid-configuration')
      return [200, { issuer: url, token_endpoint: `${url}/token`, jwks_uri: `${url}/keys` }];
    if (request.url === '/keys') return [200, { keys: [publicKey.export({ format: 'jwk' })] }];
    if (request.url !== '/token') return [404, {}];
    const form = new URLSearchParams(await text(request));
    const token = form.get('refresh_token') ?? '';
    const login = logins.get(token);
    if (!login || form.get('grant_type') !== 'refresh_token')
      return [400, { error: 'invalid_grant', error_description: `${token} is not valid` }];
    const basic = atob(request.headers.authorization?.slice(6) ?? '').split(':');
    const [id, secret] =
      login.clientIn === 'form'
        ? [form.get('client_id'), form.get('client_secret')]
        : basic.map((part) => decodeURIComponent(part.replaceAll('+', ' ')));
    if (id !== CLIENT.id || secret !== CLIENT.secret) return [401, { error: 'invalid_client' }];
    if (!login.lasting) logins.delete(token);
    const id_token = login.withoutIdToken ? undefined : await idToken('1h');
    return [
      200,
      { access_token: 'unused', id_token, refresh_token: login.lasting ? undefined : refreshToken(login) },
    ];
  }

  return {
    url,
    ca: tls['ca.crt'],
    idToken,
    isGood: (token: string): boolean => logins.has(token),
    /** An auth-provider's `config`, whose id-token has expired. */
    login: async (login: Login = {}): Promise<Record<string, string>> => ({
      'client-id': CLIENT.id,
      'client-secret': CLIENT.secret,
      'id-token': await idToken('1h ago'),
      'idp-certificate-authority-data': btoa(tls['ca.crt']),
      'idp-issuer-url': url,
      'refresh-token': refreshToken(login),
    }),
    stop: (): void => server.close().closeAllConnections(),
  };
}
