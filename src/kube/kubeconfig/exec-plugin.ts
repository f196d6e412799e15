import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { z } from 'zod';
import { InputError, messageOf } from '../../runtime/errors.js';
import { pem, type ClusterEntry, type Context, type Exec } from './files.js';

const optional = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const statusSchema = z
  .object({
    token: optional,
    clientCertificateData: optional,
    clientKeyData: optional,
    expirationTimestamp: optional,
  })
  .refine((status) => status.token ?? (status.clientCertificateData && status.clientKeyData));

type Status = z.output<typeof statusSchema>;

/** A credential plugin, run as kubectl runs it. The Kubernetes client gives one no terminal and no KUBERNETES_EXEC_INFO. */
export class ExecPlugin {
  private latest: Promise<Status> | undefined;
  /** Infinite while the plugin runs, so that calls share the run. */
  private expiry = Infinity;

  constructor(
    private readonly exec: Exec,
    private readonly context: Context,
  ) {}

  /** Kept until it expires or is rejected. */
  credential(): Promise<Status> {
    if (this.latest && Date.now() < this.expiry) return this.latest;
    this.expiry = Infinity;
    return (this.latest = this.run().then(
      (status) => {
        this.expiry = Date.parse(status.expirationTimestamp ?? '') || Number.MAX_SAFE_INTEGER;
        return status;
      },
      (error: unknown) => {
        this.expiry = 0;
        throw error;
      },
    ));
  }

  rejected(): void {
    if (this.expiry !== Infinity) this.expiry = 0;
  }

  private async run(): Promise<Status> {
    const { apiVersion, command, args, env, installHint, interactiveMode, provideClusterInfo } = this.exec;
    const failure = (problem: string): InputError =>
      new InputError(`${this.context.place}: the plugin ${command} ${problem}`);
    const interactive = interactiveMode !== 'Never' && isatty(0);
    if (interactiveMode === 'Always' && !interactive)
      throw failure('needs a terminal, and standard input is not one');
    const spec = { interactive, ...(provideClusterInfo && { cluster: clusterInfo(this.context.cluster) }) };
    const child = spawn(command, args, {
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      env: {
        ...process.env,
        ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
      },
    });
    const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error: unknown) => {
      const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      const problem = missing ? 'was not found' : `cannot be run: ${messageOf(error)}`;
      throw failure([problem, installHint?.trim()].filter(Boolean).join('\n'));
    });
    if (child.exitCode !== 0) throw failure(`failed with ${child.signalCode ?? `status ${child.exitCode}`}`);
    try {
      return statusSchema.parse((JSON.parse(output) as { status: unknown }).status);
    } catch {
      throw failure('did not print an ExecCredential with a token, or a certificate and its key');
    }
  }
}

function clusterInfo(cluster: ClusterEntry): object {
  const ca = pem(cluster['certificate-authority'], cluster['certificate-authority-data']);
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    config:
      cluster.extensions.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}
