import { z } from 'zod';
import { dnsLabel, labelValue } from '../kube/names.js';
import { requirementsOf, selectorSchema } from '../kube/selector.js';
import { ACTIONS } from '../rules/verdict.js';

const path = z.string().min(1);
const paths = z.array(path);
const failurePolicy = z.enum(['Fail', 'Ignore']);

export const EMPTY_SCOPE = 'must not be empty; leave it out to manage every namespace';

const scope = z
  .strictObject({
    namespaceSelector: selectorSchema.optional().describe('Manage the namespaces whose labels match.'),
    namespaces: z.array(dnsLabel).min(1, EMPTY_SCOPE).optional().describe('Manage exactly these namespaces.'),
    alwaysManaged: z.array(dnsLabel).default([]).describe('Managed whatever their labels.'),
    exclude: z
      .array(dnsLabel)
      .default(['kube-system', 'kube-public', 'kube-node-lease'])
      .describe('Never managed.'),
    consistency: z
      .enum(['watch', 'confirm', 'exact'])
      .default('confirm')
      .describe('When to read a namespace from the API server instead of trusting the watch.'),
  })
  .superRefine((value, context) => {
    const refuse = (at: PropertyKey[], message: string): void =>
      context.addIssue({ code: 'custom', path: at, message });
    if (value.namespaces && value.namespaceSelector) {
      refuse(
        ['namespaces'],
        'namespaces and namespaceSelector exclude each other; to add names to a selector, use alwaysManaged',
      );
    }
    // A misspelt key leaves it empty too, and leaving it out would then be bad advice.
    const misspelt = context.issues.some(({ code }) => code === 'unrecognized_keys');
    if (value.namespaceSelector && requirementsOf(value.namespaceSelector).length === 0 && !misspelt)
      refuse(['namespaceSelector'], EMPTY_SCOPE);
    for (const key of ['namespaces', 'alwaysManaged'] as const) {
      value[key]?.forEach((name, index) => {
        if (value.exclude.includes(name)) {
          refuse(
            [key, index],
            `"${name}" is also in scope.exclude (${value.exclude.join(', ')}); take it out of one`,
          );
        }
      });
    }
  });

const license = z.strictObject({
  product: labelValue.min(1).describe("The licence's aud claim, and the value of the Secret's label."),
  publicKeys: paths.min(1).describe("The vendor's public keys, as SPKI PEM files."),
  from: z.enum(['managed', 'own']).default('managed').describe('Which namespaces may hold a licence.'),
  graceDays: z.number().min(0).default(0).describe('How long an expired licence still counts.'),
  gateOnboarding: z.boolean().default(true).describe('Pause new tenants while there is no valid licence.'),
});

const tenants = z.strictObject({
  enabled: z.boolean().default(true).describe('Track tenants: their condition, Events and subscribers.'),
  templates: paths.default([]).describe('Manifests to apply in each tenant, with ${namespace} in values.'),
  onRemoval: z
    .enum(['keep', 'delete'])
    .default('keep')
    .describe('What becomes of them when a tenant leaves.'),
  audit: z.boolean().default(true).describe('Keep checking the objects that exist in tenants.'),
  perSecond: z.number().min(1).default(20).describe('How many namespaces may start onboarding each second.'),
  reports: z.boolean().default(false).describe('Keep a report of its violations in each tenant.'),
  holdPods: z
    .boolean()
    .default(false)
    .describe("Tell a new tenant's Pods to retry until its templates are applied."),
});

const enforcement = z.strictObject({
  workloads: z.boolean().default(false).describe("Rules on Pods also check workloads' Pod templates."),
  existing: z
    .enum(['refuse', 'tolerate'])
    .default('refuse')
    .describe(
      'With tolerate, a violation that is already stored only draws a warning. It implies workloads.',
    ),
  rollbackHours: z
    .number()
    .min(0)
    .max(2160)
    .default(0)
    .describe('With tolerate, for how long a workload may go back to an offence that it has mended.'),
});

const action = z.enum(ACTIONS);
const presets = z.strictObject({
  'pod-security-baseline': action.optional(),
  'pod-security-restricted': action.optional(),
});

export const POD_SECURITY_VERSIONS = ['1.34', '1.35', '1.36', '1.37'] as const;
/** YAML reads an unquoted 1.35 as a number. */
const podSecurityVersion = z
  .literal([...POD_SECURITY_VERSIONS, ...POD_SECURITY_VERSIONS.map(Number)])
  .default('1.34')
  .transform(String);

const live = z.strictObject({
  policies: z
    .boolean()
    .default(false)
    .describe("Read policies from labelled ConfigMaps in Scopegate's namespace too."),
  params: z
    .boolean()
    .default(false)
    .describe('Look a paramRef that the files do not satisfy up in the cluster.'),
});

const tls = z.strictObject({
  mode: z.enum(['managed', 'files']).default('managed'),
  dir: path.optional().describe('Holds ca.crt, tls.crt and tls.key. Default: ./certs'),
  clientCA: path.optional().describe('Admit only clients with a certificate from this CA.'),
  certificateDays: z.number().positive().default(90).describe('Lifetime of a managed certificate.'),
  caDays: z.number().positive().default(3650).describe('Lifetime of a managed CA.'),
});

export const registrationSchema = z
  .strictObject({
    url: z
      .string()
      .regex(/^https:\/\/[^/?#@]+(?:\/[^?#]*)?$/, {
        error: 'must be an https:// URL with no user, query or fragment',
        abort: true,
      })
      .refine((url) => URL.canParse(url), 'must be an https:// URL with a valid host and port')
      .optional(),
    service: z.strictObject({ name: dnsLabel, port: z.int().min(1).max(65_535).default(443) }).optional(),
    failurePolicy: failurePolicy.default('Fail').describe('For managed namespaces, when no replica answers.'),
    clusterFailurePolicy: failurePolicy.default('Ignore').describe('The same for cluster-scoped objects.'),
    timeoutSeconds: z.int().min(1).max(30).default(10),
    screen: z.boolean().default(false).describe('Keep writes that provably pass inside the API server.'),
  })
  .refine(
    ({ url, service }) => (url === undefined) !== (service === undefined),
    'needs exactly one of url and service',
  );

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    instance: dnsLabel
      .default('scopegate')
      .describe('Names the webhook configurations, the Lease and the TLS Secret.'),
    namespace: dnsLabel.optional().describe("Scopegate's own. Default: the pod's, or scopegate-system."),
    scope: scope.prefault({}),
    policies: paths.default([]).describe('Policy files or folders.'),
    modules: paths.default([]).describe('JavaScript modules that export rules, subscribers and controllers.'),
    presets: presets.prefault({}).describe('Built-in policies, each with what a violation leads to.'),
    podSecurityVersion: podSecurityVersion.describe(
      'The Kubernetes version whose standards the presets follow.',
    ),
    enforcement: enforcement.prefault({}),
    live: live.prefault({}),
    license: license.optional(),
    tenants: tenants.prefault({}),
    tls: tls.prefault({}),
    registration: registrationSchema.optional().describe('Left out, nothing is registered.'),
    server: z
      .strictObject({
        drainSeconds: z.number().min(0).default(5).describe('How long to keep serving after SIGTERM.'),
        leaseSeconds: z.int().min(2).default(15).describe('How long a dead leader keeps the Lease.'),
        maxInFlightMiB: z
          .int()
          .min(32)
          .default(48)
          .describe('Memory for the verdicts under way; more must wait.'),
      })
      .prefault({}),
  })
  .refine(({ tenants: { enabled, audit, reports } }) => !reports || (enabled && audit), {
    path: ['tenants', 'reports'],
    message: 'would never be written, since tenants.enabled or tenants.audit is false',
  })
  .refine(({ tenants: { enabled, templates } }) => enabled || templates.length === 0, {
    path: ['tenants', 'templates'],
    message: 'would never be applied, since tenants.enabled is false',
  });

/** What scopegate.yaml holds. */
export type ConfigInput = z.input<typeof configSchema>;

/** With defaults filled in, and paths that no longer depend on the file's folder. */
export type Config = z.output<typeof configSchema> & { namespace: string; tls: { dir: string } };
