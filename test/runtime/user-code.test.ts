import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { freePort, run, start } from '../support/processes.js';
import { Replica, writeFiles } from '../support/replica.js';
import { MANAGED, namespace, review } from '../support/reviews.js';
import { ROOT } from '../support/tools.js';

const dist = (file) => JSON.stringify(pathToFileURL(join(ROOT, 'dist', file)).href);

const RULES = `
import { stat } from 'node:fs';
import { defineValidation } from ${dist('index.js')};
const never = () => new Promise(() => {});
const ways = {
  timer: (boom) => (setTimeout(boom), never()),
  immediate: (boom) => (setImmediate(boom), never()),
  tick: (boom) => (process.nextTick(boom), never()),
  file: (boom) => (stat('.', boom), never()),
  nothing: () => (setTimeout(() => { throw null; }), never()),
  late: (boom) => void setTimeout(boom, 10),
  forgotten: (boom) => void Promise.resolve().then(boom),
  microtask: (boom) => void setTimeout(() => queueMicrotask(boom), 10),
  abort: (boom, signal) => (signal.addEventListener('abort', boom), never()),
};
export const rules = ['Fail', 'Ignore'].map((failurePolicy) => defineValidation({
  name: failurePolicy.toLowerCase(),
  for: { apiVersion: 'v1', kind: 'Secret' },
  failurePolicy,
  validate({ object: { data }, signal }) {
    const boom = () => { throw new Error('bad password:\\n    at ' + data.password + ':1:1'); };
    if (data.policy === failurePolicy) return ways[data.way](boom, signal);
  },
}));`;

const HOST = `
import { serve } from ${dist('index.js')};
import { rules } from './rules.mjs';
const [port, opsPort] = process.argv.slice(2).map(Number);
await serve({ config: { tls: { dir: process.env.DIR + '/tls' } }, clusterDir: process.env.DIR + '/cluster', rules, port, opsPort });`;

async function launch(how: string): Promise<Replica> {
  const dir = writeFiles({
    'rules.mjs': RULES,
    'host.mjs': HOST,
    'scopegate.yaml': { modules: ['./rules.mjs'], tls: { dir: './tls' } },
    'cluster/shop.yaml': namespace('shop', MANAGED),
  });
  if (how === 'scopegate serve')
    return Replica.start({ config: join(dir, 'scopegate.yaml'), clusterDir: join(dir, 'cluster') });
  const [port, ops] = [await freePort(), await freePort()];
  const child = start(process.execPath, [join(dir, 'host.mjs'), `${port}`, `${ops}`], { DIR: dir });
  return (Reflect.construct(Replica, [child, port, `http://127.0.0.1:${ops}`]) as Replica).ready();
}

describe.each(['scopegate serve', 'serve()'])('under %s', (how) => {
  let replica: Replica;
  beforeAll(async () => void (replica = await launch(how)));
  afterAll(() => replica?.stop());

  /** The answer, once the throw has been logged and survived. */
  async function provoke(way: string, policy: string, timeout = '30s') {
    const reports = () => replica.process.output().split(/uncaught error in users' code/).length;
    const before = reports();
    const secret = {
      kind: { group: '', version: 'v1', kind: 'Secret' },
      resource: { group: '', version: 'v1', resource: 'secrets' },
    };
    const { body } = await replica.post(
      `/validate?timeout=${timeout}`,
      review('shop', { way, policy, password: 'hunter2' }, secret),
    );
    await eventually(() => reports() > before || !replica.process.running());
    expect(await replica.isReady()).toBe(true);
    expect(replica.process.output()).not.toContain('hunter2');
    return body.response;
  }

  test.each(['timer', 'immediate', 'tick', 'file', 'nothing'])(
    'a throw in a callback (%s) is settled by the failure policy',
    async (way) => {
      const refused = await provoke(way, 'Fail');
      expect(refused.allowed).toBe(false);
      expect(refused.status.message).toMatch(way === 'nothing' ? /null/ : /bad password/);
      expect((await provoke(way, 'Ignore')).allowed).toBe(true);
    },
  );

  // On Node 20, only the path of a configured module tells whose microtask it was.
  const traceable = how === 'scopegate serve' || !process.version.startsWith('v20.');
  test.each(['late', 'forgotten', ...(traceable ? ['microtask'] : [])])(
    'a throw that the rule does not wait for (%s) is only logged',
    async (way) => {
      expect((await provoke(way, 'Fail')).allowed).toBe(true);
    },
  );

  test('a throw in an abort listener is survived', async () => {
    expect((await provoke('abort', 'Fail', '2s')).allowed).toBe(false);
    expect(replica.process.output()).toMatch(
      /"owner":"rule \\"fail\\"","type":"Error","frames":\["at .*rules\.mjs/,
    );
  });
});

describe('beside the containment', () => {
  const script = (code: string) =>
    run(process.execPath, [
      '--input-type=module',
      '-e',
      `
      import { asUserCode, containUserCode } from ${dist('runtime/user-code.js')};
      import { asUserWorker } from ${dist('tenants/user-workers.js')};
      import { selectorText } from ${dist('kube/selector.js')};
      const running = new AbortController();
      containUserCode({ log: { error: ({ owner }) => console.log(owner) }, modules: [] }, running.signal);
      const boom = () => { throw new Error('boom'); };
      ${code}`,
    ]);

  test.each([
    ['a throw of the host', 'setTimeout(boom)', /boom/],
    ['a rejection of the host', 'Promise.resolve().then(boom)', /boom/],
    [
      "a bug of Scopegate's, in a timer that a rule led to",
      "asUserCode('rule', () => setTimeout(selectorText))",
      /TypeError/,
    ],
    ['a throw after it has stopped', "running.abort(); asUserCode('rule', () => setTimeout(boom))", /boom/],
  ])('%s still ends the process', async (_, code, message) => {
    expect(await script(code)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
  });

  test("the host's own handler still decides about the host's errors", async () => {
    const result = await script(
      "process.on('uncaughtException', () => console.log('handled')); setTimeout(boom)",
    );
    expect(result).toMatchObject({ code: 0, stdout: 'handled\n' });
  });

  test("a throw in a subscriber's timer fails that call", async () => {
    const result = await script(`
      const worker = asUserWorker({ name: 'dns', enter: () => new Promise(() => setTimeout(boom)) });
      await worker.enter({}, { signal: running.signal }).catch((error) => console.log(error.message));`);
    expect(result).toMatchObject({ code: 0, stdout: 'worker "dns"\nboom\n' });
  });
});
