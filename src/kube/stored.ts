import type { Manifest } from '../manifests/files.js';
import { digestOf, isObject } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { NAME_LABEL } from './names.js';
import { isNamespace, keyOf } from './resources.js';

/** A Secret with its `stringData` folded into `data`, as the API server stores it. */
export function foldStringData<T extends KubeObject>(object: T): T {
  const { stringData, ...rest } = object;
  if (object.apiVersion !== 'v1' || object.kind !== 'Secret' || !isObject(stringData)) return object;
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text)).toString('base64'),
  ]);
  return { ...rest, data: { ...(object.data as object), ...Object.fromEntries(encoded) } } as unknown as T;
}

/** What the API server adds on the way in, as far as scope and licences depend on it. */
export function asStored(object: Manifest['object']): Manifest['object'] {
  const metadata = { ...object.metadata };
  if (isNamespace(object)) {
    metadata.labels = { ...metadata.labels, [NAME_LABEL]: metadata.name ?? '' };
    delete metadata.namespace;
  } else if (object.kind === 'Secret' || object.kind === 'ConfigMap') {
    metadata.namespace ??= 'default';
  }
  metadata.uid ??= keyOf(metadata);
  metadata.resourceVersion = digestOf(object);
  return foldStringData({ ...object, metadata });
}
