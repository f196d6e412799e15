import { InvalidArgumentError } from 'commander';
import { schemasFor } from '../../build-dependencies.js';
import { configFrom, loadConfig } from '../../config/load.js';
import type { Config } from '../../config/schema.js';
import { loadInstallation, type Installation } from '../../installation.js';
import type { Cluster } from '../../kube/cluster.js';
import type { Source } from '../../manifests/source.js';
import { parseDocuments } from '../../manifests/yaml.js';
import { spellingWarnings } from '../../rules/spelling/check.js';
import { InputError } from '../../runtime/errors.js';
import { readText } from '../../runtime/text.js';
import { append, instanceName, type Command } from '../options.js';
import { warn } from '../output.js';
import { withMounted, type Relabel } from './mounted.js';
import { FILE_SECTIONS, fromValues, looksLikeValues, mountedName, type ValueFile } from './values.js';

type SetFile = Omit<ValueFile, 'text'> & { path: string };

export interface LocalOptions {
  config?: string | undefined;
  values?: string[] | undefined;
  setFile?: SetFile[] | undefined;
  release?: string | undefined;
}

/** An installation, read from this machine's files or from the cluster. */
export interface Loaded {
  installation: Installation;
  relabel: Relabel;
  /** Why the answer may not be the running installation's. They have been printed. */
  warnings: string[];
}

export interface Local extends Loaded {
  /** The files that it was read from, for messages. */
  origin: string;
  /** The policy files and folders that the user keeps. */
  policyPaths: string[];
}

export async function spellingOf({ installation, relabel }: Loaded, cluster: Cluster): Promise<string[]> {
  const warnings = await spellingWarnings(installation.snapshot.rules, schemasFor(installation, cluster));
  return warnings.map(relabel);
}

export const withValues = (command: Command): Command =>
  command
    .option('-f, --values <file>', "the chart's values, in place of --config; may be repeated", append)
    .option('--set-file <key=file>', 'a file for those values, as for helm; may be repeated', setFile)
    .option(
      '--release <[namespace/]name>',
      'their Helm release; default: scopegate-system/scopegate',
      instanceName,
    );

function setFile(text: string, before: SetFile[] = []): SetFile[] {
  const parsed = text.split(',').map((pair) => {
    const [, key = '', path = ''] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
    const section = Object.keys(FILE_SECTIONS).find((it) => key.startsWith(`${it}.`)) as SetFile['section'];
    const name = key.slice(`${section}.`.length);
    if (!section || !path || /(?<!\\)\./.test(name) || !/^[-.\w]{1,200}$/.test(name.replaceAll('\\.', '.'))) {
      const sections = Object.keys(FILE_SECTIONS).join(', ');
      throw new InvalidArgumentError(
        `It must look like policies.pods=pods.yaml: one of ${sections}, and a name with no dot.`,
      );
    }
    return { section, name: name.replaceAll('\\.', '.'), path };
  });
  return [...before, ...parsed];
}

export const isLocal = ({ config, values, setFile: files }: LocalOptions): boolean =>
  (config ?? values ?? files) !== undefined;

/** The files that the configuration names exist until `use` has finished. */
export async function withLocal<T>(options: LocalOptions, use: (local: Local) => T | Promise<T>): Promise<T> {
  const { config: file, values, setFile: files } = options;
  if (!isLocal(options)) throw new InputError('name the rules with --config or --values');
  const paths = values ?? (file === undefined ? [] : [file]);
  const sources = paths.flatMap((it) => parseDocuments(readText(it), it));
  if (file === undefined || values || files || sources.some(({ value }) => looksLikeValues(value)))
    return withChart(sources, options, use);
  const config = loadConfig(file);
  const installation = await loadInstallation(config);
  return use({ installation, relabel: String, warnings: [], origin: file, policyPaths: config.policies });
}

export async function loadMounted(config: Config, relabel: Relabel, warnings: string[]): Promise<Loaded> {
  warnings.forEach(warn);
  const installation = await loadInstallation(config);
  return { installation: { ...installation, notices: installation.notices.map(relabel) }, relabel, warnings };
}

export const onlyInImage = (module: string): string =>
  `the rules of the module "${module}" are left out, since only the replicas have it`;

async function withChart<T>(
  sources: Source[],
  { setFile: set = [], release = 'scopegate' }: LocalOptions,
  use: (local: Local) => T | Promise<T>,
): Promise<T> {
  const [name = '', namespace = 'scopegate-system'] = release.split('/').reverse();
  const given = set.map((it) => ({ ...it, text: readText(it.path) }));
  const { config, files, imageModules } = fromValues(sources, given, { name, namespace });
  const empty = given.filter(({ text }) => text.trim() === '');
  const warnings = [
    ...imageModules.map(onlyInImage),
    ...empty.map(({ path }) => `${path} is empty, so nothing is loaded from it`),
  ];

  const originOf = (mounted: string, position: string): string => {
    const file = files.find((it) => mountedName(it) === mounted);
    if (!file) return mounted + position;
    const path = set.findLast((it) => it.section === file.section && it.name === file.name)?.path;
    if (path !== undefined) return path + position;
    const [, line = 1, column = 1] = position.split(':').map(Number);
    const at = [...file.section.split('.'), file.name];
    const before = file.text.split('\n').slice(0, line - 1);
    const index = before.reduce((sum, it) => sum + it.length + 1, column - 1);
    return sources.findLast((it) => it.child(at).value !== undefined)?.placeInText(at, index) ?? file.name;
  };
  const mounted = files.map((it) => [mountedName(it), it.text] as const);
  return withMounted(mounted, originOf, async (folder, relabel) =>
    use({
      ...(await loadMounted(configFrom(config, folder), relabel, warnings)),
      origin: [...new Set(sources.map(({ file }) => file))].join(', ') || '--set-file',
      policyPaths: set.filter(({ section }) => section === 'policies').map(({ path }) => path),
    }),
  );
}
