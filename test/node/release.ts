import assert from 'node:assert/strict';
import { join } from 'node:path';
import { CHART } from '../support/chart.js';
import type { Answer } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { ROOT } from '../support/tools.js';
import { HOME, outputOf, until, type Cluster } from './cluster.js';

export const MANAGED = { 'scopegate.dev/managed': 'true' };
export const README_VALUES = ['-f', join(ROOT, 'examples/values.yaml')];

export function imageValues(image: string): string[] {
  const colon = image.lastIndexOf(':');
  return [
    `--set=image.repository=${image.slice(0, colon)}`,
    `--set-string=image.tag=${image.slice(colon + 1)}`,
  ];
}

export function assertDenied({ body }: Answer): void {
  assert.match(body.message ?? 'admitted', /denied the request.*privileged/s);
}

/** The Helm release `scopegate`. */
export class Release {
  private installed = false;

  constructor(private readonly cluster: Cluster) {}

  async helm(verb: string, ...args: string[]): Promise<void> {
    outputOf(await this.cluster.helm(verb, 'scopegate', '-n', HOME, ...args));
    this.installed = verb !== 'uninstall';
  }

  /** The README's install, unless an earlier check has done it. */
  async ensure(): Promise<void> {
    if (!this.installed)
      await this.helm(
        'install',
        CHART,
        '--create-namespace',
        ...README_VALUES,
        ...imageValues(this.cluster.target.image),
      );
    await this.healthy();
  }

  pods(): Promise<Answer['body'][]> {
    return this.cluster.settled(HOME, 'scopegate');
  }

  async exec(pod: string, ...command: string[]): Promise<string> {
    return outputOf(await this.cluster.kubectl('exec', '-n', HOME, pod, '--', ...command));
  }

  /** What `status` prints once it finds no problem. */
  async healthy(): Promise<string> {
    await this.pods();
    return until(() => this.exec('deploy/scopegate', 'scopegate', 'status', '--wait'));
  }

  /** Each replica's resident memory in MB: `VmRSS` is the present, and `VmHWM` the peak. */
  async memory(field: 'VmRSS' | 'VmHWM'): Promise<number[]> {
    const lines = (await this.pods()).map(({ metadata }) =>
      this.exec(metadata.name, 'grep', field, '/proc/1/status'),
    );
    return (await Promise.all(lines)).map((line) => Math.round((Number(/\d+/.exec(line)?.[0]) * 1024) / 1e6));
  }

  async assertNoRestart(): Promise<void> {
    for (const { metadata, status } of await this.pods()) {
      const [{ restartCount, lastState }] = status.containerStatuses;
      assert.equal(restartCount, 0, `${metadata.name} restarted: ${JSON.stringify(lastState)}`);
    }
  }

  async assertUninstallsCleanly(): Promise<void> {
    const kinds =
      'validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies,leases,secrets,configmaps,pods';
    const ours = async (): Promise<string[]> =>
      outputOf(await this.cluster.kubectl('get', '-n', HOME, kinds, '-o=name'))
        .split('\n')
        .filter((name) => name.includes('scopegate'));
    const before = await ours();
    for (const name of ['secret/scopegate-tls', 'lease.coordination.k8s.io/scopegate'])
      assert.ok(before.includes(name), `no ${name}`);
    await this.helm('uninstall');
    await eventually(async () => assert.deepEqual(await ours(), []), 90_000);
  }
}
