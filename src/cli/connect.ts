import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { pino } from 'pino';
import { ApiServer } from '../kube/api-server.js';
import type { Cluster } from '../kube/cluster.js';
import { inPod, podCredentials, type Credentials } from '../kube/credentials.js';
import { Http } from '../kube/http.js';
import { kubeconfigCredentials } from '../kube/kubeconfig/credentials.js';
import { isEmpty, readKubeconfig } from '../kube/kubeconfig/files.js';
import { InputError } from '../runtime/errors.js';
import type { Command } from './options.js';

export const quiet = pino({ level: 'silent' });

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  clusterDir?: string;
}

export const withKubeconfig = (command: Command): Command =>
  command
    .option('--kubeconfig <file>', "default: $KUBECONFIG, ~/.kube/config, or the pod's credentials")
    .option('--context <name>', 'the kubeconfig context to use');

/** Commands that only read find their cluster as kubectl does. `serve` never does. */
export async function connect(options: ClusterOptions): Promise<Cluster> {
  return new ApiServer(new Http(await ambientCredentials(options)), quiet);
}

async function ambientCredentials({ kubeconfig, context }: ClusterOptions): Promise<Credentials> {
  const ambient = (process.env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
  const files = kubeconfig ? [kubeconfig] : ambient.filter((file) => existsSync(file));
  const configs = files.map(readKubeconfig);
  if (kubeconfig || !configs.every(isEmpty)) return kubeconfigCredentials(configs, context, process.env);
  if (inPod() && !context) return podCredentials();
  throw new InputError(`found no kubeconfig at ${ambient.join(', ')}; pass --kubeconfig or set KUBECONFIG`);
}
