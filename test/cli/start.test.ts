import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { run, start } from '../support/processes.js';
import { ROOT } from '../support/tools.js';

test('`npm start` prints a curl line that gets a denial', async () => {
  const script = ['--import', 'tsx', join(ROOT, 'scripts/start.ts'), '--port=0', '--ops-port=0'];
  const server = start(process.execPath, script, { KUBECONFIG: '/nonexistent' });
  try {
    const line = await eventually(() => /^curl .*(?=\n)/m.exec(server.output())[0], 60_000);
    const { response } = JSON.parse((await run('sh', ['-c', line])).stdout);
    expect(response).toMatchObject({
      allowed: false,
      status: { message: expect.stringContaining('[no-privileged]') },
    });
  } finally {
    expect(await server.stop('SIGINT')).toBe(0);
  }
});
