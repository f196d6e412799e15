import { expect, test } from 'vitest';
import { reportOf } from '../../src/audit/reports.js';
import { rollUp } from '../../src/audit/violations.js';

const ref = (kind: string, name: string) => ({ apiVersion: 'v1', kind, namespace: 'shop', name });
const WEB = ref('Deployment', 'web');
const found = (object, more = {}) => ({ rule: 'r', action: 'Deny', message: object.name, object, ...more });
const pod = (name: string, more = {}) => found(ref('Pod', name), { workload: WEB, ...more });
const rows = async (...violations) =>
  (await rollUp(violations)).map((it) => `${it.object.name} ${it.rule} ${it.message}`);

test("a workload's own violation stands for those of what it made, in any order", async () => {
  expect(await rows(pod('a'), found(WEB), pod('b'))).toEqual(['web r web']);
  expect(await rows(pod('b'), pod('a'))).toEqual(['web r a']);
  expect(await rows(pod('a'), pod('b'))).toEqual(['web r a']);
});

test('another rule or another standing is another row', async () => {
  expect(await rows(found(WEB), pod('a', { rule: 's' }))).toEqual(['web r web', 'web s a']);
  expect(await rows(found(WEB, { standing: 'excepted' }), pod('a'))).toEqual(['web r web', 'web r a']);
});

test('a report counts every violation, and keeps the gravest rows', () => {
  const warned = Array.from({ length: 5000 }, (_, i) => found(ref('Pod', `p${i}`), { action: 'Warn' }));
  const { summary, results } = reportOf([...warned, found(WEB)], 'scopegate');
  expect(summary).toMatchObject({ fail: 1, warn: 5000 });
  expect(results).toHaveLength(250);
  expect(results[0]).toMatchObject({ result: 'fail', resources: [WEB] });
});
