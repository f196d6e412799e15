import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { InputError, messageOf } from '../../runtime/errors.js';
import { readText } from '../../runtime/text.js';
import { refreshed, type Credentials } from '../credentials.js';
import { ExecPlugin } from './exec-plugin.js';
import { contextOf, type Context, type Kubeconfig } from './files.js';
import { proxyFor } from './proxy.js';

/** A call's own deadline starts to count only once the proxy has given it a connection. */
const PROXY_TIMEOUT_MS = 15_000;
/** With any of these, kubectl does not run the user's plugin. */
const STATIC = ['token', 'tokenFile', 'username', 'client-certificate', 'client-certificate-data'];

/** `env` is where to look for HTTPS_PROXY and NO_PROXY. */
export async function kubeconfigCredentials(
  configs: readonly Kubeconfig[],
  wanted?: string,
  env: NodeJS.ProcessEnv = {},
): Promise<Credentials> {
  const context = contextOf(configs, wanted);
  const { server, cluster, user, place } = context;
  const proxy = proxyFor(server, cluster['proxy-url'], env);
  // As with `kubectl proxy`. No secret is sent in the clear, unless the file says that anything goes.
  const anonymous = server.protocol === 'http:' && !cluster['insecure-skip-tls-verify'];
  const { exec, tokenFile, ...others } = user;
  const apply = await clientFor(
    { ...cluster, 'proxy-url': proxy, ...(anonymous && { 'insecure-skip-tls-verify': true }) },
    anonymous ? {} : others,
  );
  const plugin =
    exec && !anonymous && !STATIC.some((key) => user[key]) ? new ExecPlugin(exec, context) : undefined;

  const credentials = refreshed(server, async () => {
    const given = await plugin?.credential();
    const headers: OutgoingHttpHeaders = {};
    const options: RequestOptions = {
      headers,
      ...(given?.clientKeyData && { cert: given.clientCertificateData, key: given.clientKeyData }),
      ...(proxy && { timeout: PROXY_TIMEOUT_MS }),
    };
    await apply(options).catch((error: unknown) => {
      const missingFile = (error as NodeJS.ErrnoException).path !== undefined;
      if (user['auth-provider'] && !missingFile) throw expired(context);
      throw new InputError(`${place}: ${messageOf(error)}`);
    });
    const token = tokenFile && !anonymous ? readText(tokenFile).trim() : given?.token;
    if (token) headers.Authorization = `Bearer ${token}`;
    if (user['auth-provider'] && !anonymous && !headers.Authorization) throw expired(context);
    if (user['as-groups'].length > 0) headers['Impersonate-Group'] = user['as-groups'];
    // The package makes a new agent for every call. Only a proxy's is worth its new connection.
    if (!proxy) delete options.agent;
    return options;
  });
  // A person may have to answer the plugin, which no call's deadline allows for.
  await credentials.options();
  return {
    ...credentials,
    rejected() {
      plugin?.rejected();
      credentials.rejected();
    },
  };
}

/** Renewing it here would spend the refresh token that kubectl keeps in the file. */
const expired = ({ place }: Context): InputError =>
  new InputError(
    `${place}: the token of its auth-provider is missing or has expired; run any kubectl command to renew it`,
  );

/** The Kubernetes client sets up TLS, proxies and auth-providers. */
async function clientFor(cluster: object, user: object): Promise<(options: RequestOptions) => Promise<void>> {
  // Loading the package costs about a second and 75 MB, which pods and offline commands need not pay.
  const { KubeConfig } = await import('@kubernetes/client-node');
  const client = new KubeConfig();
  const name = 'chosen';
  client.loadFromString(
    JSON.stringify({
      'current-context': name,
      clusters: [{ name, cluster }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name } }],
    }),
  );
  return (options) => client.applyToHTTPSOptions(options);
}
