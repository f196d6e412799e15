import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { Replica, writeFiles } from '../support/replica.js';
import { MANAGED, namespace, review } from '../support/reviews.js';

const dir = writeFiles({
  'scopegate.yaml': { scope: { namespaceSelector: { matchLabels: MANAGED } }, modules: ['rules.mjs'] },
  'rules.mjs': `
    import { defineValidation } from 'scopegate';
    export default defineValidation({
      name: 'lenient',
      for: { apiVersion: 'v1', kind: 'ConfigMap' },
      failurePolicy: 'Ignore',
      async validate({ object: { data } }) {
        if (data.burn) for (const until = Date.now() + 2000; Date.now() < until; );
        if (!data.wait) return;
        console.log('waiting for ' + data.wait);
        await new Promise(() => {});
      },
    });`,
  'cluster/namespaces.yaml': [namespace('shop', MANAGED), namespace('noisy', MANAGED)],
});
let replica;
beforeAll(async () => {
  replica = await Replica.start({ config: join(dir, 'scopegate.yaml'), clusterDir: join(dir, 'cluster') });
});
afterAll(() => replica.stop());

const answer = async (name, data) =>
  (await replica.post('/validate?timeout=5s', review(name, data))).body.response;

test('a rule that overruns by itself is settled by its failure policy', async () => {
  expect(await answer('shop', { wait: 'ever' })).toMatchObject({ allowed: true });
});

test('one whose time went on another namespace admits nothing', async () => {
  const waiting = answer('shop', { wait: 'its turn' });
  await eventually(() => replica.process.output().includes('waiting for its turn'));
  await answer('noisy', { burn: 'yes' });
  expect(await waiting).toMatchObject({ allowed: false, status: { code: 429 } });
});
