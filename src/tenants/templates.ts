import { guessResource, splitApiVersion } from '../kube/resources.js';
import { foldStringData } from '../kube/stored.js';
import type { Manifest } from '../manifests/files.js';
import { isObject } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';

const PLACEHOLDER = '${namespace}';

export type Template = Manifest['object'];

/** Tells the objects of one namespace apart. Two versions of a kind show the same objects. */
export const identityOf = ({ apiVersion = '', kind, metadata }: KubeObject): string =>
  `${splitApiVersion(apiVersion).group} ${kind} ${metadata.name}`;

/** Checks tenant templates, and drops what a server added to any that were exported from one. */
export function compileTemplates(manifests: readonly Manifest[]): Template[] {
  const places = new Map<string, string>();
  return manifests.map(({ object, source }) => {
    const { status: _, metadata, ...content } = foldStringData(object);
    const { name, namespace = PLACEHOLDER, uid, labels } = metadata;
    if (!name) throw source.error(['metadata', 'name'], 'is required in a tenant template');
    if (!guessResource(object).namespaced) {
      throw source.error(
        ['kind'],
        `${object.kind} is cluster-scoped, and a tenant template must be namespaced`,
      );
    }
    if (namespace !== PLACEHOLDER && !uid) {
      throw source.error(
        ['metadata', 'namespace'],
        "a template goes into each tenant's own namespace; leave this out",
      );
    }
    const identity = identityOf(object);
    if (places.has(identity))
      throw source.error(['metadata', 'name'], `already defined at ${places.get(identity)}`);
    places.set(identity, source.place());
    const { 'kubectl.kubernetes.io/last-applied-configuration': _applied, ...annotations } =
      metadata.annotations ?? {};
    return { ...content, metadata: { name, labels, annotations } };
  });
}

/** Substitutes in parsed values, so that the namespace's name stays text whatever it looks like. */
export function render<T>(value: T, namespace: string): T {
  if (typeof value === 'string') return value.split(PLACEHOLDER).join(namespace) as T;
  if (Array.isArray(value)) return value.map((item: unknown) => render(item, namespace)) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, render(item, namespace)])) as T;
}
