// What `npm run test:node` runs inside the node's namespaces.
import { join } from 'node:path';
import { runChecks, timed } from '../checks.js';
import { buildImages, IMAGES } from './images.js';
import { furnish, STATE } from './isolation.js';
import { startNode } from './node.js';

const { checks, scale, keep, npmRegistry } = JSON.parse(process.env.NODE_TEST_PLAN ?? '{}');

process.on('uncaughtException', ({ message }) => {
  console.error(message);
  process.exit(1);
});

furnish();
const archives = await timed('the images are built', async () =>
  buildImages(join(STATE, 'images'), npmRegistry),
);
const { kubeconfig, port } = await timed('the node is ready', () => startNode(archives));
const target = { kubeconfig, image: IMAGES.current, releasedImage: IMAGES.released, ipv6Port: port, scale };
// The whole node goes, so the checks need not clean up.
const passed = await runChecks(checks, target, true);
if (!keep) process.exit(passed ? 0 : 1);
console.log(`The node runs until Ctrl-C. Inside it, the kubeconfig is ${kubeconfig}. To get in:`);
console.log(`  nsenter --all --wd --target $(pgrep -P $(pgrep -P ${process.env.NODE_TEST_PID} unshare))`);
