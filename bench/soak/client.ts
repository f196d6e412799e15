import { sleep } from '../../src/runtime/clock.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { eventually } from '../../test/support/eventually.js';
import { now, type History, type Payload } from './history.js';
import type { Random } from './random.js';
import { PATIENCE_MS } from './rig.js';
import { LABEL, labelled, write } from './workload.js';

const NAMESPACES = 4;
const MEAN_PAUSE_MS = 100;
const PAYLOADS: Payload[] = ['forbidden', 'forbidden', 'plain', 'premium'];

/** Does one thing at a time in namespaces that only it touches, so each write has one right answer. */
export class Client {
  private readonly namespaces: string[];
  private readonly absent: Set<string>;
  private written = 0;

  constructor(
    name: string,
    private readonly plane: ControlPlane,
    private readonly history: History,
    private readonly random: Random,
  ) {
    this.namespaces = Array.from({ length: NAMESPACES }, (_, index) => `${name}-${index}`);
    this.absent = new Set(this.namespaces);
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.step();
      await sleep(this.random.between(0, 2 * MEAN_PAUSE_MS), signal);
    }
  }

  private async step(): Promise<void> {
    // Every step draws the same numbers, whatever the cluster answered.
    const name = this.random.pick(this.namespaces);
    const payload = this.random.pick(PAYLOADS);
    const startsManaged = this.random.chance(0.5);
    const dice = this.random.between(0, 1);

    if (this.absent.has(name)) {
      if (!(await this.create(name, startsManaged))) return;
    } else if (dice < 0.005) {
      return this.delete(name);
    } else if (dice < 0.1) {
      await this.label(name, !this.history.labels[name]?.at(-1)?.on);
    }
    await this.write(name, payload);
  }

  private async label(name: string, on: boolean): Promise<void> {
    const began = now();
    await eventually(() => this.plane.label(name, labelled(on)), PATIENCE_MS);
    (this.history.labels[name] ??= []).push({ began, ended: now(), on });
  }

  /** False while its predecessor is still being deleted. */
  private async create(name: string, on: boolean): Promise<boolean> {
    const began = now();
    const created = await eventually(async () => {
      const { status, body } = await this.plane.request('GET', `/api/v1/namespaces/${name}`);
      // An earlier attempt may have worked although its answer was lost.
      if (status === 200) return { done: !body.metadata.deletionTimestamp };
      await this.plane.createNamespace(name, on ? { [LABEL]: 'true' } : {});
      return { done: true };
    }, PATIENCE_MS);
    if (!created.done) return false;
    (this.history.labels[name] ??= []).push({ began, ended: now(), on });
    return this.absent.delete(name);
  }

  private async delete(name: string): Promise<void> {
    await eventually(async () => {
      const { status } = await this.plane.request('DELETE', `/api/v1/namespaces/${name}`);
      return [200, 404, 409].includes(status);
    }, PATIENCE_MS);
    this.absent.add(name);
  }

  private async write(namespace: string, payload: Payload): Promise<void> {
    const name = `write-${this.written++}`;
    const began = now();
    const reply = await write(this.plane, namespace, payload, name);
    this.history.writes.push({ namespace, payload, began, ended: now(), ...reply });
    if (reply.outcome !== 'admitted' && reply.outcome !== 'stamped') return;
    // Only to keep the cluster small, so a failure does not matter.
    await this.plane.request('DELETE', `/api/v1/namespaces/${namespace}/configmaps/${name}`).catch(() => {});
  }
}
