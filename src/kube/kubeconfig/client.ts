import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { checkServerIdentity } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import type { Cluster, User } from '@kubernetes/client-node';

/** A call's own deadline starts to count only once the proxy has given it a connection. */
const PROXY_TIMEOUT_MS = 15_000;

/** Loading the Kubernetes client costs about a second and 75 MB, so only the kubeconfigs that need it pay. */
async function applyClient(
  options: RequestOptions,
  cluster: Pick<Cluster, 'server' | 'proxyUrl'>,
  user: Pick<User, 'authProvider'> = {},
): Promise<RequestOptions> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const client = new KubeConfig();
  client.loadFromClusterAndUser({ name: '', skipTLSVerify: false, ...cluster }, { name: '', ...user });
  await client.applyToHTTPSOptions(options);
  return options;
}

/** The same options, with an agent that reaches `server` through an HTTP or SOCKS proxy. */
export function throughProxy(
  proxyUrl: string,
  server: URL,
  options: RequestOptions,
): Promise<RequestOptions> {
  const name = options.servername ?? urlToHttpOptions(server).hostname ?? '';
  const proxied: RequestOptions = {
    ...options,
    timeout: PROXY_TIMEOUT_MS,
    // The SOCKS agent drops a host that is an IP address, and Node would then check for "localhost".
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
  };
  return applyClient(proxied, { server: server.href, proxyUrl });
}

/** The token of an auth-provider that kubectl has dropped, such as `gcp` or `azure`. */
export async function legacyToken(authProvider: object): Promise<string | undefined> {
  const headers: OutgoingHttpHeaders = {};
  await applyClient({ headers }, { server: 'https://unused' }, { authProvider });
  return (headers.Authorization as string | undefined)?.replace(/^Bearer /, '');
}
