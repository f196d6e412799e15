import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConfigInput } from '../../src/config/schema.js';
import { renew } from '../../src/registration/certificates.js';
import type { ControlPlane } from '../../test/support/control-plane.js';
import { freePort, run, start, startNode, type Pod, type Process } from '../../test/support/processes.js';
import { CLI } from '../../test/support/replica.js';
import { ROOT, tool } from '../../test/support/tools.js';
import { Connection, type Endpoint } from './connection.js';
import type { Rig } from './rig.js';
import { bindingOf, MANAGED, policies, type Policy } from './workload.js';

export interface Server extends Endpoint {
  name: string;
  process: Process;
  /** From the start of the process until it could serve. */
  readySeconds: number;
  /** How many namespaces it has read from the API server so far. */
  liveReads(): Promise<number>;
  /** The sum of a metric's series. */
  metric(name: string): Promise<number>;
  stop(): Promise<unknown>;
}

export interface Address {
  host: string;
  port: number;
}

const loopback = async (): Promise<Address> => ({ host: '127.0.0.1', port: await freePort() });

async function secondsUntil(name: string, child: Process, isReady: () => Promise<boolean>): Promise<number> {
  const began = performance.now();
  while (!(await isReady().catch(() => false))) {
    if (!child.running() || performance.now() - began > 120_000)
      throw new Error(`${name} did not become ready:\n${child.output().slice(-3000)}`);
    await sleep(25);
  }
  return (performance.now() - began) / 1000;
}

export interface ScopegateOptions {
  name?: string;
  config?: ConfigInput;
  /** Loaded besides the five checks. */
  extraPolicies?: Policy[];
  /** The policy files' documents, in place of all those. */
  documents?: object[] | undefined;
  address?: Address;
  /** Another build's dist/cli/main.js. */
  cli?: string;
  /** In place of a kubeconfig. */
  pod?: Pod;
}

let replicas = 0;

/** `scopegate serve` from dist/, with the five checks and otherwise its defaults. */
export async function startScopegate(
  rig: Rig,
  plane: ControlPlane,
  {
    name = 'Scopegate',
    config,
    extraPolicies = [],
    documents,
    address,
    pod,
    cli = pod?.cli ?? CLI,
  }: ScopegateOptions = {},
): Promise<Server> {
  const id = `${rig.name}-${++replicas}`;
  const manifests =
    documents ?? [...policies(), ...extraPolicies].flatMap((policy) => [policy, bindingOf(policy)]);
  const file = rig.write(`${id}-policies.yaml`, manifests.map((it) => JSON.stringify(it)).join('\n---\n'));
  const scope = { namespaceSelector: { matchLabels: MANAGED }, ...config?.scope };
  const { host, port } = address ?? (await loopback());
  const opsPort = await freePort();
  const profile = join(ROOT, 'bench/profiles', `${id}.cpuprofile`);
  const profiling = [
    '--cpu-prof',
    `--cpu-prof-dir=${join(profile, '..')}`,
    `--cpu-prof-name=${id}.cpuprofile`,
  ];
  const child = startNode(pod, [
    ...(rig.options.profile ? profiling : []),
    cli,
    'serve',
    `--config=${rig.write(`${id}.yaml`, JSON.stringify({ ...config, policies: [file], scope }))}`,
    ...(pod ? [] : [`--kubeconfig=${plane.kubeconfigFor(plane.tokens.scopegate)}`]),
    `--host=${host}`,
    `--port=${port}`,
    `--ops-port=${opsPort}`,
  ]);
  // Node writes the profile only on a clean exit.
  const stop = (): Promise<unknown> => child.stop(rig.options.profile ? 'SIGINT' : 'SIGKILL');
  rig.defer(stop);

  const ops = async (path: string): Promise<string> =>
    (await fetch(`http://${host}:${opsPort}${path}`)).text();
  async function metric(series: string): Promise<number> {
    const lines = (await ops('/metrics')).split('\n').filter((line) => line.split(/[{ ]/)[0] === series);
    return lines.reduce((sum, line) => sum + Number(line.split(' ').pop()), 0);
  }
  async function liveReads(): Promise<number> {
    const count = /^scopegate_live_reads_total (\S+)/m.exec(await ops('/metrics'))?.[1];
    if (count === undefined) throw new Error(`${name} has no metric scopegate_live_reads_total`);
    return Number(count);
  }
  const readySeconds = await secondsUntil(name, child, async () => (await ops('/readyz')) === 'ok\n');
  if (rig.options.profile) rig.profiles.push({ file: profile, readySeconds });
  return { name, host, port, path: '/validate', process: child, readySeconds, liveReads, metric, stop };
}

/** Of the same kind as Scopegate's own. */
export async function peerCertificate(rig: Rig): Promise<{ ca: string; cert: string; key: string }> {
  const ca = join(rig.dir, 'ca.crt');
  if (!existsSync(ca)) {
    const names = ['127.0.0.1', 'opa.scopegate-system.svc', 'floor.scopegate-system.svc'];
    const keyPair = await renew({}, names, { certificateDays: 90, caDays: 3650 }, Date.now());
    for (const file of ['ca.crt', 'tls.crt', 'tls.key'] as const) rig.write(file, keyPair[file]);
  }
  return { ca, cert: join(rig.dir, 'tls.crt'), key: join(rig.dir, 'tls.key') };
}

async function build(program: string, args: string[]): Promise<void> {
  const { code, stdout, stderr } = await run(program, args, { cwd: join(ROOT, 'bench/checks') });
  if (code !== 0) throw new Error(`${program} failed:\n${stdout}${stderr}`);
}

async function peer(rig: Rig, name: string, child: Process, address: Address): Promise<Server> {
  rig.defer(child.stop);
  const endpoint = { ...address, path: '/' };
  const readySeconds = await secondsUntil(name, child, async () => {
    const connection = new Connection(endpoint);
    await connection.open();
    connection.close();
    return true;
  });
  return {
    ...endpoint,
    name,
    process: child,
    readySeconds,
    liveReads: async () => 0,
    metric: async () => 0,
    stop: child.stop,
  };
}

export async function startFloor(rig: Rig, given?: Address): Promise<Server> {
  const address = given ?? (await loopback());
  const { cert, key } = await peerCertificate(rig);
  const flags = ['--ignoreConfig', '--noCheck', '--target', 'es2023', '--outDir', rig.dir];
  await build(join(ROOT, 'node_modules/.bin/tsc'), [...flags, 'floor.mts']);
  const args = [join(rig.dir, 'floor.mjs'), address.host, `${address.port}`, cert, key];
  return peer(rig, 'floor', start(process.execPath, args), address);
}

interface OpaOptions {
  oneThread?: boolean;
  address?: Address;
  /** Files in bench/checks, loaded besides the five checks. */
  extraChecks?: string[];
}

/** An optimised bundle, little garbage collection and no log of requests. One thread saves Go's scheduler some work. */
export async function startOpa(
  rig: Rig,
  { oneThread = false, address: given, extraChecks = [] }: OpaOptions = {},
): Promise<Server> {
  const address = given ?? (await loopback());
  const { cert, key } = await peerCertificate(rig);
  const bundle = join(rig.dir, 'bundle.tar.gz');
  if (!existsSync(bundle))
    await build(tool('opa'), [
      'build',
      '-O2',
      '-e',
      'system/main',
      '-o',
      bundle,
      'checks.rego',
      ...extraChecks,
    ]);
  const args = [
    'run',
    '--server',
    '--skip-version-check',
    '--log-level=error',
    `--addr=${address.host}:${address.port}`,
    `--tls-cert-file=${cert}`,
    `--tls-private-key-file=${key}`,
    '--bundle',
    bundle,
  ];
  const child = start(tool('opa'), args, { GOGC: '800', ...(oneThread && { GOMAXPROCS: '1' }) });
  return peer(rig, oneThread ? 'OPA, one thread' : 'OPA', child, address);
}

export async function opaVersion(): Promise<string> {
  return /^Version: (\S+)/.exec((await run(tool('opa'), ['version'])).stdout)?.[1] ?? 'of unknown version';
}
