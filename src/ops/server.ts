import Fastify, { type FastifyInstance } from 'fastify';
import { NO_SCHEMAS } from '../runtime/fastify.js';
import { scopeReport, whyNotReady, type Replica } from './replica.js';

/** The plain HTTP side: probes, metrics and the replica's view of the scope. */
export function opsServer(replica: Replica): FastifyInstance {
  const { registry } = replica.metrics;
  const app = Fastify({ ...NO_SCHEMAS, forceCloseConnections: true, requestTimeout: 10_000 });
  app.get('/livez', async () => 'ok\n');
  app.get('/readyz', async (_, reply) => {
    const reason = whyNotReady(replica);
    return reply.code(reason ? 503 : 200).send(`${reason ?? 'ok'}\n`);
  });
  app.get('/metrics', async (_, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  app.get('/debug/scope', async (_, reply) =>
    reply.type('application/json').send(`${JSON.stringify(scopeReport(replica), null, 2)}\n`),
  );
  return app;
}
