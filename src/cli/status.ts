import { InvalidArgumentError } from 'commander';
import { buildDependencies } from '../build-dependencies.js';
import { configFrom } from '../config/load.js';
import { LICENSE_LABEL } from '../license/checker.js';
import { summarize, type LicenseSummary } from '../license/summary.js';
import { readLiveStatus, untilInForce, withLiveStatus, type LiveStatus } from '../live/wait.js';
import { graceOf } from '../ops/checks.js';
import { readReplicas, readStatus, type Status } from '../ops/status.js';
import { InputError } from '../runtime/errors.js';
import { withLocal } from './configuration/local.js';
import { connect, quiet, withKubeconfig, type ClusterOptions } from './connect.js';
import { Command, configOption, instanceName, namespaceName } from './options.js';
import { count, fields, outputOption, print, type OutputOptions } from './output.js';

interface Options extends ClusterOptions, OutputOptions {
  config?: string;
  namespace?: string;
  instance?: string;
  wait?: boolean;
  timeout: number;
}

export const command = withKubeconfig(new Command('status').addOption(configOption()))
  .description("show the installation's health; exit 1 if something is wrong")
  .argument('[ops-url...]', "replicas' ops URLs, to compare their digests")
  .option(
    '-n, --namespace <name>',
    "Scopegate's namespace, without --config (default: scopegate-system)",
    namespaceName,
  )
  .option(
    '--instance <[namespace/]name>',
    'its instance name, without --config (default: scopegate)',
    instanceName,
  )
  .option('--wait', 'first wait until every replica and the registration have the live policies')
  .option('--timeout <duration>', 'how long --wait may take, such as 30s or 2m', duration, 60)
  .addOption(outputOption())
  .examples(
    'scopegate status',
    'scopegate status --wait --timeout 30s',
    'scopegate status http://127.0.0.1:8081 http://127.0.0.1:8082',
  )
  .action(run);

/** In seconds. */
function duration(text: string): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)([sm]?)$/.exec(text) ?? [];
  if (!amount) throw new InvalidArgumentError('It must look like 30s or 2m.');
  return Number(amount) * (unit === 'm' ? 60 : 1);
}

async function run(urls: string[], options: Options): Promise<void> {
  const { installation } = options.config ? await withLocal({ config: options.config }, (it) => it) : {};
  const [instance, namespace = options.namespace] = options.instance?.split('/').toReversed() ?? [];
  if (options.namespace && options.namespace !== namespace)
    throw new InputError('--namespace and --instance name different namespaces; give it once');
  const config = installation?.config ?? configFrom({ namespace, instance });
  const cluster = await connect(options);
  // Without --wait, one who may not list ConfigMaps still gets the rest.
  const live = await (options.wait
    ? untilInForce(cluster, config, options.timeout * 1000)
    : readLiveStatus(cluster, config).catch(() => undefined));
  const read = await readStatus(cluster, config, installation !== undefined);
  const status = withLiveStatus(read, live, options.wait ? options.timeout : undefined);
  // The leader's note is as old as its last renewal, so the Secrets are read when the keys are at hand.
  const { checker } = installation ? buildDependencies(installation, cluster, quiet) : {};
  const licenses = await checker?.readLive().catch(() => undefined);
  if (checker && licenses) status.license = summarize(licenses, checker.asOf);
  if (status.license?.licensed === false) status.problems.push(`no valid licence: ${status.license.note}`);
  const grace = graceOf(status.license, cluster.clock.now());
  status.problems = [...new Set([...status.problems, ...grace])];
  if (urls.length > 0) await readReplicas(urls, status);
  print(options, status, () => describe(status, grace.length > 0));
  process.exitCode = status.problems.length > 0 ? 1 : 0;
}

function describe(status: Status & { live?: LiveStatus }, inGrace: boolean): string {
  const { leader, namespaces, license, certificateExpires, replicas, digestsAgree, live, problems } = status;
  const phases = Object.entries(namespaces.phases).filter(([, amount]) => amount > 0);
  const managed =
    namespaces.managed === null ? 'scope unknown without --config' : `${namespaces.managed} managed`;
  return fields({
    Instance: `${status.instance} in ${status.namespace}`,
    Leader: leader ? `${leader.identity} (renewed ${leader.renewedSecondsAgo} s ago)` : 'none',
    Registration: status.registration.map(
      ({ kind, entries }) => `${kind}: ${entries ? entries.join(', ') || 'no entries' : 'absent'}`,
    ),
    Namespaces: `${managed}${phases.length > 0 ? `; tenants: ${phases.map(([phase, n]) => `${n} ${phase}`).join(', ')}` : ''}`,
    Policies:
      live &&
      `${count(live.sources.length, 'ConfigMap')}; ${live.pending.join('; ') || `settled on ${count(live.replicas.length, 'replica')}`}`,
    Licence: license ? describeLicense(license, inGrace) : 'not configured',
    Certificate: certificateExpires ? `expires ${certificateExpires}` : 'unknown',
    Replicas: replicas?.map(({ url, report, problem }) =>
      report
        ? `${url}: ${report.ready ? 'ready' : 'not ready'}, watch ${report.watch.stale ? 'stale' : 'fresh'}, scope ${report.digests.scope}, config ${report.digests.config}`
        : `${url}: ${problem}`,
    ),
    Digests:
      digestsAgree === undefined
        ? undefined
        : `${digestsAgree ? 'agree' : 'differ'} on ${count(replicas?.filter(({ report }) => report).length ?? 0, 'replica')}`,
    Notes: status.notes,
    Problems: problems.length > 0 ? problems : 'none',
  });
}

function describeLicense(license: LicenseSummary, inGrace: boolean): string[] {
  const { licensed, expires, features, note, secrets } = license;
  const term = `${inGrace ? 'in its grace period since' : 'valid until'} ${expires}`;
  return [
    ...(licensed ? [`${term}; features: ${features.join(', ') || 'none'}`] : []),
    ...(note ? [note] : []),
    ...(secrets.length > 0 ? [] : [`no Secret in scope has the label ${LICENSE_LABEL}=<product>`]),
    ...secrets.map(
      (it) => `Secret ${it.secret}: ${it.problem ?? `${it.state}, ${it.tier}, for ${it.customer}`}`,
    ),
  ];
}
