import { testRule } from 'scopegate';
import { describe, expect, test } from 'vitest';
import { defaultSize, validDatabase } from '../../examples/vendor/src/index.js';

const database = (spec) => ({
  apiVersion: 'acme.example/v1',
  kind: 'Database',
  metadata: { name: 'orders', namespace: 'store' },
  spec,
});
const postgres = database({ engine: 'postgres' });

describe('valid-database', () => {
  test('lists each field that breaks the schema', async () => {
    const { denials } = await testRule(validDatabase, {
      object: database({ engine: 'oracle', replicas: 0 }),
    });
    expect(denials).toEqual([
      expect.stringMatching(/^spec.engine: /),
      expect.stringMatching(/^spec.replicas: /),
    ]);
  });

  test('refuses a change of engine, and no other', async () => {
    const update = (spec, oldObject = postgres) =>
      testRule(validDatabase, { oldObject, object: database(spec) });
    expect((await update({ engine: 'mysql' })).denials).toEqual([
      'spec.engine cannot be changed from postgres',
    ]);
    expect((await update({ engine: 'postgres', replicas: 3 })).allowed).toBe(true);
    expect((await update({ engine: 'mysql' }, database({}))).allowed).toBe(true);
  });

  test('warns unless the settings are in the same namespace', async () => {
    const object = database({ engine: 'postgres', settingsFrom: 'tuning' });
    const withSettingsIn = (namespace) =>
      testRule(validDatabase, {
        object,
        cluster: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'tuning', namespace } }],
      });
    expect(await withSettingsIn('store')).toMatchObject({ allowed: true, warnings: [] });
    expect(await withSettingsIn('vault')).toMatchObject({
      allowed: true,
      warnings: ['spec.settingsFrom: there is no ConfigMap "tuning" yet'],
    });
  });
});

describe('default-size', () => {
  test('follows the licence', async () => {
    expect((await testRule(defaultSize, { object: postgres })).patch).toEqual([
      { op: 'add', path: '/spec/replicas', value: 1 },
    ]);
    const { object } = await testRule(defaultSize, { object: postgres, features: ['autoscaling'] });
    expect(object.spec).toEqual({ engine: 'postgres', autoscaling: { maxReplicas: 3 } });
  });

  test('leaves a chosen size alone', async () => {
    const object = database({ engine: 'postgres', replicas: 2 });
    expect((await testRule(defaultSize, { object, features: ['*'] })).patch).toEqual([]);
  });
});
