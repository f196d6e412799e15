import { realpathSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { Option } from 'commander';
import type { Cluster } from '../../kube/cluster.js';
import { keyOf } from '../../kube/resources.js';
import { manifestFiles, parseManifests, type Manifest, type Written } from '../../manifests/files.js';
import { InputError, messageOf } from '../../runtime/errors.js';
import { readStdin, readText } from '../../runtime/text.js';
import {
  clusterFrom,
  loadConfiguration,
  withConfiguration,
  type ConfigurationOptions,
} from '../configuration/load.js';
import { spellingOf, withValues } from '../configuration/local.js';
import { append, namespaceName, type Command } from '../options.js';
import { outputOption, warn, type OutputOptions } from '../output.js';
import { FORMATS } from './formats.js';
import { DEFAULT_USER, impersonate, placeIn, setUpOffline, type Offline } from './offline.js';
import type { Run } from './sarif.js';
import type { Judging, Verdict } from './verdict.js';

export interface CheckOptions extends ConfigurationOptions, OutputOptions {
  namespace: string;
  as: string;
  asGroup?: string[];
  old?: string;
  trace?: boolean;
  defaults: boolean;
  asNew?: boolean;
}

export const withCheckOptions = (command: Command): Command =>
  withValues(withConfiguration(command))
    .argument('<file...>', 'files or folders, or - for standard input')
    .option('-n, --namespace <name>', 'for objects that name none', namespaceName, 'default')
    .option('--as <user>', 'who makes the request', DEFAULT_USER)
    .option('--as-group <group>', 'a group of that user; may be repeated', append)
    .option('--old <file>', 'the objects as they are stored; a manifest of the same name counts as an UPDATE')
    .addOption(
      new Option('--as-new', 'check each object as a CREATE, even if the cluster has it').conflicts('old'),
    )
    .option(
      '--no-defaults',
      "check manifests as written, without the API server's defaults or the stored objects",
    )
    .option('--trace', 'list each rule as passed, failed, errored or skipped, with the reason')
    .addOption(outputOption(FORMATS));

export interface Report extends Run {
  results: readonly Verdict[];
}

/** What `check` and `fix` share, so that they cannot disagree. */
export interface Checking {
  manifests: Manifest[];
  offline: Offline;
  judging: Judging;
  /** The same cluster, with other versions of the manifests applied to it. */
  offlineWith(manifests: readonly Manifest[]): Promise<Offline>;
  report(results: readonly Verdict[]): Promise<Report>;
}

/** The manifests of a file, or of standard input for `-`. */
type Reader = (path: string) => Promise<Manifest[]>;

const readFile: Reader = async (path) =>
  path === '-' ? parseManifests(await readStdin(), '<stdin>') : parseManifests(readText(path), path);

export async function startChecking(
  files: string[],
  options: CheckOptions,
  reader = readFile,
  command: 'check' | 'fix' = 'check',
): Promise<Checking> {
  if (options.old === '-' && files.includes('-'))
    throw new InputError('standard input cannot hold both the objects and --old');
  const configuration = await loadConfiguration(options, { preferOffline: true });
  const { installation } = configuration;
  const manifests = await read(files, reader, command);
  if (manifests.length === 0) throw new InputError(`found no objects to check in ${files.join(', ')}`);
  const cluster = withoutInput(options.clusterDir, files) ?? configuration.cluster;
  const offlineWith: Checking['offlineWith'] = (applied) =>
    setUpOffline(installation, cluster, applied, options.namespace, options);
  const offline = await offlineWith(manifests);

  const old = await read(options.old === undefined ? [] : [options.old], readFile, command);
  await placeIn(options.namespace, old, offline.cluster);
  const stored = new Map(old.map((manifest) => [nameOf(manifest), manifest.object]));
  if (options.old !== undefined && !manifests.some((manifest) => stored.has(nameOf(manifest))))
    throw new InputError(
      `${options.old}: no object has the apiVersion, kind, namespace and name of one to check`,
    );

  const user = impersonate(options.as, options.asGroup);
  const notes = new Set(installation.notices);
  const replaced = (manifest: Manifest): Written | undefined => stored.get(nameOf(manifest));

  async function report(results: readonly Verdict[]): Promise<Report> {
    if (!options.defaults)
      notes.add(
        "the API server's defaults are not applied, so a rule that relies on one may answer otherwise there",
      );
    const spelling = await spellingOf(configuration, offline.cluster).catch((error: unknown) => {
      notes.add(`could not check the spelling of the rules: ${messageOf(error)}`);
      return [];
    });
    spelling.forEach(warn);
    const answers = results.map((result) => result.allowed);
    const allowed = answers.includes(false) ? false : answers.includes(null) ? null : true;
    return { allowed, results, notes: [...notes], warnings: [...configuration.warnings, ...spelling] };
  }
  return {
    manifests,
    offline,
    judging: { user, old: replaced, trace: options.trace, notes },
    offlineWith,
    report,
  };
}

/**
 * The cluster folder without the files that are being checked, if it holds any. As stored objects, they would
 * excuse their own offences.
 */
function withoutInput(folder: string | undefined, files: readonly string[]): Cluster | undefined {
  if (!folder) return undefined;
  const input = new Set(manifestFiles(files.filter((it) => it !== '-')).map((it) => realpathSync(it)));
  const all = manifestFiles([folder]);
  const stored = all.filter((it) => !input.has(realpathSync(it)));
  return stored.length < all.length ? clusterFrom(stored) : undefined;
}

export const exitCodeOf = ({ allowed }: Report): number => (allowed === null ? 2 : allowed ? 0 : 1);

async function read(files: string[], reader: Reader, command: string): Promise<Manifest[]> {
  const paths = manifestFiles(files.filter((file) => file !== '-'));
  const kustomization = paths.find((path) => /^kustomization\.ya?ml$/.test(basename(path)));
  if (kustomization) throw unrendered(kustomization, command);
  const found: Manifest[][] = [];
  for (const path of files.includes('-') ? [...paths, '-'] : paths) found.push(await reader(path));
  const manifests = found.flat();
  const renamed = manifests.find(({ object }) => object.apiVersion.startsWith('kustomize.config.k8s.io/'));
  if (renamed) throw unrendered(renamed.source.file, command);
  return manifests;
}

const unrendered = (file: string, command: string): InputError =>
  new InputError(
    `${file}: a kustomization must be rendered first: kubectl kustomize ${dirname(file)} | scopegate ${command} ... -`,
  );

const nameOf = ({ object: { apiVersion, kind, metadata } }: Manifest): string =>
  `${apiVersion} ${kind} ${keyOf(metadata)}`;
