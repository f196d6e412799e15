import { z } from 'zod';
import { guessResource, type Kind } from '../kube/resources.js';
import { meetsAll, requirementsOf, selectorSchema } from '../kube/selector.js';
import { foldStringData } from '../kube/static-cluster.js';
import type { KubeObject, Manifest } from '../manifests/files.js';
import type { AdmissionRequest } from './request.js';

export const paramRefSchema = z
  .strictObject({
    name: z.string().optional(),
    namespace: z.string().optional(),
    selector: selectorSchema.optional(),
    parameterNotFoundAction: z.enum(['Allow', 'Deny']).default('Deny'),
  })
  .refine(({ name, selector }) => !name !== !selector, 'needs exactly one of name and selector');

export type ParamRef = z.infer<typeof paramRefSchema>;

export const isOfKind = (object: KubeObject, { apiVersion, kind }: Kind): boolean =>
  object.apiVersion === apiVersion && object.kind === kind;

/** The objects in the policy files that a binding could be given. */
export function candidates(kind: Kind, reference: ParamRef, manifests: readonly Manifest[]): KubeObject[] {
  const required = requirementsOf(reference.selector);
  return manifests
    .map(({ object }) => foldStringData(object))
    .filter((object) => isOfKind(object, kind) && meetsAll(required, object.metadata.labels))
    .filter(({ metadata }) => !reference.name || metadata.name === reference.name)
    .filter(
      ({ metadata }) =>
        !reference.namespace || (metadata.namespace ?? reference.namespace) === reference.namespace,
    );
}

/**
 * The parameters for one request; throws where the API server would fail to configure the binding.
 * An object written without a namespace stands in every namespace.
 */
export function paramsLookup(
  kind: Kind,
  reference: ParamRef,
  objects: KubeObject[],
): (request: AdmissionRequest) => KubeObject[] {
  const perNamespace =
    !reference.namespace &&
    guessResource(kind).namespaced &&
    objects.some(({ metadata }) => metadata.namespace);
  return ({ namespace }) => {
    if (perNamespace && !namespace) {
      throw new Error(
        'cannot use namespaced paramRef in policy binding that matches cluster-scoped resources',
      );
    }
    const found = perNamespace
      ? objects.filter(({ metadata }) => (metadata.namespace ?? namespace) === namespace)
      : objects;
    if (found.length === 0 && reference.parameterNotFoundAction === 'Deny') {
      throw new Error('no params found for policy binding with `Deny` parameterNotFoundAction');
    }
    return found;
  };
}
