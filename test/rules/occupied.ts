import { configFrom } from '../../src/config/load.js';
import { guessResource } from '../../src/kube/resources.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { NO_LICENSE } from '../../src/license/license.js';
import { admit } from '../../src/rules/admit.js';
import { fromCode } from '../../src/rules/kinds/code-rule.js';
import { Snapshot, SnapshotSource } from '../../src/rules/snapshot.js';
import { Schemas } from '../../src/schema/schema.js';
import { Scope } from '../../src/scope/scope.js';
import { workload, type Loose } from '../support/workloads.js';
import { binding, load, on, policy } from './documents.js';

export const NOW = Date.parse('2027-01-01T00:00:00Z');
export const ON_PODS = [on('v1', 'pods pods/ephemeralcontainers pods/resize', 'CREATE UPDATE')];

export const controller = (name: string): string => `system:serviceaccount:kube-system:${name}-controller`;

export const denying = (name: string, expression: string, resourceRules = ON_PODS, more = {}): object[] => [
  policy(name, {
    matchConstraints: { resourceRules },
    validations: [{ expression, message: 'no' }],
    ...more,
  }),
  binding(name),
];

/** A workload or a Pod in `shop`, whose uid is its name. */
export function inShop(kind: string, name: string, pod: Loose, metadata = {}): Loose {
  const object =
    kind === 'Pod' ? { apiVersion: 'v1', kind, spec: structuredClone(pod) } : workload(kind, name, pod);
  return { ...object, metadata: { name, namespace: 'shop', uid: name, ...metadata } };
}

/** The managed namespace `shop`, with objects that were there before its rules. */
export function occupied(documents: object[], { code = [], ...options }: Loose = { tolerate: true }) {
  const { rules, exceptions } = load(...documents);
  const snapshot = new Snapshot([...rules, ...code.map(fromCode)], { ...options, exceptions });
  const cluster = new StaticCluster();
  const scope = new Scope(configFrom({ scope: { namespaces: ['shop'] } }), cluster);
  const deps = {
    instance: 'scopegate',
    snapshots: new SnapshotSource(snapshot),
    scope,
    cluster,
    clock: { now: () => NOW },
    license: NO_LICENSE,
    schemas: new Schemas(cluster.schemas),
    authorize: async () => ({ allowed: false }),
  };
  const shop = {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'shop', labels: { team: 'retail' } },
  };
  const hold = (...objects: Loose[]) => cluster.load([shop, ...objects]);
  hold();
  const write = (object: Loose, { as = 'ann', old, request, ...more }: Loose = {}) =>
    admit(
      deps,
      { resource: guessResource(object), object, oldObject: old, user: { username: as }, request },
      more,
    );
  /** What the writer is told, in a word for each finding. */
  const standing = async (object: Loose, how?: Loose) =>
    (await write(object, how)).findings.map((it) => it.standing ?? it.action).join() || 'sound';
  return { deps, snapshot, hold, write, standing };
}
