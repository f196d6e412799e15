import type { Logger } from 'pino';
import { sameVersion } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import { meetsAll, type Requirement } from '../kube/selector.js';
import type { KubeObject } from '../runtime/object.js';
import { malformed, type Checked } from './token.js';

/** Lists have slots of their own, so that namespaces full of junk cannot hold up one with a single licence. */
const SLOTS = { get: 6, list: 2 };
/** With more Secrets than this to fetch from one namespace, a list is quicker. */
const MOST_BY_NAME = 32;
const MOST_LOGGED_PER_LIST = 5;
const TIMEOUT_MS = 5000;

export type Installed = Checked & { secret: KubeObject };

/** A watch's metadata includes annotations, and `kubectl apply` keeps a copy of the data in one. */
export function identity({ metadata: { name, namespace, uid, resourceVersion } }: KubeObject): KubeObject {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace, uid, resourceVersion } };
}

interface Order {
  name: string;
  resolve(installed: Installed | undefined): void;
  reject(error: unknown): void;
}

/** Fetches and verifies each version of a licence Secret once, on few connections. Namespaces take turns. */
export class Fetcher {
  private readonly verified = new Map<string, Installed>();
  private readonly loading = new Map<string, Promise<Installed | undefined>>();
  private readonly waiting = new Map<string, Order[]>();
  private readonly busy = new Set<string>();
  private readonly free = { ...SLOTS };

  constructor(
    private readonly cluster: Cluster,
    private readonly labels: readonly Requirement[],
    private readonly verify: (token: Uint8Array) => Promise<Checked>,
    private readonly log: Logger,
  ) {}

  /** This version of the Secret, or a later one. Undefined if it has gone, or has lost its label. */
  load(secret: KubeObject): Installed | Promise<Installed | undefined> {
    const { namespace = '', name = '', uid, resourceVersion } = secret.metadata;
    const known = this.known(secret);
    if (known) return known;
    const version = `${namespace}/${name} ${uid} ${resourceVersion}`;
    let loading = this.loading.get(version);
    if (!loading) {
      const orders = this.waiting.get(namespace) ?? [];
      // The rest of a list's Secrets are ordered in the same turn.
      if (orders.length === 0) setImmediate(() => this.serve());
      this.waiting.set(namespace, orders);
      loading = new Promise<Installed | undefined>((resolve, reject) =>
        orders.push({ name, resolve, reject }),
      );
      this.loading.set(version, (loading = loading.finally(() => this.loading.delete(version))));
    }
    return loading;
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

  private serve(): void {
    for (const [namespace, orders] of this.waiting) {
      const by = orders.length > MOST_BY_NAME ? 'list' : 'get';
      if (this.free[by] === 0 || this.busy.has(namespace)) continue;
      const taken = orders.splice(0, by === 'list' ? orders.length : 1);
      this.waiting.delete(namespace);
      if (orders.length > 0) this.waiting.set(namespace, orders);
      this.free[by]--;
      this.busy.add(namespace);
      void (by === 'list' ? this.list(namespace) : this.get(namespace, taken[0]?.name ?? ''))
        .then(
          (found) => taken.forEach(({ name, resolve }) => resolve(found.get(name))),
          (error: unknown) => taken.forEach(({ reject }) => reject(error)),
        )
        .finally(() => {
          this.free[by]++;
          this.busy.delete(namespace);
          this.serve();
        });
    }
  }

  private async get(namespace: string, name: string): Promise<Map<string, Installed>> {
    const secret = await this.cluster.get(SECRETS, { namespace, name }, { timeoutMs: TIMEOUT_MS });
    if (!secret || !meetsAll(this.labels, secret.metadata.labels)) return new Map();
    return new Map([[name, this.known(secret) ?? this.logged(await this.check(secret))]]);
  }

  private async list(namespace: string): Promise<Map<string, Installed>> {
    const found = new Map<string, Installed>();
    let verified = 0;
    for await (const secret of this.cluster.list(SECRETS, { namespace, labels: this.labels })) {
      const known = this.known(secret);
      const installed = known ?? (await this.check(secret));
      if (!known && ++verified <= MOST_LOGGED_PER_LIST) this.logged(installed);
      found.set(secret.metadata.name ?? '', installed);
    }
    if (verified > MOST_LOGGED_PER_LIST)
      this.log.warn(
        { namespace, count: verified },
        'many Secrets have the licence label; most are not logged',
      );
    return found;
  }

  private async check(secret: KubeObject): Promise<Installed> {
    const encoded = (secret.data as Record<string, unknown> | undefined)?.license;
    const checked =
      typeof encoded === 'string'
        ? await this.verify(Buffer.from(encoded, 'base64'))
        : malformed('the Secret has no key named "license"');
    const installed = { ...checked, secret: identity(secret) };
    this.verified.set(keyOf(secret.metadata), installed);
    return installed;
  }

  private logged(installed: Installed): Installed {
    const secret = keyOf(installed.secret.metadata);
    if ('defect' in installed) this.log.warn({ secret, problem: installed.detail }, 'licence rejected');
    else {
      const { sub: customer, features } = installed.claims;
      this.log.info({ secret, customer, features }, 'licence verified');
    }
    return installed;
  }
}
