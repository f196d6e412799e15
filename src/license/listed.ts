import type { Cluster, Query, ReadOptions } from '../kube/cluster.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from '../scope/scope.js';
import { identity, type Fetcher } from './fetcher.js';
import type { Reading } from './watched.js';

/** The licences in scope that `query` finds right now. Each namespace has a promise, so that none waits for another. */
export async function listLicenses(
  { cluster, scope, query }: { cluster: Cluster; scope: Scope; query: Query },
  fetcher: Fetcher,
  options?: ReadOptions,
): Promise<Promise<Reading>[]> {
  const byNamespace = new Map<string, KubeObject[]>();
  const keys = new Set<string>();
  for await (const secret of cluster.list(SECRETS, query, options)) {
    const { namespace = '' } = secret.metadata;
    if (!byNamespace.has(namespace)) byNamespace.set(namespace, []);
    byNamespace.get(namespace)?.push(identity(secret));
    keys.add(keyOf(secret.metadata));
  }
  if (query.namespace === undefined) fetcher.forgetAllBut(keys);

  return [...byNamespace].map(async ([namespace, secrets]) => {
    try {
      if (!(await scope.check(namespace, 'verdict', 'reader')).managed) return { installed: [], errors: [] };
    } catch (error) {
      return { installed: [], errors: [error] };
    }
    const results = await Promise.allSettled(secrets.map((secret) => fetcher.load(secret)));
    return {
      installed: results.flatMap((result) => (result.status === 'fulfilled' ? (result.value ?? []) : [])),
      errors: results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : [])),
    };
  });
}
