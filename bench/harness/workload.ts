import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';

export const MANAGED = { 'scopegate.dev/managed': 'true' };
export const CHECKS = [
  'no-privileged',
  'no-host-access',
  'allowed-registries',
  'pinned-images',
  'required-label',
] as const;
export type Check = (typeof CHECKS)[number];

/** After this many Pods the mix repeats. */
export const MIX = 50;

/** One Pod in ten breaks a check, each check in turn. */
export const flawOf = (index: number): Check | undefined =>
  index % 10 === 9 ? CHECKS[Math.floor(index / 10) % CHECKS.length] : undefined;

export interface Review {
  uid: string;
  body: Buffer;
  /** The one check that must refuse it, if any. */
  deniedBy: Check | undefined;
}

export interface Policy {
  metadata: { name: string };
  spec: object;
}

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

export const policies = (): Policy[] =>
  parseAllDocuments(readFileSync(new URL('../checks/policies.yaml', import.meta.url), 'utf8')).map(
    (document) => document.toJS() as Policy,
  );

export const bindingOf = ({ metadata }: Policy, matchResources?: object): object => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata,
  spec: { policyName: metadata.name, validationActions: ['Deny'], matchResources },
});

function container(name: string, variables: number, flaw?: Check): object {
  const registry = flaw === 'allowed-registries' ? 'other.example.com' : 'registry.example.com';
  return {
    name,
    image: `${registry}/shop/${name}:${flaw === 'pinned-images' ? 'latest' : '1.24.3'}`,
    env: range(variables).map((at) => ({ name: `SETTING_${at}`, value: `${name}-${at}.shop.example` })),
    resources: { limits: { cpu: '500m', memory: '256Mi' }, requests: { cpu: '100m', memory: '128Mi' } },
    volumeMounts: [{ name: 'config', readOnly: true, mountPath: '/etc/shop' }],
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
    imagePullPolicy: 'IfNotPresent',
    securityContext: { runAsNonRoot: true, ...(flaw === 'no-privileged' && { privileged: true }) },
  };
}

export interface Shape {
  containers: number;
  /** Environment variables in each container. They are what makes a review large. */
  variables: number;
  annotation?: string;
}

export const SMALL: Shape = { containers: 2, variables: 20 };
export const LARGE: Shape = { containers: 20, variables: 437 };

/** A flaw is in the last container, so that no server can stop early. */
export function pod(namespace: string, index: number, shape = SMALL): object {
  const flaw = flawOf(index);
  const last = shape.containers - 1;
  return {
    kind: 'Pod',
    apiVersion: 'v1',
    metadata: {
      name: `checkout-${index}`,
      namespace,
      labels: {
        ...(flaw !== 'required-label' && { 'app.kubernetes.io/name': 'checkout' }),
        'app.kubernetes.io/part-of': 'shop',
        'pod-template-hash': '7d9c6b5f48',
      },
      annotations: { 'example.com/note': shape.annotation ?? 'serves the checkout page' },
    },
    spec: {
      volumes: [
        { name: 'config', configMap: { name: 'checkout', defaultMode: 420 } },
        {
          name: 'scratch',
          ...(flaw === 'no-host-access' ? { hostPath: { path: '/var' } } : { emptyDir: {} }),
        },
      ],
      initContainers: [container('migrate', 4)],
      containers: range(shape.containers).map((at) =>
        container(`app-${at}`, shape.variables, at === last ? flaw : undefined),
      ),
      restartPolicy: 'Always',
      terminationGracePeriodSeconds: 30,
      dnsPolicy: 'ClusterFirst',
      schedulerName: 'default-scheduler',
      tolerations: ['not-ready', 'unreachable'].map((state) => ({
        key: `node.kubernetes.io/${state}`,
        operator: 'Exists',
        effect: 'NoExecute',
        tolerationSeconds: 300,
      })),
    },
    status: { phase: 'Pending', qosClass: 'Burstable' },
  };
}

export function review(namespace: string, index: number, shape = SMALL): Review {
  const uid = randomUUID();
  const kind = { group: '', version: 'v1', kind: 'Pod' };
  const resource = { group: '', version: 'v1', resource: 'pods' };
  const request = {
    uid,
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    name: `checkout-${index}`,
    namespace,
    operation: 'CREATE',
    userInfo: {
      username: 'system:serviceaccount:kube-system:replicaset-controller',
      groups: ['system:serviceaccounts', 'system:serviceaccounts:kube-system', 'system:authenticated'],
    },
    object: pod(namespace, index, shape),
    oldObject: null,
    dryRun: false,
    options: { kind: 'CreateOptions', apiVersion: 'meta.k8s.io/v1' },
  };
  const text = JSON.stringify({ kind: 'AdmissionReview', apiVersion: 'admission.k8s.io/v1', request });
  // The API server escapes this character, which is how a legal object makes a review six times its size.
  return { uid, body: Buffer.from(text.replaceAll('<', '\\u003c')), deniedBy: flawOf(index) };
}

export const mix = (namespace: string, shape = SMALL): Review[] =>
  range(MIX).map((index) => review(namespace, index, shape));

/** Throws unless the verdict is the expected one, and a denial names that check and no other. */
export function verify(who: string, expected: Check | undefined, allowed: unknown, message = ''): void {
  const named = CHECKS.filter((check) => message.includes(check)).join();
  if (allowed === (expected === undefined) && named === (expected ?? '')) return;
  const wanted = expected ? `a denial by ${expected}` : 'admission';
  throw new Error(`${who} gave a wrong answer: expected ${wanted}, got allowed=${allowed} ${message}`);
}
