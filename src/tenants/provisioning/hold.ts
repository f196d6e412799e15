import type { Config } from '../../config/schema.js';
import type { Cluster, ReadOptions } from '../../kube/cluster.js';
import { guessResource } from '../../kube/resources.js';
import type { Decision } from '../../rules/decide.js';
import { compileMatch, matchConstraintsSchema } from '../../rules/match.js';
import type { AdmissionRequest } from '../../rules/request.js';
import { PASSED } from '../../rules/result.js';
import type { Rule } from '../../rules/rule.js';
import { messageOf } from '../../runtime/errors.js';
import { READ_BUDGET_MS, type Scope } from '../../scope/scope.js';
import { conditionOf, MESSAGES, stateOf } from '../states.js';
import { readInventory } from './ownership.js';

const PODS = guessResource({ apiVersion: 'v1', kind: 'Pod' });

/** Has the API server send every new Pod. It passes them all: a hold is no verdict, so no report or exception sees one. */
export const HOLD_RULE: Rule = {
  name: 'tenants.holdPods',
  kind: 'hold',
  phase: 'validate',
  digest: 'tenants.holdPods',
  match: compileMatch(
    matchConstraintsSchema.parse({
      resourceRules: [
        {
          apiGroups: [''],
          apiVersions: ['v1'],
          operations: ['CREATE'],
          resources: ['pods'],
          scope: 'Namespaced',
        },
      ],
    }),
  ),
  readsNamespace: false,
  conditions: [],
  steps: [{ kind: 'validation', name: 'hold', run: () => PASSED }],
  actions: ['Deny'],
  failurePolicy: 'Fail',
};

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
  return async ({ namespace: name = '', userInfo }, { allowed, results }) => {
    if (!allowed || !results.some(({ rule, outcome }) => rule === HOLD_RULE && outcome === 'pass'))
      return undefined;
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
