import { ratios } from '../harness/figures.js';
import { costTable, describe, FINE, interleave, QUICK, type Load } from '../harness/load.js';
import type { Scenario } from '../harness/scenario.js';
import { startScopegate } from '../harness/servers.js';
import { mix, range, type Policy } from '../harness/workload.js';

const CREATE = { apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'] };

/** Each would refuse the Pod, so a wrong match shows as a wrong answer. */
const others = (matchConstraints: (index: number) => object): Policy[] =>
  range(495).map((index) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: `other-${index}` },
    spec: {
      matchConstraints: matchConstraints(index),
      validations: [{ expression: `object.spec.?size.orValue(0) > ${index}` }],
    },
  }));

export const policies: Scenario = async (rig) => {
  const plan = rig.pick(FINE, QUICK);
  const plane = await rig.cluster();
  const load = async (instance: string, name: string, extraPolicies: Policy[]): Promise<Load> => ({
    server: await startScopegate(rig, plane, { name, extraPolicies, config: { instance } }),
    reviews: mix('shop'),
  });
  const byResource = others((index) => ({
    resourceRules: [
      { ...CREATE, apiGroups: [`group-${index % 50}.example.com`], resources: [`kind${index}s`] },
    ],
  }));
  const byLabel = others((index) => ({
    resourceRules: [{ ...CREATE, apiGroups: [''], resources: ['pods'] }],
    objectSelector: { matchLabels: { 'app.kubernetes.io/name': `app-${index}` } },
  }));
  const all = await interleave(
    [
      await load('five', 'five policies', []),
      await load('by-resource', '495 more, for other resources', byResource),
      await load('by-label', '495 more, for Pods with other labels', byLabel),
    ],
    plan,
  );
  const [five, ...more] = all;
  return {
    blocks: [costTable(all), describe(all, plan)],
    targets: more.map((series) => ({
      what: `CPU over five policies': ${series.load.server.name}`,
      values: ratios(series.of('cpu'), five.of('cpu')),
      unit: '×',
      bound: 'at most',
      target: 1.15,
    })),
  };
};
