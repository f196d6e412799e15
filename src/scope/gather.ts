import { getHeapStatistics } from 'node:v8';
import { resourceName, type Resource } from '../kube/resources.js';
import type { KubeObject } from '../runtime/object.js';

/** For all the lists being read at once. Parsed, an object can take three times as much as its text. */
const BUDGET_BYTES = getHeapStatistics().heap_size_limit / 5;
/** A list up to this size never fails for what others hold. */
const SMALL_BYTES = 1 << 20;

let held = 0;

/** The items to `keep`, as an array. Tenants choose how much there is, so too much fails the call and not the replica. */
export async function gather(
  resource: Resource,
  items: AsyncIterable<KubeObject>,
  keep: (item: KubeObject) => Promise<boolean>,
  budgetBytes = BUDGET_BYTES,
): Promise<KubeObject[]> {
  const kept: KubeObject[] = [];
  let bytes = 0;
  try {
    for await (const item of items) {
      if (!(await keep(item))) continue;
      const { length } = JSON.stringify(item);
      bytes += length;
      held += length;
      if (held > budgetBytes && bytes > SMALL_BYTES)
        throw new Error(
          `the list of ${resourceName(resource)} is too large to hold; narrow it by a namespace or a selector`,
        );
      kept.push(item);
    }
    return kept;
  } finally {
    held -= bytes;
  }
}
