import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Command } from 'commander';
import { parse } from 'yaml';
import { asText, brokenIn, convert, judgeBy, NAMESPACES } from '../test/import/documents.js';
import { GADGETS, generate, RECORDED, USER } from '../test/import/generated.js';
import * as written from '../test/import/written.js';
import { requireTools, ROOT, tool } from '../test/support/tools.js';

interface Named {
  metadata: { name: string };
}

const program = new Command('npm run proof:kyverno --')
  .description('Gives the same policies and objects to the Kyverno CLI and, through import, to Scopegate.')
  .arguments('[rounds] [seed]')
  .option('--record', 'also write test/import/recorded.txt, which npm test compares with')
  .parse();
const [rounds = 6, seed = 1] = program.args.map(Number);
if (!Number.isInteger(rounds) || !Number.isInteger(seed)) program.help({ error: true });

requireTools(['kyverno']);
const folder = mkdtempSync(join(tmpdir(), 'kyverno-proof-'));
process.on('exit', () => rmSync(folder, { recursive: true }));
const counts = {
  policies: 0,
  refused: 0,
  invalid: 0,
  verdicts: 0,
  denials: 0,
  errors: 0,
  mutated: 0,
  changed: 0,
};
const faults: string[] = [];

/** One run for all the policies and objects, since the CLI is slow to start. */
function kyverno(policies: object[], objects: object[], ...flags: string[]): string {
  const header = (kind: string): object => ({
    apiVersion: 'cli.kyverno.io/v1alpha1',
    kind,
    metadata: { name: 'proof' },
  });
  const files = {
    policies,
    objects,
    exceptions: written.exceptions,
    values: [
      { ...header('Values'), namespaces: NAMESPACES, namespaceSelector: NAMESPACES.map((it) => it.metadata) },
    ],
    user: [{ ...header('UserInfo'), userInfo: { username: USER.user, groups: USER.groups } }],
  };
  for (const [name, documents] of Object.entries(files))
    writeFileSync(join(folder, `${name}.yaml`), asText(documents));
  const args = 'apply policies.yaml -r objects.yaml -f values.yaml -u user.yaml --continue-on-fail'.split(
    ' ',
  );
  const { stdout, stderr } = spawnSync(tool('kyverno'), [...args, ...flags], {
    cwd: folder,
    encoding: 'utf8',
    maxBuffer: 1 << 30,
  });
  if (!stdout.trim()) throw new Error(`the Kyverno CLI printed nothing: ${stderr}`);
  return stdout;
}

/** Returns a line for each policy, with a mark for each object: x is denied, . admitted, and ? not compared. */
async function compareVerdicts(
  policies: Named[],
  objects: Named[],
  exceptions: object[] = [],
): Promise<string[]> {
  const output = kyverno(
    policies,
    objects,
    '--policy-report',
    '--output-format=json',
    ...(exceptions.length > 0 ? ['-e', 'exceptions.yaml'] : []),
  );
  const invalid = [...output.matchAll(/^\d+\. (\S+)$/gm)].map(([, name]) => name);
  const theirs = new Map<string, string>();
  for (const { policy, resources, result } of JSON.parse(/^\{.*/m.exec(output)?.[0] ?? output).results)
    if (result === 'fail' || result === 'error') theirs.set(`${policy} ${resources[0].name}`, result);

  const { imported, left } = await convert([GADGETS, ...policies, ...exceptions], {
    expires: '2100-01-01T00:00:00Z',
  });
  counts.refused += left.length;
  counts.invalid += invalid.length;
  for (const { problems } of left)
    if (!problems.join().includes('can match no request')) console.log(`refused: ${problems[0]}`);
  const judge = await judgeBy(imported, [GADGETS]);
  const ours = new Set<string>();
  for (const object of objects) {
    for (const rule of brokenIn(await judge(object, USER))) ours.add(`${rule} ${object.metadata.name}`);
  }
  return policies.map((policy) => {
    const { name } = policy.metadata;
    const { text } = imported.find((it) => it.name === name) ?? {};
    if (text === undefined || invalid.includes(name)) return '?'.repeat(objects.length);
    counts.policies++;
    const marks = objects.map((object) => {
      const key = `${name} ${object.metadata.name}`;
      counts.verdicts++;
      if (theirs.has(key)) counts.denials++;
      if (theirs.get(key) === 'error') counts.errors++;
      if (theirs.has(key) !== ours.has(key))
        faults.push(
          `Kyverno: ${theirs.get(key) ?? 'admitted'}\n${JSON.stringify(policy)}\n${JSON.stringify(object)}\n${text}`,
        );
      return theirs.has(key) ? 'x' : '.';
    });
    return marks.join('');
  });
}

/** One run for each policy, since the CLI gives each policy the result of the one before. */
async function compareMutations(policy: Named, objects: Named[]): Promise<void> {
  const printed = [...kyverno([policy], objects).matchAll(/^policy \S+ applied to .*?:\n(.*?)^---/gms)].map(
    ([, text = '']) => parse(text) as Named,
  );
  const { imported, left } = await convert([policy]);
  faults.push(...left.flatMap(({ problems }) => problems));
  const judge = await judgeBy(imported);
  for (const object of objects) {
    const theirs = printed.findLast(({ metadata }) => metadata.name === object.metadata.name) ?? object;
    const ours = (await judge(object)).object ?? object;
    counts.mutated++;
    if (!isDeepStrictEqual(theirs, object)) counts.changed++;
    if (!isDeepStrictEqual(theirs, ours))
      faults.push(
        `${policy.metadata.name}\nKyverno: ${JSON.stringify(theirs)}\nours:    ${JSON.stringify(ours)}`,
      );
  }
}

await compareVerdicts(written.validating, written.objects, written.exceptions);
// Kyverno also mutates the templates of workloads, which is a difference on purpose.
for (const policy of written.mutating)
  await compareMutations(
    policy,
    written.objects.filter(({ kind }) => (kind === 'Deployment') === (policy.metadata.name === 'scale')),
  );
console.log(`written: ${JSON.stringify(counts)}`);

for (let round = 0; round < rounds; round++) {
  const { policies, objects } = generate(seed + round, RECORDED);
  const lines = await compareVerdicts(policies, objects);
  if (program.opts().record && seed + round === RECORDED.seed)
    writeFileSync(join(ROOT, 'test/import/recorded.txt'), `${lines.join('\n')}\n`);
  console.log(`with seed ${seed + round}: ${JSON.stringify(counts)}`);
}
const firsts = new Map(faults.map((fault) => [fault.split('\n', 2).join(), fault]));
for (const fault of [...firsts.values()].slice(0, Number(process.env.SHOW ?? 5))) console.error(`\n${fault}`);
console.log(`${faults.length} faults`);
process.exit(faults.length > 0 ? 1 : 0);
