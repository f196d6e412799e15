import type { Cluster, Query, ReadOptions } from '../kube/cluster.js';
import { keyOf, SECRETS } from '../kube/resources.js';
import { identityOnly } from '../kube/trim.js';
import type { KubeObject } from '../runtime/object.js';
import type { Scope } from '../scope/scope.js';
import type { Fetcher, Installed } from './fetcher.js';
import { groupOf, MOST_ALIKE, type Reading } from './watched.js';

interface Found {
  /** Verified before, and grouped by what they have in common. */
  known: Map<string, Installed[]>;
  unknown: KubeObject[];
}

/**
 * The licences in scope that `query` finds right now. Each namespace has a promise, so that none waits for another.
 * Of known Secrets that are alike only a few are given, since every refusal that shares the list goes through them.
 */
export async function listLicenses(
  { cluster, scope, query }: { cluster: Cluster; scope: Scope; query: Query },
  fetcher: Fetcher,
  options?: ReadOptions,
): Promise<Promise<Reading>[]> {
  const byNamespace = new Map<string, Found>();
  const keys = new Set<string>();
  for await (const secret of cluster.list(SECRETS, query, options)) {
    const { namespace = '' } = secret.metadata;
    const found: Found = byNamespace.get(namespace) ?? { known: new Map(), unknown: [] };
    byNamespace.set(namespace, found);
    keys.add(keyOf(secret.metadata));
    const known = fetcher.known(secret);
    if (known) {
      const group = groupOf(known);
      const alike = found.known.get(group) ?? [];
      if (alike.length < MOST_ALIKE) found.known.set(group, [...alike, known]);
    } else found.unknown.push(identityOnly(secret));
  }
  if (query.namespace === undefined) fetcher.forgetAllBut(keys);

  return [...byNamespace].map(async ([namespace, { known, unknown }]) => {
    try {
      if (!(await scope.check(namespace, 'verdict', 'reader')).managed) return { installed: [], errors: [] };
    } catch (error) {
      return { installed: [], errors: [error] };
    }
    const results = [...(await fetcher.load(namespace, unknown)).values()];
    return {
      installed: [...known.values(), results.filter((result) => 'secret' in result)].flat(),
      errors: [...new Set(results.flatMap((result) => ('error' in result ? [result.error] : [])))],
    };
  });
}
