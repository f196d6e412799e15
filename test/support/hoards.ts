import type { ControlPlane } from './control-plane.js';

type Labels = Record<string, string>;
/** Anything that can write to an API server as its administrator. */
export type Admin = Pick<ControlPlane, 'must'>;

const ANNOTATIONS = { 'example.com/junk': 'x'.repeat(250_000) };

/** What tenants can store to exhaust a replica. A test on any cluster can plant some of it, or all. */
export const HOARD = {
  configMaps: 150,
  serviceAccounts: 1000,
  namespaces: 1000,
  licenses: 5000,
  departing: 100,
};

async function times(count: number, create: (suffix: string) => Promise<unknown>): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await create(String(next++).padStart(6, '0'));
  };
  await Promise.all(Array.from({ length: 8 }, worker));
}

/** With gigabytes to write, etcd stalls at times. The write that timed out may have landed. */
const post = (admin: Admin, path: string, object: object, retries = 0): Promise<unknown> =>
  admin.must('POST', path, object).catch((error: Error) => {
    if (retries > 0 && error.message.includes('already exists')) return undefined;
    if (retries < 20 && error.message.includes('timed out')) return post(admin, path, object, retries + 1);
    throw error;
  });

const namespace = (admin: Admin, metadata: object): Promise<unknown> =>
  post(admin, '/api/v1/namespaces', { metadata });

/** A new namespace with `count` objects in it. */
async function fill(
  admin: Admin,
  name: string,
  labels: Labels,
  plural: string,
  count: number,
  object: (suffix: string) => object,
): Promise<void> {
  await namespace(admin, { name, labels });
  await times(count, (suffix) => post(admin, `/api/v1/namespaces/${name}/${plural}`, object(suffix)));
}

/** ConfigMaps of 1 MB in the unmanaged namespace `hoard-configmaps`. The last has `lastLabels`, for an audit to find. */
export async function hoardConfigMaps(admin: Admin, count: number, lastLabels: Labels = {}): Promise<void> {
  const data = { junk: 'x'.repeat(1e6) };
  await fill(admin, 'hoard-configmaps', {}, 'configmaps', count, (suffix) => ({
    metadata: { name: `large-${suffix}`, labels: Number(suffix) === count - 1 ? lastLabels : {} },
    data,
  }));
}

/** ServiceAccounts of 250 KB with the label of provisioned objects, in the unmanaged namespace `hoard-accounts`. */
export const hoardServiceAccounts = (admin: Admin, count: number, instance = 'scopegate'): Promise<void> =>
  fill(admin, 'hoard-accounts', {}, 'serviceaccounts', count, (suffix) => ({
    metadata: {
      name: `junk-${suffix}`,
      labels: { 'scopegate.dev/instance': instance },
      annotations: ANNOTATIONS,
    },
  }));

/** Namespaces with an annotation of 250 KB. */
export const hoardNamespaces = (
  admin: Admin,
  count: number,
  labels: Labels = {},
  prefix = 'hoard',
): Promise<void> =>
  times(count, (suffix) =>
    namespace(admin, { name: `${prefix}-${suffix}`, labels, annotations: ANNOTATIONS }),
  );

/** Secrets with the licence label and no licence, in `hoard-licenses`. Their names sort before most. */
export const hoardLicenses = (
  admin: Admin,
  count: number,
  managed: Labels,
  product = 'acme-db',
): Promise<void> =>
  fill(admin, 'hoard-licenses', managed, 'secrets', count, (suffix) => ({
    metadata: { name: `a-${suffix}`, labels: { 'scopegate.dev/license': product } },
    stringData: { license: `junk-${suffix}` },
  }));

/** Managed namespaces. The function returned takes them out of the scope. */
export async function departingNamespaces(
  admin: Admin,
  count: number,
  managed: Labels,
): Promise<() => Promise<void>> {
  await times(count, (suffix) => namespace(admin, { name: `departing-${suffix}`, labels: managed }));
  const labels = Object.fromEntries(Object.keys(managed).map((key) => [key, null]));
  return () =>
    times(count, (suffix) =>
      admin.must('PATCH', `/api/v1/namespaces/departing-${suffix}`, { metadata: { labels } }),
    );
}
