import type { IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { InputError, messageOf } from '../../runtime/errors.js';
import { parseJson, type JsonObject } from '../../runtime/json.js';
import { throughProxy } from './client.js';
import { pem, type Context, type ProviderConfig } from './files.js';
import { proxyFor } from './proxy.js';
import { checkTokensWritable, readProviderConfig, writeTokens } from './stored-tokens.js';

/** As in kubectl, a token counts as expired this long before it is. */
const MARGIN_MS = 10_000;
const TIMEOUT_MS = 15_000;
/** OAuth's own error codes. Whatever else an issuer says may quote a token. */
const CODES = /^(?:invalid_(?:request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$/;

const objectIn = (json: string): JsonObject => parseJson(json, z.looseObject({})) ?? {};

/** Gives the `id-token` of an `oidc` auth-provider, and renews it as kubectl does. The Kubernetes client cannot. */
export function oidcToken(context: Context, env: NodeJS.ProcessEnv): () => Promise<string> {
  let token = context.user['auth-provider']?.config?.['id-token'];
  // Shared, since an issuer may take a refresh token only once.
  let renewal: Promise<string> | undefined;
  return async () => {
    if (token && isFresh(token)) return token;
    renewal ??= renew(context, env).finally(() => (renewal = undefined));
    return (token = await renewal.catch((error: unknown) => {
      throw new InputError(`${context.place}: cannot renew its id-token: ${messageOf(error)}`);
    }));
  };
}

function isFresh(token: string): boolean {
  const { exp } = objectIn(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  return Number(exp) * 1000 > Date.now() + MARGIN_MS;
}

async function renew(context: Context, env: NodeJS.ProcessEnv): Promise<string> {
  // kubectl may have renewed it since the file was read.
  const config = readProviderConfig(context);
  if (config['id-token'] && isFresh(config['id-token'])) return config['id-token'];
  const required = (key: 'idp-issuer-url' | 'client-id' | 'refresh-token'): string => {
    if (config[key]) return config[key];
    throw new Error(`its auth-provider has no ${key}; log in again`);
  };
  const grant = { grant_type: 'refresh_token', refresh_token: required('refresh-token') };
  const [issuer, id] = [required('idp-issuer-url'), required('client-id')];
  const secret = config['client-secret'] ?? '';
  checkTokensWritable(context);

  const discovery = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { status, body: metadata } = await ask(discovery, config, env);
  const endpoint = metadata.token_endpoint;
  if (typeof endpoint !== 'string') throw new Error(`${discovery} gave no token_endpoint (HTTP ${status})`);

  // Some issuers want the client named in a header, and others in the form.
  const auth = `${encodeURIComponent(id)}:${encodeURIComponent(secret)}`;
  let answer = await ask(endpoint, config, env, { form: grant, auth });
  if (answer.status >= 300 || answer.body.error) {
    const form = { ...grant, client_id: id, ...(secret && { client_secret: secret }) };
    answer = await ask(endpoint, config, env, { form });
  }
  const { error, id_token: token, refresh_token: rotated } = answer.body;
  if (answer.status >= 300 || error) {
    const code = CODES.test(String(error)) ? `, ${String(error)}; log in again` : '';
    throw new Error(`${endpoint} refused with HTTP ${answer.status}${code}`);
  }
  // The old refresh token may be spent, so the new one is kept even if it came alone.
  writeTokens(context, { 'id-token': token, 'refresh-token': rotated });
  if (typeof token === 'string' && token) return token;
  throw new Error(`${endpoint} sent no id_token; log in again with the scope "openid"`);
}

/** A GET, which follows redirects, or the POST of a form. */
async function ask(
  address: string,
  config: ProviderConfig,
  env: NodeJS.ProcessEnv,
  post?: { form: Record<string, string>; auth?: string },
  redirects = 0,
): Promise<{ status: number; body: JsonObject }> {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address))
    throw new Error(`${address} is not an https:// URL`);
  const url = new URL(address);
  const data = config['idp-certificate-authority-data'];
  const direct: RequestOptions = {
    method: post ? 'POST' : 'GET',
    headers: {
      accept: 'application/json',
      ...(post && { 'content-type': 'application/x-www-form-urlencoded' }),
    },
    auth: post?.auth,
    ca: pem(data ? undefined : config['idp-certificate-authority'], data),
    agent: false,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  const proxy = proxyFor(url, undefined, env);
  const options = proxy ? await throughProxy(proxy, url, direct) : direct;
  // Importing node:http would load all of undici.
  const { request } = url.protocol === 'http:' ? process.getBuiltinModule('node:http') : https;
  const [{ statusCode: status = 0, headers }, body] = await new Promise<[IncomingMessage, string]>(
    (resolve, reject) => {
      request(url, options, (response) => text(response).then((all) => resolve([response, all]), reject))
        .on('error', reject)
        .end(post && new URLSearchParams(post.form).toString());
    },
  ).catch((error: unknown) => {
    throw new Error(`${address}: ${direct.signal?.aborted ? 'no answer in time' : messageOf(error)}`);
  });
  if (!post && status >= 300 && status < 400 && headers.location && redirects < 10)
    return ask(new URL(headers.location, url).href, config, env, post, redirects + 1);
  return { status, body: objectIn(body) };
}
