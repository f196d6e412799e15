import { sweep } from '../audit/sweep.js';
import { statusOf, type Violation } from '../audit/violations.js';
import { buildDependencies } from '../build-dependencies.js';
import type { Cluster } from '../kube/cluster.js';
import { parseSelector } from '../kube/parse-selector.js';
import { NAMESPACES } from '../kube/resources.js';
import { unservedResources } from '../rules/spelling/unserved.js';
import { InputError } from '../runtime/errors.js';
import type { Matcher } from '../scope/matcher.js';
import { contentOf, type Namespace } from '../scope/namespace.js';
import { Census } from '../unique/census.js';
import { ListedKeys } from '../unique/listed-keys.js';
import { exceptionsFor, unnameableHooks } from './audit/exceptions.js';
import { judgeHooks } from './audit/hooks.js';
import { hookTable, rollUpTable, summaryLine, totalsOf, wideTable } from './audit/tables.js';
import { loadConfiguration, withConfiguration, type ConfigurationOptions } from './configuration/load.js';
import { withValues } from './configuration/local.js';
import { quiet } from './connect.js';
import { append, Command, days, namespaceName } from './options.js';
import { asYaml, count, note, outputOption, print, type OutputOptions } from './output.js';

interface Options extends ConfigurationOptions, OutputOptions {
  selector?: string;
  allNamespaces?: boolean;
  exceptions?: boolean;
  days?: number;
}

const DEFAULT_DAYS = 14;

export const command = withValues(withConfiguration(new Command('audit')))
  .description('list the violations of existing objects and Helm hooks; exit 1 if any would be refused')
  .argument(
    '[namespace...]',
    'managed or not; default: every managed one',
    (text: string, earlier?: string[]) => append(namespaceName(text), earlier),
  )
  .option('-l, --selector <labels>', 'the namespaces with these labels, managed or not')
  .option('-A, --all-namespaces', 'every namespace that is not excluded, managed or not')
  .option('--exceptions', 'print a RuleException for each violator')
  .option('--days <number>', `how long those last (default: ${DEFAULT_DAYS})`, days)
  .addOption(outputOption(['table', 'wide']))
  .examples(
    'scopegate audit -A',
    'scopegate audit -A -f values.yaml',
    'scopegate audit shop billing -o wide',
    'scopegate audit -l team=retail --exceptions --days 14',
  )
  .action(run);

async function run(names: string[], options: Options): Promise<void> {
  if (names.length > 0 && (options.selector !== undefined || options.allNamespaces))
    throw new InputError('give either names of namespaces, or -l or -A');
  if (options.days && !options.exceptions) throw new InputError('--days goes with --exceptions');
  const { installation, cluster, warnings } = await loadConfiguration(options);
  const { deps } = buildDependencies(installation, cluster, quiet);
  const snapshot = deps.snapshots.current;
  const chosen = await (names.length > 0
    ? named(names, cluster)
    : selected(options, cluster, deps.scope.matcher));
  const namespaces = chosen.map(({ metadata }) => metadata.name);
  // A preview finds the duplicates between the namespaces that it is about, too.
  deps.keys = new ListedKeys(new Census(cluster, deps.scope.matcher, { assumed: new Set(namespaces) }));
  const unmanaged = chosen.flatMap((it) => (deps.scope.includes(it) ? [] : it.metadata.name));
  if (unmanaged.length > 0) {
    const subject =
      unmanaged.length === 1 ? `namespace "${unmanaged[0]}" is` : `${unmanaged.length} of the namespaces are`;
    note(`${subject} not managed; this is a preview of what labelling would find`);
  }
  if (names.length === 0 && namespaces.every((name) => name === deps.scope.matcher.own))
    note(
      `no tenant was audited: ${options.selector ? 'no namespace has those labels' : 'no namespace is managed; -A previews them all'}`,
    );
  if (!options.clusterDir) (await unservedResources(snapshot.rules, cluster)).forEach(note);

  const progress = (resource: string, judged: number): void => {
    if (process.stderr.isTTY) process.stderr.write(`\r\x1b[Kreading ${resource} (${judged} checked so far)`);
    else if (judged > 0 && judged % 500 === 0)
      process.stderr.write(`reading ${resource} (${judged} checked so far)\n`);
  };
  const oneByOne = names.length > 0;
  const { judged, violations, unread } = await sweep(deps, cluster, chosen, { oneByOne, progress });
  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  const hooks = await judgeHooks(deps, cluster, chosen, oneByOne);
  const all = [...violations, ...hooks.violations];

  if (options.exceptions) {
    const items = exceptionsFor(all, snapshot, cluster.clock.now(), options.days ?? DEFAULT_DAYS);
    print(options, { apiVersion: 'v1', kind: 'List', items }, () => asYaml(items));
    note(`${count(items.length, 'exception')}; give each its true reason before you commit it`);
  } else {
    const totals = totalsOf(violations);
    const report = {
      judged,
      preview: unmanaged.length > 0,
      namespaces,
      totals,
      violations: violations.map(rowOf),
      unread,
      hooks: {
        ...hooks,
        violations: hooks.violations.map((it) => ({ ...rowOf(it), ...it.hook })),
      },
    };
    const wide = options.output === 'wide';
    print(options, { ...report, warnings }, () =>
      [
        violations.length > 0 && `${wide ? wideTable(violations) : rollUpTable(totals)}\n`,
        hooks.violations.length > 0 && `${hookTable(hooks.violations, wide)}\n`,
        summaryLine(judged, violations),
        hooks.judged > 0 && summaryLine(hooks.judged, hooks.violations, 'Helm hook'),
      ]
        .filter(Boolean)
        .join('\n'),
    );
  }
  for (const { what, problem } of unread) note(`could not read ${what}: ${problem}`);
  for (const { what, problem } of hooks.unread) note(`did not check ${what}: ${problem}`);
  unnameableHooks(hooks.violations).forEach(note);
  const bare = violations.find(
    (it) => it.standing === 'tolerated' && it.object.kind === 'Pod' && !it.workload,
  );
  if (bare && !options.exceptions)
    note(
      `a Pod with no owner, such as ${bare.object.namespace}/${bare.object.name}, is tolerated only while it exists; creating it again needs an exception`,
    );
  const refused = !options.exceptions && all.some(({ action }) => action === 'Deny');
  process.exitCode = refused ? 1 : unread.length > 0 ? 2 : 0;
}

function rowOf(violation: Violation): object {
  const { object, rule, action, message, fields, exception, until } = violation;
  const { namespace, kind, name } = object;
  const standing = statusOf(violation);
  return { namespace, kind, name, rule, action, message, fields, standing, exception, until };
}

async function named(names: string[], cluster: Cluster): Promise<Namespace[]> {
  const chosen: Namespace[] = [];
  for (const name of new Set(names)) {
    const namespace = await cluster.get(NAMESPACES, { name });
    if (!namespace) throw new InputError(`namespace "${name}" does not exist`);
    chosen.push(contentOf(namespace));
  }
  return chosen;
}

async function selected(options: Options, cluster: Cluster, matcher: Matcher): Promise<Namespace[]> {
  const chosen: Namespace[] = [];
  const preview = options.allNamespaces || options.selector !== undefined;
  const query = { labels: options.selector ? parseSelector(options.selector) : [] };
  for await (const namespace of cluster.list(NAMESPACES, query)) {
    const { name = '', labels } = namespace.metadata;
    const managed = matcher.matches(name, labels);
    if (managed || (preview && matcher.reason(name) !== 'excluded')) chosen.push(contentOf(namespace));
  }
  return chosen;
}
