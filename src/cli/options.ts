import { InvalidArgumentError, Option } from 'commander';
import { isDnsLabel } from '../kube/names.js';

export const configOption = (fallback?: string): Option =>
  new Option('-c, --config <file>', `the configuration file${fallback ? `; ${fallback}` : ''}`).env(
    'SCOPEGATE_CONFIG',
  );

export const clusterDirOption = (): Option =>
  new Option('--cluster-dir <folder>', 'a folder of manifests that stands in for the cluster').conflicts(
    'kubeconfig',
  );

export const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

export function namespaceName(text: string): string {
  if (!isDnsLabel(text)) throw new InvalidArgumentError('It is not a valid namespace name.');
  return text;
}

export function instanceName(text: string): string {
  const parts = text.split('/');
  if (parts.length > 2 || !parts.every(isDnsLabel))
    throw new InvalidArgumentError('It must look like scopegate or scopegate-system/scopegate.');
  return text;
}

/** For an option that may be repeated. */
export const append = (item: string, list: string[] = []): string[] => [...list, item];
