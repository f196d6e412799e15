import { formatted } from './check/formats.js';
import { exitCodeOf, startChecking, withCheckOptions, type CheckOptions } from './check/run.js';
import { judgeAll } from './check/verdict.js';
import { Command } from './options.js';
import { note, print } from './output.js';

export const command = withCheckOptions(new Command('check'))
  .description('check manifests without applying them; exit 0 admitted, 1 denied, 2 could not check')
  .examples(
    'scopegate check -n shop ./manifests',
    'scopegate check --config scopegate.yaml --cluster-dir ./cluster -n shop ./manifests',
    'helm template ./shop | scopegate check --config scopegate.yaml -',
  )
  .action(run);

async function run(files: string[], options: CheckOptions): Promise<void> {
  const { manifests, offline, judging, report: reportOn } = await startChecking(files, options);
  const report = await reportOn(await judgeAll(offline, manifests, judging));
  print(options, report, () => formatted(options.output, report.results, manifests, report));
  if (options.output !== 'json') report.notes.forEach(note);
  process.exitCode = exitCodeOf(report);
}
