import { pino } from 'pino';
import type { TestContext } from 'vitest';
import { ApiServer } from '../../src/kube/api-server.js';
import { Http } from '../../src/kube/http.js';
import type { ControlPlane } from './control-plane.js';
import { Link } from './link.js';

/** A client in this process, which reaches the API server through a Link until the test ends. */
export async function connect(plane: ControlPlane, { onTestFinished }: TestContext) {
  const link = await Link.start(plane);
  const options = { ca: plane.certificate, headers: { authorization: `Bearer ${plane.tokens.scopegate}` } };
  const http = new Http({ server: new URL(`https://127.0.0.1:${link.port}`), options: async () => options });
  const api = new ApiServer(http, pino({ level: 'silent' }));
  const running = new AbortController();
  onTestFinished(() => {
    running.abort();
    api.close();
    link.stop();
  });
  return { link, http, api, running, signal: running.signal };
}
