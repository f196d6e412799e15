import { expect, test } from 'vitest';
import { targetsOf } from '../../src/audit/targets.js';
import { Snapshot } from '../../src/rules/snapshot.js';
import { binding, load, on, policy } from '../rules/documents.js';

test('a rule on everything audits no kind that cannot be written, and no Event', async () => {
  const spec = {
    matchConstraints: { resourceRules: [on('*/*', '*')] },
    validations: [{ expression: 'false' }],
  };
  const resources = [
    { apiVersion: 'v1', kind: 'Pod', plural: 'pods', namespaced: true },
    { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true },
    {
      apiVersion: 'metrics.k8s.io/v1beta1',
      kind: 'PodMetrics',
      plural: 'pods',
      namespaced: true,
      readOnly: true,
    },
  ];
  const snapshot = new Snapshot(load(policy('all', spec), binding('all')).rules);
  const { targets } = await targetsOf(snapshot, { discover: async () => ({ resources, unread: [] }) });
  expect(targets.map(({ resource }) => resource.kind)).toEqual(['Pod']);
});
