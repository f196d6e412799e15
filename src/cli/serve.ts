import { constants } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { InvalidArgumentError, Option } from 'commander';
import type { ServeOptions } from '../app.js';
import { createLog, LOG_LEVELS } from '../ops/log.js';
import { logRejection } from '../runtime/user-code.js';
import { clusterDirOption, Command, configOption } from './options.js';

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError('A port is a number from 0 to 65535.');
  return Number(text);
}

export const command = new Command('serve')
  .description('serve admission reviews')
  .addOption(configOption().makeOptionMandatory())
  .option('--kubeconfig <file>', "default: the pod's credentials, never the ambient kubeconfig")
  .addOption(clusterDirOption())
  .option('--host <address>', 'default: every address in a pod, and 127.0.0.1 elsewhere')
  .option('--port <number>', 'HTTPS: /validate and /mutate', port, 9443)
  .option('--ops-port <number>', 'HTTP: /livez, /readyz, /metrics and /debug/scope', port, 8081)
  .addOption(new Option('--log-level <level>').choices(LOG_LEVELS).default('info'))
  .examples(
    'scopegate serve --config scopegate.yaml --cluster-dir ./cluster',
    'scopegate serve --config scopegate.yaml --kubeconfig ./kubeconfig --port 8443',
  )
  .action(run);

async function run({ logLevel, ...options }: ServeOptions & { logLevel: string }): Promise<void> {
  // Output that cannot be written ends the other commands, but must not end a replica.
  process.stdout.removeAllListeners('error');
  // V8 would otherwise put some of a review's objects straight into the old generation, and they keep the rest alive.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Little of a review survives a collection, so waking other threads to share the work costs more than the work.
  setFlagsFromString('--no-parallel-scavenge');
  const log = createLog(logLevel);
  const { serve } = await import('../app.js');
  // Before the first log line, since whoever reads it may send a signal at once.
  const signalled = new Promise<NodeJS.Signals>((resolve) =>
    process.on('SIGTERM', resolve).once('SIGINT', resolve),
  );
  const server = await Promise.race([serve({ ...options, log }), signalled]);
  if (typeof server === 'string') process.exit(128 + constants.signals[server]);
  // A promise that nobody awaits must not take admission down.
  process.on('unhandledRejection', (error) => logRejection(log, error));
  const signal = await signalled;
  log.info({ signal }, 'shutting down');
  // Ctrl-C means that a person is waiting, and that no endpoints need to catch up.
  await server.close(signal === 'SIGINT' ? { drainSeconds: 0 } : {});
  // The last lines get a moment to be read, but a stalled reader must not keep the process alive.
  setTimeout(() => process.exit(), 1000).unref();
}
