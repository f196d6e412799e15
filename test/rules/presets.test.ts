import { expect, test } from 'vitest';
import { impersonate, prepare, setUpOffline } from '../../src/cli/check/offline.js';
import { configFrom } from '../../src/config/load.js';
import { loadInstallation } from '../../src/installation.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { admit } from '../../src/rules/admit.js';
import { SOUND } from './generated-pods.js';

const RESTRICTED = { 'pod-security-restricted': 'Deny' };
const metadata = { name: 'web', namespace: 'shop' };
const container = (name, more = {}, image = 'app:1') => ({
  name,
  image,
  securityContext: { ...SOUND, ...more },
});
const pod = (spec) => ({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
const deployment = (containers, annotations = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata,
  spec: { template: { metadata: { annotations }, spec: { containers } } },
});

async function findings(config, object, oldObject?) {
  const offline = await setUpOffline(
    await loadInstallation(configFrom(config)),
    new StaticCluster(),
    [],
    'shop',
  );
  const { write, assume } = await prepare(offline, object, oldObject);
  const admission = await admit(offline.deps, { ...write, user: impersonate('dev') }, { assume });
  return admission.findings.map(
    ({ action, rule, message }) => `${action} ${rule.replace('pod-security-', '')}: ${message}`,
  );
}

test.each([
  ['Deny', 'Warn', 'Deny', 'Warn'],
  ['Warn', 'Deny', 'Deny', 'Deny'],
  [undefined, 'Audit', 'Audit', 'Audit'],
])(
  'with baseline as %s and restricted as %s, each violation is told once, with its fix',
  async (baseline, restricted, shared, own) => {
    const presets = { 'pod-security-baseline': baseline, 'pod-security-restricted': restricted };
    const object = pod({
      containers: [container('sound'), container('app', { seccompProfile: { type: 'Unconfined' } })],
      initContainers: [container('init', { capabilities: { drop: ['ALL'], add: ['NET_RAW'] } })],
      ephemeralContainers: [container('debug', { runAsUser: 0 })],
      volumes: [{ name: 'root', hostPath: { path: '/' } }, { name: 'scratch' }],
    });
    expect(await findings({ presets }, object)).toEqual([
      `${shared} capabilities: container init: remove NET_RAW from securityContext.capabilities.add`,
      `${shared} host-path: volume root: replace hostPath with an emptyDir or a persistentVolumeClaim`,
      `${shared} seccomp: container app: set securityContext.seccompProfile.type to RuntimeDefault or Localhost`,
      `${own} run-as-user: container debug: set securityContext.runAsUser to a user other than 0`,
    ]);
  },
);

const privileged = (image?) => container('app', { privileged: true }, image);
const told = (action) => [expect.stringMatching(new RegExp(`^${action} privileged: .*container app`))];

test('a template is judged when it is written, and when an update changes no image', async () => {
  const config = { presets: RESTRICTED, enforcement: { workloads: true } };
  expect(await findings(config, deployment([container('app')]))).toEqual([]);
  expect(await findings(config, deployment([privileged()]))).toEqual(told('Deny'));
  expect(await findings(config, deployment([privileged()]), deployment([container('app')]))).toEqual(
    told('Deny'),
  );
});

test('a tolerated violation can be restarted and given a new image, but not spread', async () => {
  const config = { presets: RESTRICTED, enforcement: { existing: 'tolerate' } };
  const legacy = deployment([privileged()]);
  expect(await findings(config, deployment([privileged('app:2')], { restartedAt: 'now' }), legacy)).toEqual(
    told('Warn'),
  );
  expect(
    await findings(config, pod({ containers: [privileged('app:2')] }), pod({ containers: [privileged()] })),
  ).toEqual(told('Warn'));
  expect(
    await findings(config, deployment([privileged(), container('b', { privileged: true })]), legacy),
  ).toEqual(told('Deny'));
});
