import type { FastifyServerOptions } from 'fastify';

function unused(): never {
  throw new Error('routes have no schemas');
}

/** Unless it is given compilers, Fastify loads Ajv and a serializer, which no route here uses. */
export const NO_SCHEMAS: Pick<FastifyServerOptions, 'schemaController'> = {
  schemaController: { compilersFactory: { buildValidator: unused, buildSerializer: unused } },
};
