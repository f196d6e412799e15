import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Argument, Command } from 'commander';
import { messageOf } from '../../src/runtime/errors.js';
import { requireTools, ROOT } from '../support/tools.js';
import { CHECKS, runChecks } from './checks.js';
import { isolated, obstacle } from './machine/isolation.js';
import { fetchPrograms, must, RELEASED } from './machine/programs.js';

const program = new Command('npm run test:node --')
  .description('Runs the image and the chart as Pods: on a node of its own, or on a test cluster of yours.')
  .addArgument(new Argument('[checks...]', 'which to run; all by default').choices(Object.keys(CHECKS)))
  .option('--kubeconfig <file>', 'of a kind or k3d cluster that you can spare')
  .option('--image <name:tag>', 'with --kubeconfig: the image of this checkout, which that cluster can run')
  .option(
    '--released-image <name:tag>',
    `with --kubeconfig: the image of commit ${RELEASED}, to upgrade from`,
  )
  .option('--scale <fraction>', 'how much of the full hoard the memory check stores', Number, 1)
  .option('--keep', 'leave what the checks made, and the node running until Ctrl-C')
  .parse();
const { kubeconfig, image, releasedImage, scale, keep } = program.opts();
const checks = program.args;

async function onYourCluster(): Promise<number> {
  if (!kubeconfig || !image) program.error('--kubeconfig and --image need each other; neither has a default');
  // npm runs scripts in the project's folder.
  const file = resolve(process.env.INIT_CWD ?? '', kubeconfig);
  if (!existsSync(file)) program.error(`${file}: no such file`);
  for (const name of [image, releasedImage ?? image])
    if (!/^[^@]+:[\w.-]+$/.test(name)) program.error(`"${name}": give an image as NAME:TAG`);
  requireTools(['kubectl', 'helm']);
  return (await runChecks(checks, { kubeconfig: file, image, releasedImage, scale }, keep)) ? 0 : 1;
}

function onItsOwnNode(): Promise<number> {
  const why = obstacle();
  if (why)
    program.error(`Cannot start a node: ${why}. To use a cluster of yours, give --kubeconfig and --image.`);
  fetchPrograms();
  const plan = { checks, scale, keep, npmRegistry: must('npm', ['config', 'get', 'registry']) };
  return isolated([process.execPath, '--import=tsx', join(ROOT, 'test/node/machine/inside.ts')], {
    PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
    KUBEBUILDER_ASSETS: process.env.KUBEBUILDER_ASSETS,
    TSX_DISABLE_CACHE: '1',
    NODE_TEST_PLAN: JSON.stringify(plan),
    NODE_TEST_PID: String(process.pid),
  });
}

if (!(scale > 0 && scale <= 1)) program.error('--scale must be over 0, and at most 1');
try {
  const yours = [kubeconfig, image, releasedImage].some((option) => option !== undefined);
  process.exit(await (yours ? onYourCluster() : onItsOwnNode()));
} catch (error) {
  program.error(messageOf(error));
}
