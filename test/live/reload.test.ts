import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { denyLabel, policyConfigMap, withTypo, yamlOf } from '../support/live.js';
import { Replica, writeFiles } from '../support/replica.js';

test('against a cluster folder, policy files and ConfigMaps reload, and a bad edit keeps the last good ones', async () => {
  const home = { instance: 'scopegate', namespace: 'own' };
  const dir = writeFiles({
    'scopegate.yaml': { ...home, policies: ['policies'], live: { policies: true } },
    'policies/a.yaml': denyLabel('first'),
    'cluster/source.yaml': policyConfigMap(home, 'source', denyLabel('stored')),
  });
  const replica = await Replica.start({
    config: join(dir, 'scopegate.yaml'),
    clusterDir: join(dir, 'cluster'),
  });
  onTestFinished(() => void replica.stop());
  const denied = async (label) => {
    const request = {
      uid: '1',
      kind: { version: 'v1', kind: 'ConfigMap' },
      resource: { version: 'v1', resource: 'configmaps' },
      namespace: 'own',
      operation: 'CREATE',
      object: { metadata: { name: 'a', labels: { [label]: 'yes' } } },
    };
    const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
    return !(await replica.post('/validate', review)).body.response.allowed;
  };

  writeFileSync(join(dir, 'policies/b.yaml'), yamlOf(denyLabel('second')));
  await eventually(() => denied('second'));
  writeFileSync(join(dir, 'policies/a.yaml'), withTypo(denyLabel('third')));
  writeFileSync(join(dir, 'cluster/source.yaml'), yamlOf([policyConfigMap(home, 'source', '[')]));
  await eventually(async () => (await replica.report()).problems?.length === 2);
  expect(replica.process.output()).toMatch(/a\.yaml:\d+:\d+: .*the last good policy files stay in force/);
  expect(await Promise.all(['first', 'second', 'stored', 'third'].map(denied))).toEqual([
    true,
    true,
    true,
    false,
  ]);

  writeFileSync(join(dir, 'policies/a.yaml'), yamlOf(denyLabel('third')));
  await eventually(() => denied('third'));
  expect(await denied('first')).toBe(false);
});
