import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { getOwn, isObject } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import { objectAt, type Workload } from './kinds.js';

/**
 * The Pod that a workload's template would make, before any admission. Its `spec`, labels, annotations and
 * finalizers come from the template. The rest stands in for what only the Pod can tell.
 */
export function podOf(workload: Workload, object: Partial<KubeObject>): KubeObject | undefined {
  const template = objectAt(object, workload.template);
  const spec = objectAt(template, ['spec']);
  if (!spec || !Array.isArray(spec.containers)) return undefined;
  const { labels, annotations, finalizers } = (objectAt(template, ['metadata']) ??
    {}) as KubeObject['metadata'];
  const { generateName = '', name = generateName, namespace, uid = '' } = object.metadata ?? {};
  const { apiVersion, kind } = workload;
  const metadata = {
    name,
    generateName: `${name}-`,
    ...(namespace && { namespace }),
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
    ...(labels && { labels }),
    ...(annotations && { annotations }),
    ...(finalizers && { finalizers }),
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: withImplied(spec as unknown as V1PodSpec),
  };
}

/**
 * What the API server writes into a Pod but not a template: a limit is also the request that was left out, and on the
 * host's network every port is a host port. screen/templates.ts knows of both.
 */
function withImplied(spec: V1PodSpec): V1PodSpec {
  const implied = (container: V1Container): V1Container => {
    const { resources, ports } = container ?? {};
    const { limits, requests } = resources ?? {};
    if (isObject(limits) && Object.keys(limits).some((name) => getOwn(requests, name) === undefined))
      container = { ...container, resources: { ...resources, requests: { ...limits, ...requests } } };
    if (!spec.hostNetwork || !Array.isArray(ports)) return container;
    return {
      ...container,
      ports: ports.map((it) => ({ ...it, hostPort: it?.hostPort || it?.containerPort })),
    };
  };
  const { containers, initContainers } = spec;
  return {
    ...spec,
    containers: containers.map(implied),
    ...(Array.isArray(initContainers) && { initContainers: initContainers.map(implied) }),
  };
}
