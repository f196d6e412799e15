import type { Logger } from 'pino';
import { sameVersion } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import { meetsAll, type Requirement } from '../kube/selector.js';
import { identityOnly } from '../kube/trim.js';
import type { KubeObject } from '../runtime/object.js';
import { malformed, type Checked } from './token.js';

/** Lists have slots of their own, so that namespaces full of junk cannot hold up one with a single licence. */
const SLOTS = { get: 6, list: 2 };
/** With more Secrets than this to fetch from one namespace, a list is quicker. */
const MOST_BY_NAME = 32;
const MOST_LOGGED = 5;
const TIMEOUT_MS = 5000;

export type Installed = Checked & { secret: KubeObject };

/** By name. A Secret that has gone, or has lost its label, is left out. */
type Fetched = Map<string, Installed | { error: unknown }>;

/** All that is asked of one namespace until its turn comes. A tenant chooses how much, so a Secret has no promise. */
interface Batch {
  wanted: KubeObject[];
  fetched: Promise<Fetched>;
  resolve(fetched: Fetched): void;
}

function newBatch(): Batch {
  let resolve!: Batch['resolve'];
  return { wanted: [], fetched: new Promise((it) => (resolve = it)), resolve };
}

/** Fetches and verifies each version of a licence Secret once, on few connections. Namespaces take turns. */
export class Fetcher {
  private readonly verified = new Map<string, Installed>();
  private readonly waiting = new Map<string, Batch>();
  private readonly busy = new Set<string>();
  private readonly free = { ...SLOTS };

  constructor(
    private readonly cluster: Cluster,
    private readonly labels: readonly Requirement[],
    private readonly verify: (token: Uint8Array) => Promise<Checked>,
    private readonly log: Logger,
  ) {}

  /** These versions of a namespace's Secrets, or later ones. It never rejects. */
  async load(namespace: string, secrets: readonly KubeObject[]): Promise<Fetched> {
    const { known, unknown } = this.sift(secrets);
    if (unknown.size === 0) return known;
    const batch = this.waiting.get(namespace) ?? newBatch();
    this.waiting.set(namespace, batch);
    for (const secret of unknown.values()) batch.wanted.push(secret);
    this.serve();
    const fetched = await batch.fetched;
    for (const name of unknown.keys()) {
      const result = fetched.get(name);
      if (result) known.set(name, result);
    }
    return known;
  }

  forget(key: string): void {
    this.verified.delete(key);
  }

  forgetAllBut(keys: ReadonlySet<string>): void {
    for (const key of this.verified.keys()) if (!keys.has(key)) this.forget(key);
  }

  /** This very version of the Secret, if it has been verified. */
  known(secret: KubeObject): Installed | undefined {
    const known = this.verified.get(keyOf(secret.metadata));
    return sameVersion(known?.secret, secret) ? known : undefined;
  }

  private sift(secrets: readonly KubeObject[]): { known: Fetched; unknown: Map<string, KubeObject> } {
    const [known, unknown] = [new Map() as Fetched, new Map<string, KubeObject>()];
    for (const secret of secrets) {
      const installed = this.known(secret);
      if (installed) known.set(nameOf(secret), installed);
      else unknown.set(nameOf(secret), secret);
    }
    for (const name of unknown.keys()) known.delete(name);
    return { known, unknown };
  }

  private serve(): void {
    for (const [namespace, batch] of this.waiting) {
      const by = batch.wanted.length > MOST_BY_NAME ? 'list' : 'get';
      if (this.free[by] === 0 || this.busy.has(namespace)) continue;
      this.waiting.delete(namespace);
      this.free[by]--;
      this.busy.add(namespace);
      void this.fetch(namespace, batch.wanted).then((fetched) => {
        batch.resolve(fetched);
        this.free[by]++;
        this.busy.delete(namespace);
        this.serve();
      });
    }
  }

  private async fetch(namespace: string, wanted: readonly KubeObject[]): Promise<Fetched> {
    // The batch before this one may have brought some of them.
    const { known: fetched, unknown } = this.sift(wanted);
    let verified = 0;
    const take = async (secret: KubeObject): Promise<void> => {
      const name = nameOf(secret);
      if (!unknown.has(name)) return;
      const known = this.known(secret);
      const installed = known ?? (await this.check(secret, unknown.get(name)));
      if (!known && ++verified <= MOST_LOGGED) this.report(installed);
      fetched.set(name, installed);
    };
    try {
      if (unknown.size > MOST_BY_NAME) {
        for await (const secret of this.cluster.list(SECRETS, { namespace, labels: this.labels }))
          await take(secret);
      } else {
        for (const name of unknown.keys()) {
          await this.cluster.get(SECRETS, { namespace, name }, { timeoutMs: TIMEOUT_MS }).then(
            (secret) => (secret && meetsAll(this.labels, secret.metadata.labels) ? take(secret) : undefined),
            (error: unknown) => fetched.set(name, { error }),
          );
        }
      }
    } catch (error) {
      const failure = { error };
      for (const name of unknown.keys()) if (!fetched.has(name)) fetched.set(name, failure);
    }
    if (verified > MOST_LOGGED)
      this.log.warn(
        { namespace, count: verified },
        'many Secrets have the licence label; most are not logged',
      );
    return fetched;
  }

  /** It keeps `wanted` if that is the same version, so that nothing is held twice. */
  private async check(secret: KubeObject, wanted: KubeObject | undefined): Promise<Installed> {
    const encoded = (secret.data as Record<string, unknown> | undefined)?.license;
    const checked =
      typeof encoded === 'string'
        ? await this.verify(Buffer.from(encoded, 'base64'))
        : malformed('the Secret has no key named "license"');
    const installed = {
      secret: wanted && sameVersion(wanted, secret) ? wanted : identityOnly(secret),
      ...checked,
    };
    this.verified.set(keyOf(installed.secret.metadata), installed);
    return installed;
  }

  private report(installed: Installed): void {
    const secret = keyOf(installed.secret.metadata);
    if ('defect' in installed) this.log.warn({ secret, problem: installed.detail }, 'licence rejected');
    else {
      const { sub: customer, features } = installed.claims;
      this.log.info({ secret, customer, features }, 'licence verified');
    }
  }
}

const nameOf = ({ metadata }: KubeObject): string => metadata.name ?? '';
