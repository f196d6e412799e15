#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { messageOf } from '../runtime/errors.js';
import { oneLine } from '../runtime/text.js';
import { addAudit } from './audit.js';
import { addCheck } from './check.js';
import { addExplain } from './explain.js';
import { addLicense } from './license.js';
import { paint } from './output.js';
import { addRegistration } from './registration.js';
import { addServe } from './serve.js';
import { addStatus } from './status.js';
import { addTest } from './test.js';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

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
for (const add of [addServe, addCheck, addTest, addExplain, addStatus, addAudit, addRegistration, addLicense])
  add(program);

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
