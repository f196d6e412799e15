#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { messageOf } from '../runtime/errors.js';
import { inPackage } from '../runtime/package.js';
import { oneLine } from '../runtime/text.js';
import { paint } from './output.js';

/** Only the command that is run is loaded, so that a replica does not carry the others. */
const COMMANDS = new Map<string, () => Promise<(program: Command) => void>>([
  ['serve', async () => (await import('./serve.js')).addServe],
  ['check', async () => (await import('./check.js')).addCheck],
  ['test', async () => (await import('./test.js')).addTest],
  ['explain', async () => (await import('./explain.js')).addExplain],
  ['status', async () => (await import('./status.js')).addStatus],
  ['audit', async () => (await import('./audit.js')).addAudit],
  ['registration', async () => (await import('./registration.js')).addRegistration],
  ['license', async () => (await import('./license.js')).addLicense],
]);

const { version } = JSON.parse(readFileSync(inPackage('package.json'), 'utf8')) as { version: string };

const program = new Command('scopegate')
  .description('An admission webhook for the Kubernetes namespaces that a label selects.')
  .version(version)
  .showHelpAfterError('(add --help for usage)')
  .exitOverride()
  .addHelpText(
    'after',
    `
Examples:
  scopegate serve --config scopegate.yaml --kubeconfig ~/.kube/config
  helm template ./shop | scopegate check --config scopegate.yaml -
  scopegate explain shop

Exit status: 0 all is well, 1 the answer is no, 2 the command could not be carried out.`,
  );
const named = COMMANDS.get(process.argv[2] ?? '');
for (const load of named ? [named] : COMMANDS.values()) (await load())(program);

// A reader that stops early, as `head` does, is no error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    const bug = error instanceof TypeError || error instanceof ReferenceError;
    const lines = bug ? [String(error.stack)] : messageOf(error).split('\n');
    for (const line of lines) console.error(`${paint('red', 'error:', process.stderr)} ${oneLine(line)}`);
    process.exitCode = 2;
  }
}
// Users' modules may have left timers behind.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
