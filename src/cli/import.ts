import { lstatSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { convertAll } from '../import/convert.js';
import { readInputs } from '../import/inputs.js';
import { needsOf } from '../import/needs.js';
import { toYaml } from '../import/render.js';
import { convertTests } from '../import/tests.js';
import { keyOf } from '../kube/resources.js';
import type { Manifest } from '../manifests/files.js';
import { DAY_MS } from '../runtime/clock.js';
import { InputError } from '../runtime/errors.js';
import { oneLine, readStdin, readText, writeText } from '../runtime/text.js';
import { Command, days } from './options.js';
import { count, note, outputOption, paint, print, type OutputOptions } from './output.js';

interface Options extends OutputOptions {
  out: string;
  days?: number;
  warn?: boolean;
  force?: boolean;
}

export const command = new Command('import')
  .description("turn Kyverno's policies, exceptions and tests into standard ones; exit 1 if any is left")
  .argument(
    '<file...>',
    'files or folders, or - for standard input; add the CRDs of the kinds that they match',
  )
  .requiredOption('--out <folder>', 'where to write <policy name>.yaml and <policy name>.test.yaml')
  .option('--days <number>', 'how long the exceptions last that have no date', days)
  .option('--warn', 'warn where Kyverno denies, for running beside it')
  .option('--force', 'replace files that are there already')
  .addOption(outputOption())
  .examples(
    'scopegate import ./kyverno --out policies --days 90',
    'kubectl get clusterpolicies,crds -o yaml | scopegate import - --out policies --warn',
  )
  .action(run);

const titleOf = ({ object }: Manifest): string => `${object.kind} ${keyOf(object.metadata)}`;

async function run(paths: string[], options: Options): Promise<void> {
  const { out, warn = false } = options;
  const inputs = readInputs(
    paths.filter((it) => it !== '-'),
    paths.includes('-') ? await readStdin() : undefined,
  );
  const expires = options.days
    ? `${new Date(Date.now() + options.days * DAY_MS).toISOString().slice(0, 10)}T00:00:00Z`
    : undefined;
  const { imported, left } = await convertAll(inputs.manifests, { expires, warn });
  if (imported.length + left.length === 0)
    throw new InputError([...inputs.problems, `found no Kyverno policy in ${paths.join(', ')}`].join('\n'));
  const tests = convertTests(inputs.tests, imported);
  const fileOf = (name: string): string => join(out, `${name}.yaml`);
  write(
    [
      ...imported.map(({ name, text }) => [fileOf(name), text] as const),
      ...[...tests.files].map(([{ name }, text]) => [fileOf(`${name}.test`), text] as const),
    ],
    inputs.files,
    options,
  );

  const { settings, rbac, notes } = needsOf(imported, warn);
  const report = {
    imported: imported.map((it) => ({
      from: titleOf(it.manifest),
      file: fileOf(it.name),
      notes: [...it.notes],
    })),
    left: left.map(({ manifest, problems }) => ({ from: titleOf(manifest), problems })),
    unread: inputs.problems.flatMap((it) => it.split('\n')),
    cases: tests.cases,
    settings,
    rbac,
    notes: [...tests.notes, ...notes],
  };
  print(options, report, () =>
    [
      ...report.imported.flatMap((it) => [
        `${paint('green', 'imported')} ${oneLine(`${it.from} to ${it.file}`)}`,
        ...it.notes.map((line) => `  note: ${oneLine(line)}`),
      ]),
      ...report.left.flatMap((it) => [
        `${paint('red', 'left')} ${oneLine(it.from)}`,
        ...it.problems.map((line) => `  ${oneLine(line)}`),
      ]),
      ...report.unread.map((line) => `${paint('red', 'unread')} ${oneLine(line)}`),
      '',
      `${imported.length} imported, ${left.length} left, ${count(tests.cases, 'test case')}`,
      ...yamlBlock("Add to the configuration, or to the chart's values:", settings),
      ...yamlBlock("Add to the chart's values, for lookups, params and the audit:", {
        rbac: rbac.length > 0 ? { extraRules: rbac } : undefined,
      }),
    ].join('\n'),
  );
  if (options.output !== 'json') report.notes.forEach(note);
  process.exitCode = left.length + inputs.problems.length > 0 ? 1 : 0;
}

/** No lines for an empty value. */
function yamlBlock(title: string, value: object): string[] {
  const text = toYaml(value).trimEnd();
  return text === '{}' ? [] : ['', title, ...text.split('\n').map((line) => `  ${line}`)];
}

/** Writes all of the files or none, unless the disk fails. */
function write(
  files: readonly (readonly [file: string, text: string])[],
  inputs: readonly string[],
  { force }: Options,
): void {
  const stat = (file: string): ReturnType<typeof lstatSync> => {
    try {
      return lstatSync(file);
    } catch {
      return undefined;
    }
  };
  const changed = files.filter(([file, text]) => !stat(file)?.isFile() || readText(file) !== text);
  const sources = new Set(inputs.map((file) => realpathSync(file)));
  const problems = changed.flatMap(([file]) => {
    const found = stat(file);
    if (!found) return [];
    if (found.isDirectory()) return `${file}: is a folder`;
    if (found.isFile() && sources.has(realpathSync(file)))
      return `${file}: is one of the files to import; choose another folder`;
    return force ? [] : `${file}: exists already; add --force to replace it`;
  });
  if (problems.length > 0) throw new InputError([...problems, 'nothing was written'].join('\n'));
  for (const [file, text] of changed) {
    // A link is replaced, and not followed out of the folder.
    if (stat(file)) rmSync(file);
    writeText(file, text, { flag: 'wx' });
  }
}
