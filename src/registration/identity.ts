import type { Logger } from 'pino';
import type { Config } from '../config/schema.js';
import { sleep } from '../runtime/clock.js';
import { InputError, messageOf } from '../runtime/errors.js';
import {
  expiryOf,
  flawOf,
  hostNames,
  needsRenewal,
  pemBlocks,
  renew,
  type Material,
} from './certificates.js';
import type { Store, Stored } from './stores.js';

const TOLERATED_FAILURES = 2;

export interface IdentityOptions {
  config: Config;
  store: Store;
  log: Logger;
  /** Whether the API server accepts certificates from these CAs. */
  trusts(cas: readonly string[]): boolean;
  /** Given while this replica is the one that renews. */
  term(): AbortSignal | undefined;
  serve(material: Material): void;
}

const same = (a: Partial<Material> | undefined, b: Partial<Material>): boolean =>
  a?.['tls.crt'] === b['tls.crt'] && a?.['ca.crt'] === b['ca.crt'] && a?.['tls.key'] === b['tls.key'];

/** The certificate that this replica serves. It moves to a new one only once the API server trusts that. */
export class Identity {
  /** Once true it stays so: wiping the registration must not take every replica out of service. */
  accepted = false;
  problem: string | undefined = 'not loaded yet';
  private serving: Material | undefined;
  private latest: Material | undefined;
  private checkedAt = 0;
  private readonly names: string[];

  constructor(private readonly options: IdentityOptions) {
    const { config } = options;
    const names = hostNames(config);
    // Somebody else's certificate needs only the name that the API server calls.
    this.names = config.tls.mode === 'managed' ? names : config.registration ? names.slice(0, 1) : [];
  }

  /** The CAs that this replica needs in the bundle. */
  get cas(): string[] {
    return [
      ...new Set([this.serving, this.latest].flatMap((material) => pemBlocks(material?.['ca.crt'] ?? ''))),
    ];
  }

  get expiry(): number | undefined {
    return this.serving && expiryOf(this.serving['tls.crt']);
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        this.adopt();
        await this.refresh(signal);
        failures = 0;
        this.problem = undefined;
      } catch (error) {
        failures++;
        // Files caught half written look wrong for a moment.
        if (failures > TOLERATED_FAILURES) this.complain(messageOf(error));
      }
      const pause = this.accepted ? 500 : 100;
      await sleep(failures > TOLERATED_FAILURES ? 1500 : pause, signal);
    }
  }

  /** Takes up what the store holds, and mends or renews it if it is ours to manage. */
  async refresh(signal: AbortSignal): Promise<void> {
    const { config, store } = this.options;
    const now = Date.now();
    const stored = store.read();
    if (!stored || (same(this.latest, stored.material) && now - this.checkedAt < 2000)) return;
    const flaw = flawOf(stored.material, this.names, now);
    if (!flaw) {
      this.latest = stored.material as Material;
      this.checkedAt = now;
      this.adopt();
    }
    if (config.tls.mode === 'files') {
      if (flaw) throw new InputError(`${store.place}: ${flaw}`);
      return;
    }
    // A replica with nothing to serve cannot wait for a leader, which may have another configuration.
    const term = this.options.term() ?? (flaw && !this.accepted ? signal : undefined);
    if (term && (flaw || needsRenewal(stored.material as Material, config.tls, now)))
      await this.replace(stored, term);
  }

  private complain(problem: string): void {
    const { log, store } = this.options;
    if (problem !== this.problem) log.warn({ store: store.place, problem }, 'cannot load the certificate');
    this.problem = problem;
  }

  private async replace(stored: Stored, term: AbortSignal): Promise<void> {
    const { config, store, log } = this.options;
    await stored.replace(await renew(stored.material, this.names, config.tls, Date.now()), term);
    log.debug({ store: store.place }, 'certificate issued');
    // Time for the write, ours or a rival's, to come back through the watch.
    this.checkedAt = 0;
    await sleep(100, term);
  }

  private adopt(): void {
    const { latest, serving, options } = this;
    if (!latest || (this.accepted && same(serving, latest))) return;
    const trusted = options.trusts(pemBlocks(latest['ca.crt']));
    if (!same(serving, latest) && (trusted || !this.accepted || flawOf(serving ?? {}, [], Date.now()))) {
      options.serve(latest);
      this.serving = latest;
      options.log.info(
        { expires: new Date(expiryOf(latest['tls.crt'])).toISOString() },
        'serving a certificate',
      );
    }
    this.accepted ||= trusted;
  }
}
