import type { Config } from '../../config/schema.js';
import type { Cluster, ReadOptions } from '../../kube/cluster.js';
import type { Decision } from '../../rules/decide.js';
import type { AdmissionRequest } from '../../rules/request.js';
import { isPods, PODS } from '../../rules/workloads/kinds.js';
import { messageOf } from '../../runtime/errors.js';
import { READ_BUDGET_MS, type Scope } from '../../scope/scope.js';
import { conditionOf, MESSAGES, stateOf } from '../states.js';
import { readInventory } from './ownership.js';

export async function hasPods(cluster: Cluster, namespace: string, options?: ReadOptions): Promise<boolean> {
  for await (const _ of cluster.list(PODS, { namespace, metadataOnly: true }, options)) return true;
  return false;
}

/** Says why a Pod must wait, if it must. It reads live, since a cache may still show an earlier namespace of that name. */
export function podHolds(
  { instance, namespace: own }: Config,
  cluster: Cluster,
  scope: Scope,
): (request: AdmissionRequest, decision: Decision) => Promise<string | undefined> {
  return async (request, { allowed, skipped }) => {
    const { namespace: name = '', userInfo, operation, subResource } = request;
    if (!allowed || !isPods(request.resource) || operation !== 'CREATE' || subResource) return undefined;
    // Where no rule matched, nobody has asked yet whether the namespace is managed.
    if (skipped && !(skipped === 'no-rules' && (await scope.check(name)).managed)) return undefined;
    // A template may itself be a Pod.
    if (name === own || userInfo.username === `system:serviceaccount:${own}:${instance}`) return undefined;
    const wait = `Pods in namespace "${name}" must wait until Scopegate has applied its templates`;
    try {
      const namespace = await scope.content(name);
      const { stage } = readInventory(namespace, instance);
      const state = stateOf(namespace, instance);
      if (!scope.includes(namespace) || stage !== 'Pending' || state === 'Active') return undefined;
      if (await hasPods(cluster, name, { timeoutMs: READ_BUDGET_MS })) return undefined;
      const condition = state === 'Removed' ? undefined : conditionOf(namespace, instance);
      return `${wait}. ${condition?.message ?? MESSAGES.Discovered}`;
    } catch (error) {
      if (stateOf(scope.cache.get(name), instance) === 'Active') return undefined;
      return `${wait}, and it cannot tell whether they need to: ${messageOf(error)}`;
    }
  };
}
