import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { Replica, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, namespace, review } from '../support/reviews.js';

const DEEP = { expression: 'object.data.deep == object.data.twin', message: 'differ' };
const when = (key) => ({ matchConditions: [{ name: 'asked', expression: `'${key}' in object.data` }] });
const dir = writeFiles({
  'scopegate.yaml': {
    scope: { namespaceSelector: { matchLabels: MANAGED } },
    policies: ['policies.yaml'],
    server: { drainSeconds: 3 },
  },
  'policies.yaml': [
    ...boundPolicy('no-bad', { expression: "!('bad' in object.data)", message: 'bad is not allowed' }),
    ...boundPolicy('no-proto', {
      expression: "!('__proto__' in object.data) && !('constructor' in object.data)",
    }),
    ...boundPolicy('deep-fail', DEEP, { spec: when('fail') }),
    ...boundPolicy('deep-ignore', DEEP, { spec: { ...when('ignore'), failurePolicy: 'Ignore' } }),
    ...boundPolicy(
      'echo',
      { expression: 'false', messageExpression: 'string(object.data.key)' },
      { rule: { resources: ['secrets'] } },
    ),
  ],
  'cluster/namespaces.yaml': [namespace('shop', MANAGED), namespace('other')],
});
let replica;
const allowed = async (body) => (await replica.post('/validate', body)).body.response.allowed;

/** Sends the head of a request and none of its body. */
async function begin(length) {
  const socket = connect({ host: '127.0.0.1', port: replica.port, rejectUnauthorized: false }).on(
    'error',
    () => {},
  );
  await once(socket, 'secureConnect');
  socket.write(
    `POST /validate HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: ${length}\r\n\r\n`,
  );
  return { socket, answer: new Promise((resolve) => socket.once('data', (data) => resolve(String(data)))) };
}

beforeAll(async () => {
  replica = await Replica.start({ config: join(dir, 'scopegate.yaml'), clusterDir: join(dir, 'cluster') });
});
afterAll(() => replica.stop());

test('a denial is a 403, logged with who, what and which rule', async () => {
  const { body } = await replica.post('/validate?timeout=10s', review('shop', { bad: '1' }));
  expect(body.response).toEqual({
    uid: 'u-1',
    allowed: false,
    status: {
      status: 'Failure',
      code: 403,
      reason: 'Forbidden',
      message: '[no-bad] bad is not allowed [at data.bad]',
    },
  });
  const line = await eventually(() =>
    JSON.parse(
      replica.process
        .output()
        .split('\n')
        .find((it) => it.includes('"denied"')),
    ),
  );
  expect(line).toMatchObject({
    user: 'developer',
    operation: 'CREATE',
    kind: 'ConfigMap',
    namespace: 'shop',
    name: 'settings',
    rules: ['no-bad'],
  });
  expect(await replica.metric('scopegate_violations_total', 'rule="no-bad"')).toBe(1);
});

test('unmanaged and missing namespaces pass', async () => {
  expect(await allowed(review('other', { bad: '1' }))).toBe(true);
  expect(await allowed(review('missing', { bad: '1' }))).toBe(true);
});

test('the cluster folder reloads, and a bad edit loses nothing', async () => {
  const file = join(dir, 'cluster/late.json');
  writeFileSync(file, JSON.stringify(namespace('late', MANAGED)));
  await eventually(async () => !(await allowed(review('late', { bad: '1' }))));
  writeFileSync(file, '{');
  await eventually(() => replica.process.output().includes('late.json:1:'));
  expect(await allowed(review('late', { bad: '1' }))).toBe(false);
  rmSync(file);
  await eventually(() => allowed(review('late', { bad: '1' })));
});

test.each([
  ['{"request": hunter2', 'application/json', 400, /^the body is not valid JSON( \(at position \d+\))?$/],
  ['', 'application/json', 400, /not valid JSON/],
  ['[]', 'application/json', 400, /the body must be/],
  [review('shop'), 'text/plain', 415, /Content-Type must be application\/json/],
  [review('shop', {}, { uid: undefined }), 'application/json', 400, /request.uid is required/],
  [review('shop', {}, { operation: 'PATCH' }), 'application/json', 400, /request.operation must be one of/],
  [review('../secrets/a?b'), 'application/json', 400, /not a valid namespace name/],
])('bad input %# gets a 4xx that names the cause', async (body, type, status, message) => {
  expect(await replica.post('/validate', body, type)).toMatchObject({
    status,
    body: { message: expect.stringMatching(message) },
  });
});

test('__proto__ and constructor are ordinary data', async () => {
  expect(await allowed(review('shop', { a: '1' }))).toBe(true);
  for (const key of ['__proto__', 'constructor'])
    expect(await allowed(review('shop', { [key]: '1' }))).toBe(false);
});

test('an object nested 10,000 deep is settled by the failure policy', async () => {
  const deep = (leaf) => `${'{"a":'.repeat(10_000)}${leaf}${'}'.repeat(10_000)}`;
  const body = (key) =>
    JSON.stringify(review('shop', { [key]: '', deep: 1, twin: 2 })).replace(
      '"deep":1,"twin":2',
      `"deep":${deep(1)},"twin":${deep(2)}`,
    );
  expect((await replica.post('/validate', body('fail'))).body.response.status.message).toContain(
    'resulted in error',
  );
  expect(await allowed(body('ignore'))).toBe(true);
});

test("a Secret's data stays out of the log, even when a policy quotes it", async () => {
  const secret = review(
    'shop',
    { key: 'hunter2' },
    { resource: { group: '', version: 'v1', resource: 'secrets' } },
  );
  expect(await allowed(secret)).toBe(false);
  await eventually(() => replica.process.output().includes('"echo"'));
  expect(replica.process.output()).not.toContain('hunter2');
});

test('32 MiB is judged, and more is refused before it is sent', async () => {
  const padding = (32 << 20) - JSON.stringify(review('shop', { bad: '' })).length;
  expect(await allowed(review('shop', { bad: 'x'.repeat(padding) }))).toBe(false);
  const { socket, answer } = await begin((32 << 20) + 1);
  expect(await answer).toMatch(/^HTTP\/1.1 413/);
  socket.destroy();
});

test('with no room, a review is told to retry unless its namespace is unmanaged, and slow senders time out', async () => {
  const large = (name, bytes) => JSON.stringify(review(name, { padding: 'x'.repeat(bytes) }));
  const slow = [await begin(24 << 20), await begin(24 << 20)];
  slow.forEach(({ socket }, index) => socket.write(large(`slow-${index}`, 1 << 20).slice(0, 100_000)));
  await eventually(async () => (await replica.metric('scopegate_in_flight_bytes')) === 48 << 20);
  const answer = async (body) => (await replica.post('/validate?timeout=2s', body)).body.response;
  expect(await answer(large('shop', 2 << 20))).toMatchObject({
    uid: 'u-1',
    allowed: false,
    status: { code: 429, message: expect.stringContaining('namespace "shop"') },
  });
  expect(await answer(large('other', 2 << 20))).toEqual({ uid: 'u-1', allowed: true });
  const ofNamespace = (labels, oldLabels) => {
    const [object, oldObject] = [labels, oldLabels].map((it) => ({
      metadata: { annotations: { ...MANAGED, padding: 'x'.repeat(1 << 20) }, labels: it },
    }));
    const resource = { group: '', version: 'v1', resource: 'namespaces' };
    return answer(review('other', {}, { resource, operation: 'UPDATE', name: 'other', object, oldObject }));
  };
  const answers = await Promise.all([
    ofNamespace({}, {}),
    ofNamespace(MANAGED, {}),
    ofNamespace({}, MANAGED),
  ]);
  expect(answers.map(({ status }) => status?.code)).toEqual([undefined, 429, 429]);
  // A name is not validated before the mutating webhooks, and this one hides the namespace.
  const hidden = { uid: 'u-2', name: 'x'.repeat(2 << 20) };
  expect(await answer({ request: hidden })).toMatchObject({ uid: 'u-2', status: { code: 429 } });
  expect(await replica.metric('scopegate_reviews_total', 'outcome="shed"')).toBe(4);
  await eventually(() => /"chargedTo":"namespace \\"shop\\""/.test(replica.process.output()));
  expect(await allowed(review('shop'))).toBe(true);
  for (const { answer } of slow) expect(await answer).toMatch(/^HTTP\/1.1 408/);
  await eventually(async () => (await replica.metric('scopegate_in_flight_bytes')) === 0);
});

test('senders that stall after their headers crowd out nobody', async () => {
  const stalled = await Promise.all(Array.from({ length: 65 }, () => begin(1 << 20)));
  expect(await allowed(review('shop'))).toBe(true);
  for (const { socket } of stalled) socket.destroy();
});

test('no metric names a namespace, and there is no licence series without licensing', async () => {
  const { body } = await replica.ops('/metrics');
  expect(body).toContain('scopegate_managed_namespaces 1');
  expect(body).not.toMatch(/shop|^scopegate_license/m);
});

test('on SIGTERM it turns unready, keeps serving, finishes what is in flight and exits', async () => {
  const body = JSON.stringify(review('shop'));
  const inFlight = await begin(body.length);
  const exited = replica.stop('SIGTERM');
  await eventually(async () => (await replica.ops('/readyz')).status === 503);
  expect((await replica.ops('/livez')).status).toBe(200);
  expect(await allowed(review('shop'))).toBe(true);
  await eventually(() =>
    begin(0).then(
      ({ socket }) => (socket.destroy(), false),
      () => true,
    ),
  );
  inFlight.socket.write(body);
  expect(await inFlight.answer).toMatch(/^HTTP\/1.1 200[^]*connection: close/i);
  expect(await exited).toBe(0);
});
