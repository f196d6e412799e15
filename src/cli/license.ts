import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { isDnsLabel, labelValue } from '../kube/names.js';
import { foldStringData } from '../kube/stored.js';
import { LICENSE_LABEL } from '../license/checker.js';
import { validityOf } from '../license/entitlement.js';
import { generateKeys, parsePrivateKey, readPublicKeys, type Algorithm } from '../license/keys.js';
import {
  END_OF_9999,
  extractToken,
  forProduct,
  MAX_TOKEN_BYTES,
  readClaims,
  signToken,
  verifyToken,
  type Claims,
} from '../license/token.js';
import { parseManifests } from '../manifests/files.js';
import { InputError } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { readStdin, readText, writeText } from '../runtime/text.js';
import { append, Command, namespaceName } from './options.js';
import { asYaml, fields, note, outputOption, print, type OutputOptions } from './output.js';

const DAY_SECONDS = 86_400;

interface IssueOptions {
  key: string;
  product: string;
  customer: string;
  issuer?: string;
  tier: Claims['tier'];
  features: string[];
  expires?: number;
  days?: number;
  notBefore?: number;
  secret?: string;
  namespace?: string;
}

type InspectOptions = OutputOptions & { key: string[]; product?: string };

function list(text: string, before: string[]): string[] {
  const items = text.split(',').map((it) => it.trim());
  return [...before, ...items.filter(Boolean)];
}

function instant(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)(?:T[\d:.]+(?:Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  // Date would read 30 February as a day in March.
  if (!day || !(Date.parse(text) >= 0) || !new Date(day).toISOString().startsWith(day)) {
    throw new InvalidArgumentError('Write a date as 2030-01-31, or a time as 2030-01-31T12:00:00Z.');
  }
  return Math.floor(Date.parse(text) / 1000);
}

function days(text: string): number {
  if (!(Number(text) > 0 && Number(text) <= 365_000))
    throw new InvalidArgumentError('It must be a positive number of days.');
  return Number(text);
}

function secretName(text: string): string {
  if (text.length > 253 || !text.split('.').every(isDnsLabel))
    throw new InvalidArgumentError('It must be lower-case letters, digits, "-" and ".".');
  return text;
}

export const command = new Command('license').description(
  "the vendor's side: make keys, issue and inspect licences",
);
command
  .command('keygen')
  .description('make a signing key pair')
  .option('--out <prefix>', 'writes <prefix>.key (private) and <prefix>.pem (public)', 'vendor')
  .addOption(new Option('--algorithm <name>').choices(['EdDSA', 'ES256']).default('EdDSA'))
  .examples('scopegate license keygen --out vendor')
  .action(keygen);
command
  .command('issue')
  .description('sign a licence, and print the token or a Secret manifest')
  .requiredOption('--key <file>', 'the private key')
  .requiredOption('--product <name>', 'what it is for (aud)')
  .requiredOption('--customer <name>', 'who it is for (sub)')
  .option('--issuer <name>', 'who signs it (iss); default: the product')
  .addOption(new Option('--tier <tier>').choices(['enterprise', 'trial']).default('enterprise'))
  .option('--features <list>', 'separated by commas; * is all', list, [])
  .addOption(
    new Option('--expires <date>', 'when it ends; a date means 00:00 UTC')
      .argParser(instant)
      .conflicts('days'),
  )
  .option('--days <number>', 'how long it lasts', days)
  .option('--not-before <date>', 'when it starts; default: now', instant)
  .option('--secret <name>', 'print a Secret of this name instead of the token', secretName)
  .option('-n, --namespace <name>', "the Secret's namespace", namespaceName)
  .examples(
    'scopegate license issue --key vendor.key --product acme-db --customer shop --features autoscaling --days 365 --secret acme-license -n shop',
  )
  .action(issue);
command
  .command('inspect')
  .description('show a licence, and verify it if given a key; exit 1 if it is not valid')
  .argument('<file>', 'a token or a Secret manifest, or - for standard input')
  .option('--key <file>', 'a public key; may be repeated', append, [])
  .option('--product <name>', 'the product it must be for')
  .addOption(outputOption())
  .examples('kubectl get secret acme-license -o yaml | scopegate license inspect --key vendor.pem -')
  .action(inspect);

function keygen({ out, algorithm }: { out: string; algorithm: Algorithm }): void {
  if (/(?:^|[\\/])\.{0,2}$/.test(out))
    throw new InputError('--out is the start of two file names, not a folder; write it as keys/vendor');
  const { privateKey, publicKey } = generateKeys(algorithm);
  const files = [[`${out}.key`, privateKey, 0o600] as const, [`${out}.pem`, publicKey, 0o644] as const];
  const existing = files.find(([file]) => existsSync(file));
  if (existing)
    throw new InputError(
      `${existing[0]} exists already, and a key is never overwritten; choose another --out`,
    );
  for (const [file, pem, mode] of files) writeText(file, pem, { mode, flag: 'wx' });
  console.log(
    fields({
      'Private key': `${out}.key (keep it secret)`,
      'Public key': `${out}.pem (for license.publicKeys)`,
    }),
  );
}

async function issue(options: IssueOptions): Promise<void> {
  const { product, issuer = product, customer, tier, features, secret, namespace } = options;
  if (!labelValue.min(1).safeParse(product).success)
    throw new InputError('--product must be a valid label value, such as acme-db');
  if (!customer.trim()) throw new InputError('--customer must not be empty');
  if (namespace && !secret) throw new InputError('--namespace is for a Secret; name one with --secret');
  const now = Math.floor(Date.now() / 1000);
  const exp =
    options.expires ?? (options.days && Math.round((options.notBefore ?? now) + options.days * DAY_SECONDS));
  if (exp === undefined) throw new InputError('say when the licence ends, with --expires or --days');
  // Backdated, so that it works at once on a cluster whose clock is behind.
  const nbf = options.notBefore ?? Math.max(Math.min(now, exp) - 300, 0);
  if (exp <= nbf) throw new InputError('the licence would end before it starts');
  if (exp > END_OF_9999) throw new InputError('the licence would end after the year 9999');
  const claims = { iss: issuer, sub: customer, aud: product, jti: randomUUID(), nbf, exp, tier, features };
  const token = await signToken(claims, parsePrivateKey(readText(options.key), options.key));
  if (token.length >= MAX_TOKEN_BYTES)
    throw new InputError('the token would be larger than the limit of 16 KiB');
  if (exp <= now) note('this licence has expired already');
  if (!secret) return console.log(token);
  const metadata = { name: secret, namespace, labels: { [LICENSE_LABEL]: product } };
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { license: token } };
  console.log(asYaml([manifest]));
}

function readToken(text: string, file: string): { bytes: Buffer; secret?: KubeObject } {
  if (!/\bkind"?\s*:/.test(text)) return { bytes: Buffer.from(text) };
  const [found, extra] = parseManifests(text, file).flatMap(({ object: secret }) => {
    const data = foldStringData(secret).data as { license?: unknown } | undefined;
    return typeof data?.license === 'string' ? [{ bytes: Buffer.from(data.license, 'base64'), secret }] : [];
  });
  if (!found || extra) throw new InputError(`${file}: expected one Secret with a key named "license"`);
  return found;
}

async function inspect(file: string, options: InspectOptions): Promise<void> {
  const name = file === '-' ? '<stdin>' : file;
  const { bytes, secret } = readToken(file === '-' ? await readStdin() : readText(file), name);
  const token = extractToken(bytes);
  const read = typeof token === 'string' ? readClaims(token) : token;
  if ('defect' in read) throw new InputError(`${name}: ${read.detail}`);
  const { claims } = read;
  const products = [claims.aud].flat();
  const keys = readPublicKeys(options.key);
  const checked = forProduct(keys.length > 0 ? await verifyToken(bytes, keys) : read, options.product);
  const problem = 'defect' in checked ? checked.detail : undefined;
  const verified = keys.length > 0 && !problem;
  const state = validityOf(claims, { now: Date.now(), graceDays: 0 });
  const time = (seconds?: number): string | undefined =>
    seconds === undefined ? undefined : new Date(seconds * 1000).toISOString();
  print(options, { claims, state, verified, problem }, () =>
    fields({
      Product: products.join(', '),
      Customer: claims.sub,
      Issuer: claims.iss,
      ID: claims.jti,
      Tier: claims.tier,
      Features: claims.features.join(', ') || 'none',
      Starts: time(claims.nbf),
      Ends: `${time(claims.exp)}${state === 'valid' ? '' : ` (${state})`}`,
      Verified: problem ? `no: ${problem}` : verified ? 'yes' : 'not checked; pass --key',
    }),
  );
  if (secret && !products.includes(secret.metadata.labels?.[LICENSE_LABEL] ?? ''))
    note(`Scopegate will not find this Secret without the label ${LICENSE_LABEL}=${products.join(' or ')}`);
  process.exitCode = problem || state !== 'valid' ? 1 : 0;
}
