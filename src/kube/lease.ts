import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { ApiServer } from './api-server.js';
import { hasStatus } from './http.js';
import { INSTANCE_LABEL } from './names.js';
import type { Resource } from './resources.js';

export const LEASES: Resource = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  plural: 'leases',
  namespaced: true,
};

export interface LeaseSpec {
  holderIdentity?: string;
  leaseDurationSeconds?: number;
  acquireTime?: string;
  renewTime?: string;
  leaseTransitions?: number;
}

export interface ElectionOptions {
  name: string;
  namespace: string;
  identity: string;
  leaseSeconds: number;
  /** Starts the leader's work. `term` aborts before anybody else can take the Lease. */
  lead(term: AbortSignal): void;
  /** Written with each renewal. */
  annotations(): Record<string, string>;
}

/** Leader election on a Lease. Expiry is judged by the local clock alone, so clocks need not agree. */
export class Election {
  private current: AbortController | undefined;
  private termTimer: NodeJS.Timeout | undefined;
  private seen = { record: '', at: 0 };

  constructor(
    private readonly api: ApiServer,
    private readonly options: ElectionOptions,
    private readonly log: Logger,
  ) {}

  /** Given while this replica leads. */
  get term(): AbortSignal | undefined {
    return this.current?.signal;
  }

  get leading(): boolean {
    return this.current !== undefined;
  }

  /** Resolves after `signal` aborts and the Lease is released. */
  async run(signal: AbortSignal): Promise<void> {
    let problem = '';
    signal.addEventListener('abort', () => this.endTerm(), { once: true });
    while (!signal.aborted) {
      try {
        await this.campaign(signal);
        problem = '';
      } catch (error) {
        if (!hasStatus(error, 409) && problem !== messageOf(error)) {
          problem = messageOf(error);
          this.log.warn({ problem }, 'cannot reach the Lease');
        }
      }
      await sleep(((this.options.leaseSeconds * 1000) / 7.5) * (0.8 + Math.random() * 0.4), signal);
    }
    await this.release().catch((error: unknown) =>
      this.log.warn({ problem: messageOf(error) }, 'Lease not released'),
    );
  }

  private get call(): { timeoutMs: number } {
    return { timeoutMs: Math.min((this.options.leaseSeconds * 1000) / 3, 3000) };
  }

  private async campaign(signal: AbortSignal): Promise<void> {
    const { name, namespace, identity, leaseSeconds } = this.options;
    const lease = await this.api.get(LEASES, this.options, this.call);
    const held = (lease?.spec ?? {}) as LeaseSpec;
    const began = performance.now();
    const ours = held.holderIdentity === identity;
    const record = `${held.holderIdentity} ${held.renewTime}`;
    // A deleted Lease may still have a holder who believes in it, so that waits out a term too.
    const vanished = !lease && this.seen.record !== '' && !this.leading;
    if (lease && record !== this.seen.record) this.seen = { record, at: began };
    if (vanished || (held.holderIdentity && !ours)) {
      this.endTerm();
      if (began - this.seen.at < (held.leaseDurationSeconds ?? leaseSeconds) * 1000) return;
    }
    if (signal.aborted) return;

    const now = new Date().toISOString().replace('Z', '000Z');
    const takeover = { acquireTime: now, leaseTransitions: (held.leaseTransitions ?? -1) + 1 };
    const next: KubeObject = {
      metadata: {
        name,
        namespace,
        resourceVersion: lease?.metadata.resourceVersion,
        labels: { [INSTANCE_LABEL]: name },
        annotations: this.options.annotations(),
      },
      spec: {
        holderIdentity: identity,
        leaseDurationSeconds: leaseSeconds,
        renewTime: now,
        ...(!ours && takeover),
      },
    };
    await (lease
      ? this.api.merge(LEASES, this.options, next, this.call)
      : this.api.create(LEASES, next, this.call));
    if (!signal.aborted) this.extendTerm(began + (leaseSeconds * 1000 * 2) / 3);
  }

  private extendTerm(until: number): void {
    clearTimeout(this.termTimer);
    this.termTimer = setTimeout(() => this.endTerm(), until - performance.now());
    if (this.current) return;
    this.current = new AbortController();
    setMaxListeners(0, this.current.signal);
    this.log.info({ identity: this.options.identity }, 'leading');
    this.options.lead(this.current.signal);
  }

  private endTerm(): void {
    clearTimeout(this.termTimer);
    if (!this.current) return;
    this.current.abort(new Error('no longer the leader'));
    this.current = undefined;
    this.log.info('no longer leading');
  }

  private async release(): Promise<void> {
    const lease = await this.api.get(LEASES, this.options, this.call);
    if (!lease || (lease.spec as LeaseSpec).holderIdentity !== this.options.identity) return;
    const patch = {
      metadata: { resourceVersion: lease.metadata.resourceVersion },
      spec: { holderIdentity: '' },
    };
    await this.api.merge(LEASES, this.options, patch, this.call);
  }
}
