import { Command } from 'commander';
import { serve } from '../src/app.js';
import { messageOf } from '../src/runtime/errors.js';

const { port, opsPort } = new Command('npm start --')
  .description('Serves the example from its cluster folder. It needs no cluster and reads no kubeconfig.')
  .option('--port <number>', 'for reviews', '9443')
  .option('--ops-port <number>', 'for probes and metrics', '8081')
  .parse()
  .opts<{ port: string; opsPort: string }>();
const server = await serve({
  config: 'examples/scopegate.yaml',
  clusterDir: 'examples/cluster',
  host: '127.0.0.1',
  port: Number(port),
  opsPort: Number(opsPort),
}).catch((error: unknown) => {
  console.error(`error: ${messageOf(error)}`);
  process.exit(2);
});
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void server.close({ drainSeconds: 0 }));
await server.ready;

const at = (path: string): string => `'${`${process.cwd()}/${path}`.replaceAll("'", `'\\''`)}'`;
console.log(`
Paste this in another terminal to have a privileged Pod refused in the namespace "shop":

curl -sS --cacert ${at('certs/ca.crt')} -H 'Content-Type: application/json' -d @${at('examples/review.json')} https://127.0.0.1:${server.port}/validate

Then take shop's label out of examples/cluster/namespaces.yaml and paste it again. Ctrl-C stops the server.
`);
