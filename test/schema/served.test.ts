import { expect, test } from 'vitest';
import { systemClock } from '../../src/runtime/clock.js';
import { servedSchemas } from '../../src/schema/served.js';

test('a document is read once for each hash, and outlasts an API server that fails', async () => {
  const state = { now: 0, hash: 'a', down: false };
  const calls: string[] = [];
  const gvk = { 'x-kubernetes-group-version-kind': { group: 'lab.test', version: 'v1', kind: 'Thing' } };
  async function get(path: string) {
    calls.push(path);
    if (state.down) throw new Error('down');
    const serverRelativeURL = `/openapi/v3/apis/lab.test/v1?hash=${state.hash}`;
    if (path === '/openapi/v3') return { paths: { 'apis/lab.test/v1': { serverRelativeURL } } };
    const thing = { properties: { [state.hash]: {} }, 'x-kubernetes-group-version-kind': Object.values(gvk) };
    return { paths: { '/apis/lab.test/v1/things': { post: gvk } }, components: { schemas: { thing } } };
  }
  const source = servedSchemas(get, { ...systemClock, monotonic: () => state.now });
  const after = async (change: object) => {
    Object.assign(state, change);
    const [[first]] = await Promise.all([source('lab.test', 'v1'), source('lab.test')]);
    return [Object.keys(first!.schema.fields!).join(), calls.splice(0).length];
  };
  expect(await after({})).toEqual(['a', 2]);
  expect(await after({ now: 4000 })).toEqual(['a', 0]);
  expect(await after({ now: 6000 })).toEqual(['a', 1]);
  expect(await after({ now: 12_000, hash: 'b', down: true })).toEqual(['a', 1]);
  expect(await after({ now: 18_000, down: false })).toEqual(['b', 2]);
});
