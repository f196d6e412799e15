import type { Config } from '../config/schema.js';
import { INSTANCE_LABEL, NAME_LABEL } from '../kube/names.js';
import type { Resource } from '../kube/resources.js';
import { negate, type LabelSelector, type Requirement } from '../kube/selector.js';
import type { ResourceRule } from '../rules/matching/resources.js';
import type { FailurePolicy, Phase } from '../rules/rule.js';
import type { Snapshot } from '../rules/snapshot.js';
import type { KubeObject } from '../runtime/object.js';
import { Matcher } from '../scope/matcher.js';
import { screenOf, type MatchCondition } from '../screen/screen.js';

/** Long enough for a live read, and the most that a hung replica can cost an unmanaged write. */
const OUTSIDE_TIMEOUT_SECONDS = 3;

const group = { apiVersion: 'admissionregistration.k8s.io/v1', namespaced: false };
export const CONFIGURATIONS: Record<Phase, Resource> = {
  validate: { ...group, kind: 'ValidatingWebhookConfiguration', plural: 'validatingwebhookconfigurations' },
  mutate: { ...group, kind: 'MutatingWebhookConfiguration', plural: 'mutatingwebhookconfigurations' },
};

export type Registration = NonNullable<Config['registration']>;

/** Every field that the API server would default is spelled out, so that what it stores compares equal. */
export interface Webhook {
  name: string;
  clientConfig: {
    url?: string;
    service?: { name: string; namespace: string; port: number; path: string };
    caBundle?: string;
  };
  rules: ResourceRule[];
  namespaceSelector: LabelSelector;
  objectSelector: LabelSelector;
  matchConditions?: MatchCondition[];
  failurePolicy: FailurePolicy;
  timeoutSeconds: number;
  matchPolicy: 'Equivalent';
  sideEffects: 'None';
  admissionReviewVersions: ['v1'];
  reinvocationPolicy?: 'IfNeeded' | 'Never';
}

export const webhooksIn = (configuration: KubeObject | undefined): Webhook[] =>
  (configuration?.webhooks ?? []) as Webhook[];

export const isForManaged = ({ name }: { name: string }): boolean =>
  /^(?:always-)?managed(?:\.|$)/.test(name);

export interface Part {
  name: string;
  scope: 'Namespaced' | 'Cluster';
  requirements: Requirement[];
  failurePolicy: FailurePolicy;
  timeoutSeconds: number;
}

const byName = (operator: 'In' | 'NotIn', values: string[]): Requirement[] =>
  values.length > 0 ? [{ key: NAME_LABEL, operator, values }] : [];

/**
 * Divides requests into disjoint parts. The outside ones come first: if the API server learns of a
 * fresh label between two webhooks, the request then meets both rather than neither.
 */
export function partition(config: Config, registration: Registration): Part[] {
  const matcher = new Matcher(config);
  const { requirements } = matcher;
  const { failurePolicy, clusterFailurePolicy, timeoutSeconds } = registration;
  const strict = { scope: 'Namespaced', failurePolicy, timeoutSeconds } as const;
  const lenient = { ...strict, failurePolicy: 'Ignore' } as const;
  const unnamed = byName('NotIn', matcher.names('own', 'excluded', 'always'));
  const listed = (name: string, names: string[]): Part[] =>
    names.length > 0 ? [{ ...strict, name, requirements: byName('In', names) }] : [];

  const outside = (config.scope.consistency === 'watch' ? [] : requirements).map((requirement, index) => ({
    ...lenient,
    name: index === 0 ? 'outside' : `outside-${index + 1}`,
    requirements: [...requirements.slice(0, index), negate(requirement), ...unnamed],
    timeoutSeconds: OUTSIDE_TIMEOUT_SECONDS,
  }));
  return [
    ...outside,
    { ...lenient, name: 'own', requirements: byName('In', [matcher.own]) },
    ...(config.scope.namespaces
      ? listed('managed', matcher.names('listed'))
      : [{ ...strict, name: 'managed', requirements: [...requirements, ...unnamed] }]),
    ...listed('always-managed', matcher.names('always')),
    {
      name: 'cluster',
      scope: 'Cluster',
      requirements: byName('NotIn', matcher.names('excluded')),
      failurePolicy: clusterFailurePolicy,
      timeoutSeconds,
    },
  ];
}

function resourceRules(rules: readonly ResourceRule[], scope: Part['scope']): ResourceRule[] {
  const distinct = new Map<string, ResourceRule>();
  for (const rule of rules) {
    if (![scope, '*'].includes(rule.scope ?? '*')) continue;
    // One resource a rule, since the API server refuses a list in which a wildcard covers another item.
    for (const resource of rule.resources) {
      const { apiGroups, apiVersions, operations } = rule;
      const single = {
        apiGroups,
        apiVersions,
        operations: operations.toSorted(),
        resources: [resource],
        scope,
      };
      distinct.set(JSON.stringify(single), single);
    }
  }
  return [...distinct.values()];
}

/** What every webhook has. */
export function webhookAt(
  name: string,
  path: string,
  { instance, namespace }: Config,
  { url, service }: Registration,
): Pick<Webhook, 'name' | 'clientConfig' | 'matchPolicy' | 'sideEffects' | 'admissionReviewVersions'> {
  return {
    name: `${name}.${instance}.scopegate.dev`,
    clientConfig: service
      ? { service: { ...service, namespace, path } }
      : { url: url?.replace(/\/+$/, '') + path },
    matchPolicy: 'Equivalent',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
}

/** The webhooks that send one phase's rules their requests. */
export function webhooksFor(
  config: Config,
  registration: Registration,
  snapshot: Snapshot,
  phase: Phase,
): Webhook[] {
  const { instance } = config;
  const screens = registration.screen ? screenOf(snapshot, phase) : [];
  return snapshot.versionPaths(phase).flatMap((versionPath, index) => {
    // The webhook named `own` fails open and is seldom used, so it is not worth the time that a screen takes to compile.
    const screened = (name: string, scope: Part['scope']): Pick<Webhook, 'matchConditions'> => {
      const matchConditions = name === 'own' ? [] : (screens[index]?.conditions[scope] ?? []);
      return matchConditions.length > 0 ? { matchConditions } : {};
    };
    const path = versionPath.name ? `/${phase}/${versionPath.name}` : `/${phase}`;
    const webhooks = partition(config, registration).map(
      ({ name, scope, requirements, failurePolicy, timeoutSeconds }): Webhook => ({
        ...webhookAt(versionPath.name ? `${name}.${versionPath.name}` : name, path, config, registration),
        rules: resourceRules([...versionPath.resources, ...(versionPath.held ?? [])], scope),
        namespaceSelector: selector(requirements),
        // Scopegate's own objects are exempt anyway, and its Lease must not wait on a replica that hangs.
        objectSelector: selector(
          name === 'own' ? [{ key: INSTANCE_LABEL, operator: 'NotIn', values: [instance] }] : [],
        ),
        ...screened(name, scope),
        failurePolicy,
        timeoutSeconds,
        ...(phase === 'mutate' && { reinvocationPolicy: versionPath.once ? 'Never' : 'IfNeeded' }),
      }),
    );
    return webhooks.filter((webhook) => webhook.rules.length > 0);
  });
}

function selector(requirements: Requirement[]): LabelSelector {
  const stored = requirements.map(({ values, ...rest }) => (values?.length ? { ...rest, values } : rest));
  return stored.length > 0 ? { matchExpressions: stored } : {};
}

export function emptyConfiguration(instance: string, phase: Phase): KubeObject {
  const { apiVersion, kind } = CONFIGURATIONS[phase];
  // Without the annotation, AKS edits the selectors and would fight every repair.
  const annotations = { 'admissions.enforcer/disabled': 'true' };
  return {
    apiVersion,
    kind,
    metadata: { name: instance, labels: { [INSTANCE_LABEL]: instance }, annotations },
  };
}
