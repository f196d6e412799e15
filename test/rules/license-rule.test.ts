import { expect, test } from 'vitest';
import { decide } from '../../src/rules/decide.js';
import { Snapshot, SnapshotSource } from '../../src/rules/snapshot.js';
import { namespace, review } from '../support/reviews.js';
import { loadText } from './documents.js';

const RULE = `
apiVersion: scopegate.dev/v1
kind: LicenseRule
metadata: {name: gated}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
`;

test('a licence check that hangs refuses new use, but not an object that had the feature', async () => {
  const snapshots = new SnapshotSource(new Snapshot(loadText(RULE).rules));
  const license = { check: () => new Promise(() => {}) };
  const deps = { instance: 'scopegate', snapshots, scope: { matcher: {} }, license };
  const judge = (request) =>
    decide(deps, 'validate', request, { timeoutMs: 1000, assume: namespace('shop') });
  const { request } = review('shop');
  const [created, updated] = await Promise.all([
    judge(request),
    judge({ ...request, operation: 'UPDATE', oldObject: request.object }),
  ]);
  expect(created.allowed).toBe(false);
  expect(updated).toMatchObject({ allowed: true, findings: [{ action: 'Warn' }] });
});
