import { schemasFor } from '../../build-gate.js';
import type { Cluster } from '../../kube/cluster.js';
import { spellingWarnings } from '../../rules/spelling/check.js';
import type { Loaded } from '../configuration/local.js';

export async function spellingOf({ installation, relabel }: Loaded, cluster: Cluster): Promise<string[]> {
  const warnings = await spellingWarnings(installation.snapshot.rules, schemasFor(installation, cluster));
  return warnings.map(relabel);
}
