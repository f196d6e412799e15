import { basename } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { loadConfig } from '../../config/load.js';
import type { Config } from '../../config/schema.js';
import { loadInstallation, type Installation } from '../../installation.js';
import type { Cluster } from '../../kube/cluster.js';
import { isDnsLabel } from '../../kube/names.js';
import { InputError, messageOf } from '../../runtime/errors.js';
import {
  clusterDirOption,
  configOption,
  connect,
  folderOrNothing,
  withKubeconfig,
  type ClusterOptions,
} from '../options.js';
import { note, warn } from '../output.js';
import { differingKeys, registersAnotherScope } from './differences.js';
import { withInstalled, type Installed } from './installed.js';
import { findInstance, type Instance } from './instances.js';

export interface ConfigurationOptions extends ClusterOptions {
  config?: string | undefined;
  instance?: string | undefined;
  runModules?: boolean | undefined;
}

export interface Configuration {
  installation: Installation;
  /** The real cluster, or the folder that stands in for it. Offline and with no folder, it is empty. */
  cluster: Cluster;
  /** Why the answer may not be the running installation's. They have been printed. */
  warnings: string[];
}

export const withConfiguration = (command: Command): Command =>
  withKubeconfig(command.addOption(configOption('default: the one installed in the cluster')))
    .addOption(clusterDirOption())
    .addOption(
      new Option('--instance <[namespace/]name>', 'which installation, if the cluster has several')
        .argParser(instanceName)
        .conflicts('clusterDir'),
    )
    .option('--run-modules', "without --config, run the installation's JavaScript modules on this machine");

function instanceName(text: string): string {
  const parts = text.split('/');
  if (parts.length > 2 || !parts.every(isDnsLabel))
    throw new InvalidArgumentError('It must look like scopegate or scopegate-system/scopegate.');
  return text;
}

/**
 * Where every command but `serve` gets its configuration: from `--config`, or else from the cluster.
 * With `preferOffline`, a command that has `--config` reaches a cluster only if a flag names one.
 */
export async function loadConfiguration(
  options: ConfigurationOptions,
  { preferOffline = false } = {},
): Promise<Configuration> {
  const { config: file, clusterDir, kubeconfig, context, instance } = options;
  if (file === undefined) return fromCluster(options).catch(suggestConfig);
  const installation = await loadInstallation(loadConfig(file));
  if (clusterDir || (preferOffline && !kubeconfig && !context && !instance))
    return { installation, cluster: folderOrNothing(clusterDir), warnings: [] };
  const cluster = await connect(options);
  const warnings = await compare(file, installation.config, cluster, instance);
  warnings.forEach(warn);
  return { installation, cluster, warnings };
}

async function fromCluster(options: ConfigurationOptions): Promise<Configuration> {
  if (options.clusterDir) throw new InputError('--cluster-dir holds no configuration');
  const cluster = await connect(options);
  return withInstalled(cluster, await findInstance(cluster, options.instance), async (installed) => {
    const { config, relabel } = installed;
    const installation = await loadInstallation(options.runModules ? config : { ...config, modules: [] });
    const warnings = leftOut(installed, options);
    warnings.forEach(warn);
    return {
      installation: { ...installation, notices: installation.notices.map(relabel) },
      cluster,
      warnings,
    };
  });
}

function suggestConfig(error: unknown): never {
  if (error instanceof TypeError || error instanceof ReferenceError) throw error;
  throw new InputError(`${messageOf(error)}\nto use a local configuration instead, pass --config`);
}

/** Only running a module tells the names of its rules, so they go by the module's. */
function leftOut({ config, imageModules }: Installed, { runModules }: ConfigurationOptions): string[] {
  const names = (runModules ? [] : config.modules).map((file) =>
    basename(file).replace(/^module\.(.*)\.mjs$/, '$1'),
  );
  const rules = (module: string): string => `the rules of the module "${module}" are left out`;
  return [
    ...names.map((name) => `${rules(name)}; to run its code on this machine, pass --run-modules`),
    ...imageModules.map(
      (path) => `${rules(path)}, since only the replicas have it; pass --config with a copy`,
    ),
  ];
}

/** A local file works in any cluster, so a comparison that cannot be made stops nothing. */
async function compare(file: string, local: Config, cluster: Cluster, named?: string): Promise<string[]> {
  let instance: Instance | undefined;
  let keys: string[] = [];
  try {
    instance = await findInstance(cluster, named, local.instance);
    keys = await withInstalled(cluster, instance, (installed) => differingKeys(local, installed));
  } catch (error) {
    if (named && !instance) throw error;
    if (instance && registersAnotherScope(local, instance.entries)) keys = ['scope'];
    else note(`could not compare ${file} with what is running: ${messageOf(error)}`);
  }
  if (keys.length === 0) return [];
  return [`${file} differs from what "${instance?.name}" is running, in: ${keys.join(', ')}`];
}
