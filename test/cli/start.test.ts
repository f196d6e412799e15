import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { run, start } from '../support/processes.js';
import { CLI, writeFiles } from '../support/replica.js';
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

test('a signal that follows the line "listening" at once gets a clean exit', async () => {
  const signalOnOutput = `
    const write = process.stdout.write;
    process.stdout.write = (...args) => {
      if (args[0].includes('"listening"')) process.kill(process.pid, 'SIGINT');
      return write.apply(process.stdout, args);
    };`;
  const dir = writeFiles({
    'scopegate.yaml': { scope: { namespaceSelector: { matchLabels: { managed: 'true' } } } },
    'signal.cjs': signalOnOutput,
    'cluster/empty.yaml': '',
  });
  const serve = ['serve', '--config=scopegate.yaml', '--cluster-dir=cluster', '--port=0', '--ops-port=0'];
  const { code, stdout } = await run(process.execPath, ['--require=./signal.cjs', CLI, ...serve], {
    cwd: dir,
  });
  expect(stdout).toContain('"msg":"stopped"');
  expect(code).toBe(0);
});
