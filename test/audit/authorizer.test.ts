import { expect, test } from 'vitest';
import { sweep } from '../../src/audit/sweep.js';
import { configFrom } from '../../src/config/load.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import type { Dependencies } from '../../src/rules/dependencies.js';
import { Snapshot, SnapshotSource } from '../../src/rules/snapshot.js';
import { Scope } from '../../src/scope/scope.js';
import { binding, load, on, policy } from '../rules/documents.js';

test("the audit does not guess at an author's permissions, but asks about a named ServiceAccount", async () => {
  const asking = (name, who) => [
    policy(name, {
      matchConstraints: { resourceRules: [on('v1', 'configmaps')] },
      validations: [{ expression: `${who}.path('/').check('get').allowed()` }],
    }),
    binding(name),
  ];
  const { rules } = load(
    ...asking('author', 'authorizer'),
    ...asking('bot', "authorizer.serviceAccount('a', 'b')"),
  );
  const shop = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const cluster = new StaticCluster([
    shop,
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'x', namespace: 'shop' } },
  ]);
  const deps = {
    instance: 'scopegate',
    snapshots: new SnapshotSource(new Snapshot(rules)),
    scope: new Scope(configFrom({}), cluster),
    cluster,
    authorize: async () => ({ allowed: false }),
  } as unknown as Dependencies;

  const { violations, unread } = await sweep(deps, cluster, [shop]);
  expect(violations.map(({ message }) => message)).toEqual([expect.stringContaining('serviceAccount')]);
  expect(unread).toEqual([{ what: 'what rule author needs', problem: expect.stringContaining('who wrote') }]);
});
