// Preloaded into a replica, it notes each HTTP call in the file that HTTP_EVENTS names, and changes nothing. The
// lines are in the order of the replica's one thread, which does not depend on when a client gets to see an answer.
import { subscribe } from 'node:diagnostics_channel';
import { appendFileSync } from 'node:fs';

const note = (event, url) => appendFileSync(process.env.HTTP_EVENTS, `${event} ${url}\n`);

subscribe('http.server.request.start', ({ request }) => note('received', request.url));
subscribe('http.server.response.finish', ({ request }) => note('answered', request.url));
subscribe('http.client.request.start', ({ request }) => note('asked', request.path));
subscribe('http.client.response.finish', ({ request, response }) =>
  response.once('end', () => note('read', request.path)),
);
