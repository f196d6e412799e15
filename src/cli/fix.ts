import type { Manifest } from '../manifests/files.js';
import { originalOf, replaceFiles, type Original } from '../fix/files.js';
import { parseUnlessTemplate } from '../fix/helm.js';
import { rewrite } from '../fix/text/rewrite.js';
import { InputError } from '../runtime/errors.js';
import { readBytes, readStdinBytes } from '../runtime/text.js';
import { formatted } from './check/formats.js';
import { exitCodeOf, startChecking, withCheckOptions, type CheckOptions } from './check/run.js';
import { mendAll, type Outcome } from './fix/mend-all.js';
import { describe, entryOf, patchOf, summary } from './fix/report.js';
import { Command } from './options.js';
import { note, print } from './output.js';

interface Options extends CheckOptions {
  write?: boolean;
}

export const command = withCheckOptions(new Command('fix'))
  .description(
    'edit manifests so that they meet the rules; exit 0 all would be admitted, 1 some still denied, 2 could not run',
  )
  .option('--write', 'edit the files in place, as well as printing the diff')
  .examples(
    'scopegate fix --config scopegate.yaml ./manifests',
    'scopegate fix --config scopegate.yaml --write ./manifests',
    'helm template ./shop | scopegate fix --config scopegate.yaml - > fixed.yaml',
  )
  .action(run);

async function run(files: string[], options: Options): Promise<void> {
  const { output, write = false } = options;
  const isFilter = files.includes('-');
  if (isFilter && (output !== 'text' || (!write && files.some((it) => it !== '-'))))
    throw new InputError(
      `standard input goes to standard output, which leaves no room for ${output === 'text' ? 'the diff of other files; add --write' : `-o ${output}`}`,
    );
  const inputs: { original: Original; manifests: Manifest[]; isStdin: boolean }[] = [];
  const read = async (path: string): Promise<Manifest[]> => {
    const isStdin = path === '-';
    const original = isStdin
      ? originalOf('<stdin>', await readStdinBytes())
      : originalOf(path, readBytes(path));
    const manifests = parseUnlessTemplate(original.text, original.name);
    inputs.push({ original, manifests, isStdin });
    return manifests;
  };
  const checking = await startChecking(files, options, read, 'fix');
  const outcomes = await mendAll(checking);
  const outcomeOf = (manifest: Manifest): Outcome => outcomes.get(manifest) as Outcome;

  const results = inputs.map((input) => {
    const objects = input.manifests.map((it) => outcomeOf(it).object);
    return { ...input, fresh: rewrite(input.original.text, input.manifests, objects) };
  });
  const changes = results.flatMap(({ original, fresh, isStdin }) =>
    fresh && !isStdin ? { original, ...fresh } : [],
  );
  if (write) replaceFiles(changes);

  const isDone = write || isFilter;
  // Lines refer to the edited text if that was written or printed, and else to the original.
  const placed = results.flatMap(({ manifests, fresh }) =>
    manifests.map((manifest, at) => {
      const outcome = outcomeOf(manifest);
      const edited = isDone ? fresh?.manifests[at] : undefined;
      const { source, object } = edited ?? manifest;
      const verdict = { ...(edited ? outcome.after : outcome.before), line: source.line };
      return { source, verdict, entry: entryOf(outcome, source, object) };
    }),
  );
  const entries = placed.map(({ entry }) => entry);
  const report = await checking.report([...outcomes.values()].map(({ after }) => after));
  const notes = [...report.notes];
  if (changes.some(({ redacted }) => redacted))
    notes.push("the diff hides a Secret's lines, so it is no patch; use --write");
  if (entries.some(({ fixed }) => fixed.length > 0))
    notes.push(
      'a hardened app may need testing: the edits satisfy the rules, but it may rely on what they take away',
    );
  const diff = changes.map((it) => patchOf(it.original.name, it.diff)).join('');

  const piped = results.find(({ isStdin }) => isStdin);
  if (output === 'text')
    process.stdout.write(piped ? piped.original.encode(piped.fresh?.text ?? piped.original.text) : diff);
  else {
    const verdicts = placed.map(({ verdict }) => verdict);
    print(options, { ...report, results: entries, notes, diff }, () =>
      formatted(output, verdicts, placed, report),
    );
  }
  if (output !== 'json') {
    console.error([...entries.flatMap((it) => describe(it, isDone)), summary(entries, isDone)].join('\n'));
    notes.forEach(note);
  }
  process.exitCode = exitCodeOf(report);
}
