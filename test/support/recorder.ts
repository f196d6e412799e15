import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { renew } from '../../src/registration/certificates.js';
import type { Answer, ControlPlane } from './control-plane.js';
import { eventually } from './eventually.js';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1';
const FIELD_MANAGER = 'recorder';

/** What the API server sent for one dry run. An invalid object gets as far as `mutating`. */
export interface Seen {
  mutating?: Answer['body'];
  validating?: Answer['body'];
}

/** Two webhooks that admit every dry run, and keep the objects that they are sent. */
export async function startRecorder(plane: ControlPlane) {
  const tls = await renew({}, ['127.0.0.1'], { certificateDays: 1, caDays: 1 }, Date.now());
  let seen: Seen = {};
  const byName = new Map<string, Answer['body']>();
  const server = createServer({ cert: tls['tls.crt'], key: tls['tls.key'] }, async (call, response) => {
    const { request, ...head } = (await json(call)) as Answer['body'];
    const phase = call.url?.startsWith('/mutating') ? 'mutating' : 'validating';
    // Others make dry runs too, as a replica does when it probes its webhooks.
    if (request.options.fieldManager === FIELD_MANAGER) seen[phase] = request.object;
    if (phase === 'validating') byName.set(`${request.kind.kind} ${request.name}`, request.object);
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ ...head, response: { uid: request.uid, allowed: true } }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const phases = ['mutating', 'validating'];
  for (const phase of phases) {
    const webhook = {
      name: 'recorder.lab.test',
      clientConfig: { url: `https://127.0.0.1:${port}/${phase}`, caBundle: btoa(tls['ca.crt']) },
      rules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: ['*'] }],
      matchConditions: [{ name: 'dry', expression: 'request.dryRun' }],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    const configuration = { metadata: { name: 'recorder' }, webhooks: [webhook] };
    await plane.must('POST', `${CONFIGURATIONS}/${phase}webhookconfigurations`, configuration);
  }

  const recorder = {
    /** What was last validated, by kind and name. */
    byName,
    /** One at a time. */
    async create(path: string, object: object): Promise<Seen & { answer: Answer }> {
      seen = {};
      const answer = await plane.request('POST', `${path}?dryRun=All&fieldManager=${FIELD_MANAGER}`, object);
      return { ...seen, answer };
    },
    async stop(): Promise<void> {
      for (const phase of phases)
        await plane.must('DELETE', `${CONFIGURATIONS}/${phase}webhookconfigurations/recorder`);
      server.close();
      server.closeAllConnections();
    },
  };
  await eventually(async () => {
    const got = await recorder.create('/api/v1/namespaces/default/configmaps', { metadata: { name: 'a' } });
    return Boolean(got.mutating && got.validating);
  });
  return recorder;
}
