import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import { AdmissionServer } from './admission/server.js';
import { configFrom, loadConfig } from './config/load.js';
import type { ConfigInput } from './config/schema.js';
import { buildGate, loadInstallation, type Extensions } from './installation.js';
import { ApiServer } from './kube/api-server.js';
import type { Cluster } from './kube/cluster.js';
import { inPod, loadCredentials } from './kube/credentials.js';
import { folderCluster } from './kube/folder.js';
import { Http } from './kube/http.js';
import { Election } from './kube/lease.js';
import { leaderWork } from './leader.js';
import { createLog } from './ops/log.js';
import { Metrics } from './ops/metrics.js';
import { leaderNote, NOTE_ANNOTATION, podName, untilReady, type Replica } from './ops/replica.js';
import { opsServer } from './ops/server.js';
import { readCas } from './registration/certificates.js';
import { buildRegistration } from './registration/registration.js';
import { unservedResources } from './rules/unserved.js';
import { systemClock } from './runtime/clock.js';
import { InputError } from './runtime/errors.js';

export interface ServeOptions extends Extensions {
  /** The path of a configuration file, or its content. */
  config: string | ConfigInput;
  /** With neither this nor `clusterDir`, the pod's credentials are used. */
  kubeconfig?: string;
  clusterDir?: string;
  /** Default: every address in a pod, and 127.0.0.1 elsewhere. */
  host?: string;
  /** Default: 9443. */
  port?: number;
  /** Default: 8081. */
  opsPort?: number;
  log?: Logger;
}

export interface Scopegate {
  port: number;
  opsPort: number;
  /** Resolves when `/readyz` first succeeds, or when the server is closed before that. */
  ready: Promise<void>;
  /** Turns unready, hands over the leadership, drains and stops. */
  close(options?: { drainSeconds?: number }): Promise<void>;
}

/** Starts a replica, and resolves once it listens. */
export async function serve(options: ServeOptions): Promise<Scopegate> {
  const running = new AbortController();
  setMaxListeners(0, running.signal);
  try {
    return await start(options, running);
  } catch (error) {
    running.abort();
    throw error;
  }
}

async function start(options: ServeOptions, running: AbortController): Promise<Scopegate> {
  const { signal } = running;
  const clock = systemClock;
  const log = options.log ?? createLog();
  const config = typeof options.config === 'string' ? loadConfig(options.config) : configFrom(options.config);
  const installation = await loadInstallation(config, options);
  for (const notice of installation.notices) log.warn(notice);
  const cluster = await openCluster(options, log, signal);
  const api = cluster instanceof ApiServer ? cluster : undefined;
  if (!api && installation.subscribers.length + installation.controllers.length > 0) {
    log.warn('subscribers and controllers do not run against a cluster folder');
  }
  const { gate, checker, start: startWatches } = buildGate(installation, cluster, log);

  const metrics = new Metrics();
  const admission = new AdmissionServer({
    gate,
    log,
    maxInFlightBytes: config.server.maxInFlightMiB * 2 ** 20,
    clientCA: config.tls.clientCA && readCas(config.tls.clientCA).join(''),
    observe: (phase, result, seconds) => metrics.observe(phase, result, seconds),
  });

  const {
    instance,
    namespace,
    server: { leaseSeconds },
  } = config;
  const name = `${podName()}_${randomBytes(4).toString('hex')}`;
  const election =
    api && new Election({ api, name: instance, namespace, identity: name, leaseSeconds, clock, log });
  const lead = api && leaderWork({ installation, api, gate, checker, clock, log }, signal);
  const { snapshots } = gate;
  const registration = await buildRegistration(
    {
      config,
      snapshots,
      api,
      election,
      clock,
      log,
      serve: (material) => admission.useCertificate({ cert: material['tls.crt'], key: material['tls.key'] }),
    },
    signal,
  );

  const { scope } = gate;
  const replica: Replica = {
    name,
    config,
    configDigest: installation.digest,
    scope,
    checker,
    certificates: registration.certificates,
    registrars: registration.registrars,
    election,
    limiter: admission.limiter,
    stopping: false,
  };
  metrics.expose(replica);
  const ops = opsServer(replica, metrics);
  signal.addEventListener('abort', () => void Promise.all([ops.close(), admission.close(0)]), { once: true });

  startWatches(signal);
  const host = options.host ?? defaultHost();
  const port = await listening(admission.listen(host, options.port ?? 9443), '--port');
  await listening(ops.listen({ host, port: options.opsPort ?? 8081 }), '--ops-port');
  const opsPort = (ops.server.address() as AddressInfo).port;
  log.info(
    { host, port, opsPort, rules: snapshots.current.rules.length, consistency: scope.mode },
    'listening',
  );

  const campaigning = new AbortController();
  const annotations = (): Record<string, string> => ({
    [NOTE_ANNOTATION]: JSON.stringify(leaderNote(replica, 10)),
  });
  const campaign = lead && election?.run({ onStartedLeading: lead, annotations }, campaigning.signal);
  registration.start();
  if (api) {
    // Only advice, and an API server that cannot be read is reported by the watches.
    const unserved = unservedResources(snapshots.current.rules, api).catch(() => []);
    void unserved.then((notices) => notices.forEach((notice) => log.warn(notice)));
  }

  let closing: Promise<void> | undefined;
  async function close(drainSeconds: number): Promise<void> {
    replica.stopping = true;
    campaigning.abort();
    await Promise.all([campaign, admission.close(drainSeconds * 1000)]);
    await ops.close();
    running.abort();
    log.info('stopped');
  }
  return {
    port,
    opsPort,
    ready: untilReady(replica, signal).then(() => {
      if (!signal.aborted) log.info({ managed: scope.managedNames().length }, 'ready');
    }),
    close: ({ drainSeconds = config.server.drainSeconds } = {}) => (closing ??= close(drainSeconds)),
  };
}

async function openCluster(
  { kubeconfig, clusterDir }: ServeOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<Cluster> {
  if (kubeconfig && clusterDir) throw new InputError('a kubeconfig and a cluster folder exclude each other');
  if (clusterDir) return folderCluster(clusterDir, log, signal);
  const api = new ApiServer(new Http(await loadCredentials(kubeconfig ? [kubeconfig] : [])), log);
  signal.addEventListener('abort', () => api.close(), { once: true });
  return api;
}

function defaultHost(): string {
  if (!inPod()) return '127.0.0.1';
  return process.env.KUBERNETES_SERVICE_HOST?.includes(':') ? '::' : '0.0.0.0';
}

async function listening<T>(listen: Promise<T>, flag: string): Promise<T> {
  try {
    return await listen;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new InputError(code === 'EADDRINUSE' ? `${message}; choose another with ${flag}` : message);
  }
}
