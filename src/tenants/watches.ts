import type { Cache } from '../kube/cache.js';
import type { Cluster } from '../kube/cluster.js';
import { requirementsOf, selectorText } from '../kube/selector.js';
import { sleep } from '../runtime/clock.js';
import type { Scope } from '../scope/scope.js';
import { ScopedCache } from '../scope/scoped-cache.js';
import type { Watch } from './api.js';

const POLL_MS = 50;
const PATIENCE_MS = 5000;

/** Resolves once the first list is in or has failed, or when that takes long. */
export async function firstAnswer(
  cache: Pick<Cache, 'hasSynced' | 'problem'>,
  signal: AbortSignal,
): Promise<void> {
  for (let waited = 0; waited < PATIENCE_MS && !cache.hasSynced && !cache.problem; waited += POLL_MS)
    await sleep(POLL_MS, signal);
}

/** The watches of subscribers and controllers: one for each kind and selector, however many tenants there are. */
export class Watches {
  private readonly open = new Map<string, ScopedCache>();

  constructor(
    private readonly cluster: Cluster,
    private readonly scope: Scope,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves once the first list is in, and that of `namespace`. Until then it rejects with the cause, and can be asked again. */
  async get(watch: Watch, namespace = '', signal = this.signal): Promise<ScopedCache> {
    const { cluster, scope } = this;
    const resource = await cluster.resolve(watch);
    const query = { labels: requirementsOf(watch.selector), metadataOnly: watch.metadataOnly ?? false };
    const key = `${watch.apiVersion} ${watch.kind} ${selectorText(query.labels)} ${query.metadataOnly}`;
    const cache = this.open.get(key) ?? new ScopedCache({ cluster, scope, resource, query }, this.signal);
    this.open.set(key, cache);
    while (!cache.hasSynced || (scope.seemsManaged(namespace) && !cache.holds(namespace))) {
      signal.throwIfAborted();
      const problem = cache.problemIn(namespace);
      if (problem) throw new Error(problem);
      await sleep(POLL_MS, signal);
    }
    signal.throwIfAborted();
    return cache;
  }
}
