import { expect, test } from 'vitest';
import { defineController, defineSubscriber } from '../../src/tenants/api.js';

const enter = () => {};
const controller = { name: 'c', for: { apiVersion: 'v1', kind: 'Pod' }, reconcile() {} };

test('a worker that could never run is refused where it is defined', () => {
  expect(() => defineSubscriber({ name: 's' })).toThrow('needs a name, and enter() or leave()');
  expect(() => defineSubscriber({ name: 's', enter, concurrency: 0 })).toThrow('s: concurrency');
  expect(() => defineController({ ...controller, timeoutSeconds: Infinity })).toThrow('c: timeoutSeconds');
  expect(() => defineController({ ...controller, for: { apiVersion: 'v1', kind: '' } })).toThrow('for.kind');
  expect(defineController(controller)).toBe(controller);
});
