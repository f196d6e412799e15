import assert from 'node:assert/strict';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Command } from 'commander';
import { eventually } from '../test/support/eventually.js';
import { run, start, type Result } from '../test/support/processes.js';
import { ROOT } from '../test/support/tools.js';

new Command('npm run test:package --')
  .description(
    'Installs the package outside the checkout, from a tarball and from what is committed, and uses it. It needs the npm registry.',
  )
  .parse();

const PROGRAM = `
import { defineValidation, testRule } from 'scopegate';
const rule = defineValidation<{ data: { size: string } }>({
  name: 'small',
  for: { apiVersion: 'v1', kind: 'ConfigMap' },
  validate: ({ object, deny }) => (object.data.size === 'small' ? undefined : deny('too big')),
});
const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { size: 'huge' } };
console.log((await testRule(rule, { object })).denials.join());
`;

async function must(program: string, args: string[], cwd: string): Promise<Result> {
  const result = await run(program, args, { cwd });
  assert.equal(result.code, 0, `${program} ${args.join(' ')}\n${result.stdout}${result.stderr}`);
  return result;
}

const scratch = mkdtempSync(join(tmpdir(), 'scopegate-package-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
const packed = await must('npm', ['pack', '--silent', '--pack-destination', scratch], ROOT);
const sources = { tarball: join(scratch, packed.stdout.trim()), git: `git+${pathToFileURL(ROOT).href}` };

for (const [name, source] of Object.entries(sources)) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'package.json'), '{"type": "module"}');
  assert.doesNotMatch((await must('npm', ['install', source], cwd)).stderr, /EBADENGINE/);

  cpSync(join(ROOT, 'examples'), join(cwd, 'examples'), { recursive: true });
  const cli = join(cwd, 'node_modules/.bin/scopegate');
  const example = [
    '--config',
    join(cwd, 'examples/scopegate.yaml'),
    '--cluster-dir',
    join(cwd, 'examples/cluster'),
  ];
  const checked = await run(cli, ['check', ...example, '-n', 'shop', 'examples/manifests'], { cwd });
  assert.match(checked.stdout, /2 admitted, 2 denied/);
  const server = start(cli, ['serve', ...example, '--port', '0', '--ops-port', '0']);
  await eventually(() => server.output().includes('"msg":"ready"'));
  assert.equal(await server.stop('SIGINT'), 0);

  writeFileSync(join(cwd, 'rule.ts'), PROGRAM);
  await must(
    join(ROOT, 'node_modules/.bin/tsc'),
    ['--strict', '--module', 'nodenext', '--types', 'node', 'rule.ts'],
    cwd,
  );
  assert.equal((await must(process.execPath, ['rule.js'], cwd)).stdout, 'too big\n');
  console.log(`From ${name}: no engine warning; check, serve and the typed API work.`);
}
