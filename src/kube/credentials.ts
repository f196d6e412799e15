import { existsSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import { InputError, messageOf } from '../runtime/errors.js';
import { suggest } from '../runtime/field-errors.js';
import { readText } from '../runtime/text.js';

export const POD_CREDENTIALS = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Loading the options reads files, which is too much for every live read. */
const REUSE_MS = 1000;

export interface Credentials {
  server: URL;
  /** Called for each request, so that tokens refresh. */
  options(): Promise<RequestOptions>;
}

export const inPod = (): boolean =>
  Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(`${POD_CREDENTIALS}/token`);

/** From the given kubeconfig files, or else the pod's ServiceAccount. Never from the ambient kubeconfig. */
export async function loadCredentials(
  kubeconfigs: readonly string[],
  context?: string,
): Promise<Credentials> {
  if (kubeconfigs.length === 0 && !inPod()) {
    throw new InputError(
      'not running in a pod, so there are no credentials; pass --kubeconfig or --cluster-dir',
    );
  }
  // Loading the package costs about a second and 75 MB, which offline commands need not pay.
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  if (kubeconfigs.length === 0) config.loadFromCluster();
  for (const file of kubeconfigs) {
    const part = new KubeConfig();
    const text = readText(file);
    try {
      part.loadFromString(text);
    } catch (error) {
      // Only the first line: the parser goes on to quote the file, tokens and all.
      throw new InputError(`${file}: not a kubeconfig: ${messageOf(error).split('\n')[0]}`);
    }
    part.makePathsAbsolute(dirname(resolve(file)));
    // As in kubectl, the first file to define a name wins.
    config.clusters.push(...part.clusters);
    config.users.push(...part.users);
    config.contexts.push(...part.contexts);
    config.currentContext ||= part.currentContext;
  }
  if (context && !config.getContextObject(context)) {
    const known = config.contexts.map(({ name }) => name);
    throw new InputError(`there is no context "${context}"; ${suggest(context, known)}`);
  }
  if (context) config.setCurrentContext(context);
  const cluster = config.getCurrentCluster();
  if (!cluster || !URL.canParse(cluster.server)) {
    throw new InputError(
      `${kubeconfigs.join(', ')}: the context "${config.currentContext ?? ''}" names no cluster`,
    );
  }
  async function load(): Promise<RequestOptions> {
    const options: RequestOptions = { headers: {} };
    await config.applyToHTTPSOptions(options);
    // The package makes a new agent for every call. Only a proxy's is worth its new connection.
    if (!cluster?.proxyUrl) delete options.agent;
    return options;
  }
  // A plugin's token is renewed only once it has expired, so that one is asked for each time.
  const { exec, authProvider } = config.getCurrentUser() ?? {};
  const reuseMs = exec || (authProvider && authProvider.name !== 'tokenFile') ? 0 : REUSE_MS;
  let last: { options: RequestOptions; until: number } | undefined;
  return {
    server: new URL(cluster.server),
    async options() {
      if (!last || performance.now() >= last.until)
        last = { options: await load(), until: performance.now() + reuseMs };
      return last.options;
    },
  };
}
