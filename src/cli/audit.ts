import type { Command } from 'commander';
import { Auditor } from '../audit/auditor.js';
import { buildGate } from '../installation.js';
import { NAMESPACES } from '../kube/resources.js';
import { unservedResources } from '../rules/unserved.js';
import { InputError } from '../runtime/errors.js';
import type { Namespace } from '../scope/namespace.js';
import { loadConfiguration, withConfiguration, type ConfigurationOptions } from './configuration/load.js';
import { examples, namespaceName, quiet } from './options.js';
import { count, note, outputOption, print, table, type OutputOptions } from './output.js';

export function addAudit(program: Command): void {
  withConfiguration(program.command('audit'))
    .description('list existing objects that the rules would refuse; exit 1 if there are any')
    .argument('[namespace]', 'even one that is not managed yet; default: every managed one', namespaceName)
    .addOption(outputOption('table'))
    .addHelpText('after', examples('scopegate audit', 'scopegate audit shop --config scopegate.yaml -o json'))
    .action(run);
}

async function run(name: string | undefined, options: ConfigurationOptions & OutputOptions): Promise<void> {
  const { installation, cluster, warnings } = await loadConfiguration(options);
  const { gate } = buildGate(installation, cluster, quiet);
  const namespace =
    name === undefined ? undefined : ((await cluster.get(NAMESPACES, { name })) as Namespace | undefined);
  if (name !== undefined && !namespace) throw new InputError(`namespace "${name}" does not exist`);
  if (!namespace) await gate.scope.listOnce();
  const preview = namespace !== undefined && !gate.scope.includes(namespace);
  if (preview)
    note(`namespace "${name}" is not managed; this is a preview of what would be found if it were`);
  if (!options.clusterDir)
    (await unservedResources(gate.snapshots.current.rules, cluster)).forEach((text) => note(text));

  const progress = (resource: string, judged: number): void => {
    const text = `reading ${resource} (${judged} judged so far)`;
    process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${text}` : `${text}\n`);
  };
  const report = await new Auditor(gate, cluster).run(namespace, { progress });
  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');

  const violations = report.violations.flatMap(({ object: { kind = '', metadata }, findings }) =>
    findings.map(({ rule, action, message }) => ({
      namespace: metadata.namespace ?? '',
      kind,
      name: metadata.name ?? '',
      rule,
      action,
      message,
    })),
  );
  const { judged, unread } = report;
  print(options, { judged, preview, violations, unread, warnings }, () => {
    const rows = violations.map((it) => [
      it.namespace,
      `${it.kind}/${it.name}`,
      it.rule,
      it.action,
      it.message,
    ]);
    const listing =
      rows.length > 0 ? `${table([['NAMESPACE', 'OBJECT', 'RULE', 'ACTION', 'MESSAGE'], ...rows])}\n\n` : '';
    return `${listing}${count(judged, 'object')} judged, ${count(violations.length, 'violation')}`;
  });
  for (const { what, problem } of unread) note(`could not read ${what}: ${problem}`);
  process.exitCode = violations.some(({ action }) => action === 'Deny') ? 1 : unread.length > 0 ? 2 : 0;
}
