import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { run, type Result } from './processes.js';
import { writeFiles } from './replica.js';
import { ROOT, tool } from './tools.js';

export const CHART = join(ROOT, 'charts/scopegate');

export type Rendered = ReturnType<typeof JSON.parse>;

/** Runs with `values` as a values file, and with none of the user's own Helm settings. */
export function helm(home: string, args: string[], values: object = {}, kubeconfig = ''): Promise<Result> {
  const takesValues = ['template', 'lint', 'install', 'upgrade'].includes(args[0] ?? '');
  const file = join(writeFiles({ 'values.json': JSON.stringify(values) }, home), 'values.json');
  const env = {
    KUBECONFIG: kubeconfig || join(home, 'no-cluster'),
    HELM_NAMESPACE: 'scopegate-system',
    HELM_CACHE_HOME: home,
    HELM_CONFIG_HOME: home,
    HELM_DATA_HOME: home,
  };
  return run(tool('helm'), takesValues ? [...args, '--values', file] : args, { env });
}

export function objectsIn({ code, stdout, stderr }: Result): Rendered[] {
  if (code !== 0) throw new Error(stderr);
  return parseAllDocuments(stdout, { version: '1.1' }).flatMap((document) => document.toJS() ?? []);
}

/** Lays a ConfigMap out as the kubelet would, and returns the path of its scopegate.yaml. */
export function mount({ data, binaryData = {} }: Rendered, parent: string): string {
  const binary = Object.entries<string>(binaryData).map(([name, it]) => [name, Buffer.from(it, 'base64')]);
  return join(writeFiles({ ...data, ...Object.fromEntries(binary) }, parent), 'scopegate.yaml');
}
