import { expect, test } from 'vitest';
import { builtInSchemas, definedSchemas, definitionsIn } from '../../src/schema/offline.js';
import { ANYTHING, fieldOf, itemOf, Schemas } from '../../src/schema/schema.js';

const spec = {
  type: 'object',
  properties: {
    size: { 'x-kubernetes-int-or-string': true },
    extra: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    tags: { type: 'array', items: { type: 'string' }, 'x-kubernetes-list-type': 'set' },
  },
};
const crd = {
  kind: 'CustomResourceDefinition',
  spec: {
    group: 'example.com',
    names: { kind: 'Goose', plural: 'geese' },
    versions: [
      {
        name: 'v1',
        schema: { openAPIV3Schema: { type: 'object', properties: { spec } } },
        subresources: { scale: { specReplicasPath: '.spec.size' } },
      },
    ],
  },
};
const schemas = new Schemas(definedSchemas(definitionsIn([crd, { kind: 'Pod' }])), builtInSchemas);
const at = (schema, path) =>
  path.split('.').reduce((node, key) => node && (key === '*' ? itemOf(node) : fieldOf(node, key)), schema);

test('the table knows the fields of built-in kinds, and how they merge', async () => {
  const pod = await schemas.ofResource({ group: '', version: 'v1', resource: 'pods' });
  expect(at(pod, 'spec.containers.*.securityContext.privileged')).toEqual({ type: 'boolean' });
  expect(at(pod, 'spec.containers.*.securityContext.priviledged')).toBeUndefined();
  expect(at(pod, 'spec.constructor')).toBeUndefined();
  expect(at(pod, 'spec.containers.*.resources.limits.cpu')).toEqual({ type: 'scalar' });
  expect(at(pod, 'spec.containers.*.ports').keys).toEqual(['containerPort', 'protocol']);
  expect(at(pod, 'spec.containers.*.ports.*.containerPort').default).toBe(0);
  expect(at(pod, 'spec.containers.*.ports.*.protocol').default).toBe('TCP');
  expect(at(pod, 'metadata.finalizers').keys).toEqual([]);
  expect(at(pod, 'spec.tolerations').atomic).toBe(true);
  expect(at(pod, 'spec.nodeSelector').atomic).toBe(true);
  expect(at(pod, 'spec.imagePullSecrets.*').atomic).toBe(true);
});

test('a subresource has the schema of what is written to it', async () => {
  const scale = await schemas.ofResource({ group: 'apps', version: 'v1', resource: 'deployments' }, 'scale');
  expect(Object.keys(at(scale, 'spec').fields)).toEqual(['replicas']);
  expect(await schemas.ofResource({ group: 'example.com', version: 'v1', resource: 'geese' }, 'scale')).toBe(
    scale,
  );
  expect(await schemas.ofResource({ group: 'apps', version: 'v2', resource: 'deployments' })).toBeUndefined();
});

test('a CRD in the files describes its kind, with the usual metadata', async () => {
  const goose = await schemas.ofResource({ group: 'example.com', version: 'v1', resource: 'geese' });
  expect(at(goose, 'metadata.labels.team')).toEqual({ type: 'string', default: '' });
  expect(at(goose, 'spec.size')).toEqual({ type: 'scalar' });
  expect(at(goose, 'spec.tags').keys).toEqual([]);
  expect(at(goose, 'spec.extra.any.thing')).toBe(ANYTHING);
  expect(at(goose, 'spec.other')).toBeUndefined();
});
