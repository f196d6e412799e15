import { binding, crd, on, policy } from '../../test/rules/documents.js';
import type { Answer, ControlPlane } from '../../test/support/control-plane.js';
import { densePod, empties, flood, plantViolator } from '../../test/support/dense.js';
import { container, pathOf, workload } from '../../test/support/workloads.js';

// The part of `hoarding` in which four tenants store and send objects that parse to twenty times their text.

export const DENSE_TENANTS = ['dense-1', 'dense-2', 'dense-3', 'dense-4'];
export const VIOLATORS_EACH = 3;
export const QUIET_DEPLOYMENTS = 100;

/** A Service is judged with a dense param, and an Ingress by code that lists those. */
export const DENSE_POLICIES = [
  policy('dense-params', {
    paramKind: { apiVersion: 'lab.test/v1', kind: 'Thing' },
    matchConstraints: { resourceRules: [on('v1', 'services')] },
    validations: [{ expression: 'size(params.spec.items) > 0' }],
  }),
  binding('dense-params', { paramRef: { name: 'dense', parameterNotFoundAction: 'Allow' } }),
];

export const DENSE_MODULE = `
  import { defineValidation } from 'scopegate';
  export default defineValidation({
    name: 'dense-list',
    for: { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' },
    async validate({ request: { namespace }, reader }) {
      await reader.list({ apiVersion: 'lab.test/v1', kind: 'Thing' }, { namespace });
    },
  });`;

const things = (namespace: string): string => `/apis/lab.test/v1/namespaces/${namespace}/things`;

/** For each tenant, a dry run of a Pod whose owner is dense. */
const ownedPods = new Map<string, () => Promise<Answer>>();

/** In namespaces that are not managed yet. */
export async function hoardDense(plane: ControlPlane): Promise<void> {
  await plane.must(
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    crd('Thing', 'Namespaced', ['v1']),
  );
  for (const namespace of [...DENSE_TENANTS, 'quiet']) {
    await plane.createNamespace(namespace);
    await plane.request('POST', pathOf(namespace, 'ServiceAccount'), { metadata: { name: 'default' } });
  }
  for (const namespace of DENSE_TENANTS) {
    for (let index = 1; index < VIOLATORS_EACH; index++)
      await plantViolator(plane, namespace, `legacy-${index}`, 650_000);
    ownedPods.set(namespace, await plantViolator(plane, namespace, 'owner', 300_000));
    const thing = {
      apiVersion: 'lab.test/v1',
      kind: 'Thing',
      metadata: { name: 'dense' },
      spec: { items: empties(450_000) },
    };
    await plane.must('POST', things(namespace), thing);
  }
  for (let index = 0; index < QUIET_DEPLOYMENTS; index++) {
    const deployment = workload('Deployment', `app-${index}`, { containers: [container('app', true)] });
    await plane.must('POST', pathOf('quiet', 'Deployment'), deployment);
  }
}

/** Dry runs from all four tenants at once. It gives the count of each status, for each kind of write. */
export async function floodDense(
  plane: ControlPlane,
  post: (review: object) => Promise<number>,
  rounds: number,
): Promise<Record<string, Record<number, number>>> {
  const dryRun = async (path: string, object: object): Promise<number> =>
    (await plane.request('POST', `${path}?dryRun=All`, object)).status;
  const metadata = { name: 'new' };
  const backend = { service: { name: 'web', port: { number: 80 } } };
  const writes: Record<
    string,
    [atOnce: number, write: (namespace: string, turn: number) => Promise<number>]
  > = {
    'reviews of 3 MB': [8, (namespace) => post({ namespace, object: { metadata, spec: densePod(1e6) } })],
    'with an owner': [40, async (namespace) => (await ownedPods.get(namespace)?.())?.status ?? 0],
    'with a param': [
      8,
      (namespace) => dryRun(pathOf(namespace, 'Service'), { metadata, spec: { ports: [{ port: 80 }] } }),
    ],
    'with a list': [
      8,
      (namespace) =>
        dryRun(`/apis/networking.k8s.io/v1/namespaces/${namespace}/ingresses`, {
          metadata,
          spec: { defaultBackend: backend },
        }),
    ],
    'updates of the param': [
      1,
      async (namespace, turn) =>
        (await plane.request('PATCH', `${things(namespace)}/dense`, { spec: { turn } })).status,
    ],
  };
  const floods = Object.entries(writes).map(async ([name, [atOnce, write]]) => {
    let turn = 0;
    const next = (): Promise<number> => write(DENSE_TENANTS[turn++ % DENSE_TENANTS.length] as string, turn);
    return [name, await flood(atOnce * rounds, atOnce, next)] as const;
  });
  return Object.fromEntries(await Promise.all(floods));
}
