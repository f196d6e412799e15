import type { Answer, ControlPlane } from './control-plane.js';
import { container, ownedBy, pathOf, workload, type Loose } from './workloads.js';

// A dense object is cheap to send and to store, and dear to parse: `{},` is three bytes of text and 64 of heap.

export const empties = (count: number): object[] => Array.from({ length: count }, () => ({}));

export const densePod = (terms: number, privileged = false): Loose => ({
  containers: [container('app', privileged)],
  affinity: {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: empties(terms) } },
  },
});

/** A privileged ReplicaSet with one Pod, whose verdict depends on it. It gives a dry run of another, which has it read. */
export async function plantViolator(
  plane: ControlPlane,
  namespace: string,
  name: string,
  terms: number,
): Promise<() => Promise<Answer>> {
  const set = await plane.must(
    'POST',
    pathOf(namespace, 'ReplicaSet'),
    workload('ReplicaSet', name, densePod(terms, true)),
  );
  const metadata = { name, labels: { app: name }, ownerReferences: ownedBy(set) };
  const spec = { containers: [container('app', true)] };
  await plane.must('POST', pathOf(namespace, 'Pod'), { metadata, spec });
  const another = { metadata: { ...metadata, name: 'another' }, spec };
  return () => plane.request('POST', `${pathOf(namespace, 'Pod')}?dryRun=All`, another);
}

/** Makes `count` calls, `atOnce` at a time, and counts their statuses. */
export async function flood(
  count: number,
  atOnce: number,
  call: () => Promise<number>,
): Promise<Record<number, number>> {
  const statuses: Record<number, number> = {};
  const worker = async (): Promise<void> => {
    while (count-- > 0) {
      const status = await call();
      statuses[status] = (statuses[status] ?? 0) + 1;
    }
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
  return statuses;
}
