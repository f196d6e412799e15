import type { Command } from 'commander';
import { buildGate } from '../installation.js';
import { NAMESPACES } from '../kube/resources.js';
import { StaticCluster } from '../kube/static-cluster.js';
import { asStored, foldStringData } from '../kube/stored.js';
import { LICENSE_LABEL } from '../license/checker.js';
import { parseManifests, readManifests, type Manifest } from '../manifests/files.js';
import { decide, type Decision, type Gate } from '../rules/decide.js';
import type { PatchOperation } from '../rules/patch.js';
import { requestFor, type AdmissionRequest } from '../rules/request.js';
import { covers, coversAnyVersion, namesResource } from '../rules/resources.js';
import type { Action } from '../rules/rule.js';
import { InputError } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { oneLine, readStdin } from '../runtime/text.js';
import { clusterDirOption, configOption, examples, load, namespaceName, quiet } from './options.js';
import { count, note, outputOption, paint, print, type OutputOptions } from './output.js';

const USER = 'system:scopegate:check';

interface Options extends OutputOptions {
  config: string;
  clusterDir?: string;
  namespace: string;
}

interface Result {
  file: string;
  line: number;
  kind: string;
  namespace: string | undefined;
  name: string;
  allowed: boolean;
  skipped: Decision['skipped'];
  findings: { rule: string; action: Action; message: string }[];
  mutations: PatchOperation[];
}

export function addCheck(program: Command): void {
  program
    .command('check')
    .description('judge manifests offline; exit 0 admitted, 1 denied, 2 could not check')
    .argument('<file...>', 'files or folders, or - for standard input')
    .addOption(configOption().makeOptionMandatory())
    .addOption(clusterDirOption())
    .option('-n, --namespace <name>', 'for objects that name none', namespaceName, 'default')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'scopegate check --config scopegate.yaml --cluster-dir ./cluster -n shop ./manifests',
        'helm template ./shop | scopegate check --config scopegate.yaml -',
      ),
    )
    .action(run);
}

async function run(files: string[], options: Options): Promise<void> {
  const installation = await load(options.config);
  const manifests = readManifests(files.filter((file) => file !== '-'));
  if (files.includes('-')) manifests.push(...parseManifests(await readStdin(), '<stdin>'));
  if (manifests.length === 0) throw new InputError(`found no objects to check in ${files.join(', ')}`);

  const given = readManifests(options.clusterDir ? [options.clusterDir] : []);
  const objects = [...given, ...manifests].map(({ object }) => object);
  const cluster = new StaticCluster(objects);
  for (const { object, source } of manifests) {
    const { name, generateName } = object.metadata;
    if (!name && !generateName) throw source.error(['metadata', 'name'], 'is required');
    if ((await cluster.resolve(object)).namespaced) object.metadata.namespace ||= options.namespace;
  }
  cluster.load(objects);
  const { gate, start } = buildGate(installation, cluster, quiet);
  start(new AbortController().signal);

  const notes = new Set(installation.notices);
  const results: Result[] = [];
  for (const manifest of manifests) results.push(await judge(manifest, gate, cluster, notes));
  notes.add(
    "the API server's defaults are not applied, so a rule that relies on one may answer otherwise there",
  );

  const allowed = results.every((result) => result.allowed);
  print(options, { allowed, results, notes: [...notes] }, () =>
    [...results.flatMap(describe), summary(results)].join('\n'),
  );
  if (options.output !== 'json') notes.forEach((text) => note(text));
  process.exitCode = allowed ? 0 : 1;
}

/** Mutates and then validates, as the API server would. */
async function judge(
  { object, source }: Manifest,
  gate: Gate,
  cluster: StaticCluster,
  notes: Set<string>,
): Promise<Result> {
  const resource = await cluster.resolve(object);
  const namespace = resource.namespaced ? object.metadata.namespace : undefined;
  const { labels } = asStored(object).metadata;
  const sent = foldStringData({ ...object, metadata: { ...object.metadata, ...(labels && { labels }) } });
  const request = requestFor(resource, { object: sent }, USER);

  let assume: KubeObject | undefined;
  // Passing whatever names an unknown namespace would let a misspelling through a pipeline.
  if (namespace && !gate.scope.cache.get(namespace) && gate.scope.matcher.byName(namespace) !== false) {
    assume = asStored({ apiVersion: 'v1', kind: NAMESPACES.kind, metadata: { name: namespace } });
    notes.add(
      `namespace "${namespace}" is in neither the input nor --cluster-dir, so it is judged as if managed`,
    );
    if (object.kind === 'Secret' && labels?.[LICENSE_LABEL])
      notes.add(`the licence in "${namespace}" does not count until that Namespace is given, and managed`);
  }
  noteNearMisses(gate, request, notes);

  const mutation = await decide(gate, 'mutate', request, { assume });
  const mutated = { ...request, object: mutation.object ?? request.object };
  const verdict = mutation.allowed ? await decide(gate, 'validate', mutated, { assume }) : undefined;
  const findings = [...mutation.findings, ...(verdict?.findings ?? [])];
  return {
    file: source.file,
    line: source.line,
    kind: object.kind,
    namespace,
    name: object.metadata.name ?? object.metadata.generateName ?? '',
    allowed: verdict?.allowed ?? false,
    skipped: mutation.skipped === 'no-rules' ? verdict?.skipped : mutation.skipped,
    findings: findings.map(({ rule, action, message }) => ({ rule, action, message })),
    // A patch to a Secret may hold its data.
    mutations: mutation.patch.map((step) =>
      object.kind === 'Secret' && 'value' in step && !step.path.startsWith('/metadata')
        ? { ...step, value: '(hidden)' }
        : step,
    ),
  };
}

/** Rules that seem meant for the object, but do not match it. */
function noteNearMisses({ rules }: Gate, request: AdmissionRequest, notes: Set<string>): void {
  const { kind, version } = request.kind;
  const { group, resource } = request.resource;
  for (const { name, resources } of rules.all) {
    if (resources.some((entry) => covers(entry, request))) continue;
    const skipped = `rule "${name}" was not applied to ${kind}`;
    if (resources.some((entry) => coversAnyVersion(entry, request))) {
      notes.add(`${skipped} ${version}: only the API server can convert it to the rule's version`);
    } else if (
      resources.some((entry) => entry.resources.some((it) => it === resource || it === kind.toLowerCase())) &&
      !resources.some((entry) => namesResource(entry, request.resource))
    ) {
      notes.add(`${skipped}, whose resource is "${resource}" in the API group "${group}"`);
    }
  }
}

const VERBS = { Deny: ['red', 'denied'], Warn: ['yellow', 'warning'], Audit: ['grey', 'audited'] } as const;

function describe({ file, line, kind, namespace, name, findings, mutations, skipped }: Result): string[] {
  const subject = oneLine(`${file}:${line}: ${kind} ${namespace ? `${namespace}/` : ''}${name}`);
  return [
    ...(skipped === 'unmanaged'
      ? [`${subject}: ${paint('grey', 'skipped')}: its namespace is not managed`]
      : []),
    ...mutations.map((step) => {
      const value = 'value' in step ? ` = ${JSON.stringify(step.value)}` : '';
      return `${subject}: ${paint('green', 'mutated')} ${oneLine(`${step.op} ${step.path}${value}`)}`;
    }),
    ...findings.map(({ rule, action, message }) => {
      const [colour, verb] = VERBS[action];
      return `${subject}: ${paint(colour, verb)} ${oneLine(`[${rule}] ${message}`)}`;
    }),
  ];
}

function summary(results: Result[]): string {
  const denied = results.filter(({ allowed }) => !allowed).length;
  const unmatched = results.filter(({ skipped }) => skipped === 'no-rules').length;
  const admitted = `${results.length - denied} admitted${unmatched > 0 ? ` (${unmatched} that no rule matches)` : ''}`;
  return `${count(results.length, 'object')}: ${admitted}, ${denied} denied`;
}
