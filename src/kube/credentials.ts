import { existsSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { InputError } from '../runtime/errors.js';
import { readText } from '../runtime/text.js';

export const POD_CREDENTIALS = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Loading the options reads files, which is too much for every live read. */
const REUSE_MS = 1000;

export interface Credentials {
  server: URL;
  /** Called for each request, so that tokens refresh. */
  options(): Promise<RequestOptions>;
  /** Told when the API server has answered 401. */
  rejected?(): void;
}

export const inPod = (): boolean =>
  Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(`${POD_CREDENTIALS}/token`);

/** Credentials that are loaded again every second, or as soon as they are rejected. */
export function refreshed(server: URL, load: Credentials['options'], onRejected?: () => void): Credentials {
  let last: { options: Promise<RequestOptions>; until: number } | undefined;
  return {
    server,
    options() {
      if (!last || performance.now() >= last.until)
        last = { options: load(), until: performance.now() + REUSE_MS };
      return last.options;
    },
    rejected() {
      last = undefined;
      onRejected?.();
    },
  };
}

/** The pod's ServiceAccount. The kubelet replaces the token, and the CA too when that is rotated. */
export function podCredentials(folder = POD_CREDENTIALS, env = process.env): Credentials {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !existsSync(`${folder}/token`)) {
    throw new InputError(
      'not running in a pod, so there are no credentials; pass --kubeconfig or --cluster-dir',
    );
  }
  return refreshed(
    new URL(`https://${host.includes(':') ? `[${host}]` : host}:${port || 443}`),
    async () => ({
      ca: readText(`${folder}/ca.crt`),
      headers: { authorization: `Bearer ${readText(`${folder}/token`).trim()}` },
    }),
  );
}
