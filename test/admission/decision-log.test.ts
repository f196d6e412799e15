import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { Replica, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, namespace, review } from '../support/reviews.js';

const both = { rule: { resources: ['configmaps', 'secrets'] } };
const dir = writeFiles({
  'scopegate.yaml': {
    scope: { namespaceSelector: { matchLabels: MANAGED } },
    policies: ['policies.yaml'],
    modules: ['rule.mjs'],
  },
  'policies.yaml': [
    ...boundPolicy('passes', { expression: 'true' }, both),
    ...boundPolicy('echoes', { expression: 'false', messageExpression: 'string(object.data.key)' }, both),
    ...boundPolicy('errs', { expression: "object.data[object.data.key] == ''" }, both),
    ...boundPolicy('pods', { expression: 'false' }, { rule: { resources: ['pods'] } }),
  ],
  'rule.mjs': `
    import { defineValidation } from 'scopegate';
    export default defineValidation({
      name: 'throws',
      for: { apiVersion: 'v1', kind: 'Secret' },
      validate({ object }) { throw new Error(atob(object.data.key)); },
    });`,
  'cluster/namespaces.yaml': [namespace('shop', MANAGED), namespace('other')],
});
let replica;

beforeAll(async () => {
  replica = await Replica.start({
    config: join(dir, 'scopegate.yaml'),
    clusterDir: join(dir, 'cluster'),
    flags: ['--log-level', 'debug'],
  });
});
afterAll(() => replica?.stop());

/** The logged trace of one review, as `rule: outcome, reason`. */
async function traceOf(body) {
  await replica.post('/validate', body);
  const logged = (line) => line.includes('"reviewed"') && line.includes(`"${body.request.uid}"`);
  const { trace } = await eventually(() => JSON.parse(replica.process.output().split('\n').find(logged)));
  return Object.fromEntries(
    trace.map(({ rule, outcome, reason }) => [rule, `${outcome} ${reason ?? ''}`.trim()]),
  );
}

test('at debug level, each review is logged with what every rule made of it', async () => {
  expect(await traceOf(review('shop', { key: 'visible' }, { uid: 'managed' }))).toEqual({
    passes: 'passed',
    echoes: 'failed visible',
    errs: expect.stringMatching(/^errored .*no such key/),
    pods: expect.stringMatching(/^skipped .*do not cover/),
    throws: expect.stringMatching(/^skipped /),
  });
  expect(await traceOf(review('other', {}, { uid: 'unmanaged' }))).toMatchObject({
    echoes: 'skipped the namespace is not managed',
  });
});

test("nothing of a Secret's data is logged, whether a rule quotes it, errs on it or throws it", async () => {
  const key = btoa('correct-horse');
  const body = review(
    'shop',
    {},
    {
      uid: 'secret',
      kind: { group: '', version: 'v1', kind: 'Secret' },
      resource: { group: '', version: 'v1', resource: 'secrets' },
      object: { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'settings' }, data: { key } },
    },
  );
  expect(await traceOf(body)).toMatchObject({
    echoes: expect.stringMatching(/^failed/),
    errs: expect.stringMatching(/^errored/),
    throws: expect.stringMatching(/^errored/),
  });
  // The denial is the review's last line.
  await eventually(() => /"uid":"secret".*"denied"/.test(replica.process.output()));
  expect(replica.process.output()).not.toMatch(new RegExp(`correct-horse|${key}`));
});
