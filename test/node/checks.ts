import { messageOf } from '../../src/runtime/errors.js';
import { debug, existing } from './checks/existing.js';
import { install, ipv6 } from './checks/install.js';
import { memory } from './checks/memory.js';
import { outage } from './checks/outage.js';
import { upgrade } from './checks/upgrade.js';
import { Cluster, HOME, type Target } from './cluster.js';
import { Release } from './release.js';

async function uninstall(_: Cluster, release: Release): Promise<void> {
  await release.ensure();
  await release.assertUninstallsCleanly();
}

/** In the order in which they run. One that cannot run on the target returns why. */
export const CHECKS = { upgrade, install, ipv6, existing, debug, outage, memory, uninstall };

export async function timed<T>(what: string, work: () => Promise<T>): Promise<T> {
  const began = performance.now();
  const result = await work();
  console.log(`  ${what} (${Math.round((performance.now() - began) / 1000)} s)`);
  return result;
}

async function describePods(cluster: Cluster): Promise<void> {
  for (const args of [
    ['get', 'pods', '--all-namespaces'],
    ['get', 'events', '-n', HOME, '--field-selector=type=Warning'],
    ['logs', '-n', HOME, '--selector=scopegate.dev/instance=scopegate', '--tail=10', '--prefix'],
  ])
    console.log((await cluster.kubectl(...args)).stdout);
}

/** Runs the named checks, or all, up to the first that fails. With `keep`, what they made stays. */
export async function runChecks(names: string[], target: Target, keep = false): Promise<boolean> {
  const cluster = await Cluster.connect(target);
  const release = new Release(cluster);
  if ((await cluster.request('GET', `/api/v1/namespaces/${HOME}`)).status !== 404)
    throw new Error(
      `the cluster has a namespace ${HOME} already, and these checks would break what is in it`,
    );

  async function runAll(): Promise<boolean> {
    await cluster.createNamespace(HOME, { 'pod-security.kubernetes.io/enforce': 'restricted' });
    for (const [name, check] of Object.entries(CHECKS)) {
      if (names.length > 0 && !names.includes(name)) continue;
      console.log(name);
      const began = performance.now();
      try {
        const skipped = await check(cluster, release);
        console.log(
          skipped
            ? `  SKIPPED: ${skipped}`
            : `  passed in ${Math.round((performance.now() - began) / 1000)} s`,
        );
      } catch (error) {
        console.log(`  FAILED: ${error instanceof Error ? error.stack : messageOf(error)}`);
        await describePods(cluster);
        return false;
      }
    }
    return true;
  }

  const interrupted = new Promise<boolean>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => resolve(false));
  });
  const passed = await Promise.race([runAll(), interrupted]);
  if (!keep) await cluster.cleanUp();
  return passed;
}
