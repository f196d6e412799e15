import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { sleep } from '../../src/runtime/clock.js';
import { Scope } from '../../src/scope/scope.js';
import { connect } from '../support/client.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';

const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };
let plane: ControlPlane;
beforeAll(async () => void (plane = await ControlPlane.start()));
afterAll(() => plane?.stop());

const pathIn = (namespace) => `/api/v1/namespaces/${namespace}/configmaps`;
const store = (namespace, name, text = '', labels = {}) =>
  plane.must('POST', pathIn(namespace), { metadata: { name, labels }, data: { text } });

describe.concurrent('a list', () => {
  const large = Array.from({ length: 24 }, (_, index) => `large-${10 + index}`);
  beforeAll(async () => {
    await plane.createNamespace('large');
    for (const name of large) await store('large', name, 'x'.repeat(1e6));
  });

  test('is read no further than its reader has come, and waits for a slow one', async (context) => {
    const { http, api } = await connect(plane, context);
    let [bytes, calls] = [0, 0];
    const stream = http.stream.bind(http);
    http.stream = async function* (path, call) {
      calls++;
      for await (const chunk of stream(path, call)) yield ((bytes += chunk.length), chunk);
    };
    const names = [];
    for await (const { metadata } of api.list(CONFIG_MAPS, { namespace: 'large' }, { timeoutMs: 10_000 })) {
      if (names.push(metadata.name) === 1) await sleep(10_500);
      expect(bytes).toBeLessThan((names.length + 1) * 1e6);
    }
    expect([names, calls]).toEqual([large, 1]);
  });

  test('asks for fewer items at a time when they are large', async (context) => {
    const { link, api } = await connect(plane, context);
    const limits = [];
    link.intercept = ({ url }) => limits.push(Number(/limit=(\d+)/.exec(url)[1])) < 0;
    await plane.createNamespace('many');
    for (let index = 0; index < 101; index++) await store('many', `item-${index}`, 'x'.repeat(250_000));
    for (const metadataOnly of [false, true])
      for await (const _ of api.list(CONFIG_MAPS, { namespace: 'many', metadataOnly }));
    expect(limits).toEqual([100, 68, 100, 500]);
  });

  test('is taken up again when its connection is cut, and gives each object once', async (context) => {
    const { link, api } = await connect(plane, context);
    const responses = [];
    link.intercept = (_, response) => responses.push(response) < 0;
    const names = [];
    for await (const { metadata } of api.list(CONFIG_MAPS, { namespace: 'large' }))
      if (names.push(metadata.name) === 2) responses[0].destroy();
    expect([names, responses.length]).toEqual([large, 2]);
  });

  test('starts over when its continue token has expired, and gives each object once', async (context) => {
    const { link, api } = await connect(plane, context);
    let expired = false;
    link.intercept = (request, response) => {
      request.url = request.url.replace(/limit=\d+/, 'limit=10');
      if (expired || !request.url.includes('continue=')) return false;
      response.writeHead(410).end();
      return (expired = true);
    };
    const names = [];
    for await (const { metadata } of api.list(CONFIG_MAPS, { namespace: 'large', metadataOnly: true }))
      names.push(metadata.name);
    expect([names, expired]).toEqual([large, true]);
  });
});

describe.concurrent('a watch through the scope', () => {
  /** Watches the ConfigMaps labelled `name`, with a namespace of that name that holds two and is not in scope. */
  async function watching(context, name) {
    const { link, api, signal } = await connect(plane, context);
    await plane.createNamespace(name);
    for (const it of ['a', 'b']) await store(name, it, 'first', { [name]: 'yes' });
    const config = configFrom({ scope: { namespaceSelector: { matchLabels: { [name]: 'yes' } } } });
    // The scope has a connection of its own, which the faults leave alone.
    const scope = new Scope(config, (await connect(plane, context)).api);
    scope.start(signal);
    const query = { labels: [{ key: name, operator: 'Exists' as const }] };
    const cache = api.caches.get({ resource: CONFIG_MAPS, query, scope }).use(signal);
    await cache.synced;
    const texts = () => Object.fromEntries(cache.in(name).map((it) => [it.metadata.name, it.data.text]));
    return { link, cache, texts, label: (value) => plane.label(name, { [name]: value }) };
  }

  test('picks up the objects of a namespace that enters, and forgets them when it leaves', async (context) => {
    const { cache, texts, label } = await watching(context, 'enters');
    expect([...cache.values()]).toEqual([]);
    for (const _ of [1, 2]) {
      await label('yes');
      await eventually(() => cache.holds('enters'));
      expect(texts()).toEqual({ a: 'first', b: 'first' });
      await label(null);
      await eventually(() => !cache.holds('enters'));
      expect([...cache.values(), ...cache.in('enters')]).toEqual([]);
    }
  });

  test('does not bring back what was changed or deleted while the namespace was listed', async (context) => {
    const { link, cache, texts, label } = await watching(context, 'races');
    await store('races', 'c', 'first', { races: 'yes' });
    const early = await plane.get(`${pathIn('races')}?labelSelector=races`);
    let answer;
    link.intercept = ({ url }, response) => url.startsWith(pathIn('races')) && Boolean((answer = response));
    await label('yes');
    await eventually(() => answer !== undefined);
    await plane.must('DELETE', `${pathIn('races')}/b`);
    await plane.must('PATCH', `${pathIn('races')}/a`, { data: { text: 'second' } });
    await eventually(() => texts().a === 'second');
    answer.end(JSON.stringify(early));
    await eventually(() => cache.holds('races'));
    expect(texts()).toEqual({ a: 'second', c: 'first' });
  });

  test('says why a namespace could not be listed, and tries again', async (context) => {
    const { link, cache, label } = await watching(context, 'fails');
    link.intercept = ({ url }, response) =>
      url.startsWith(pathIn('fails')) && Boolean(response.writeHead(500).end());
    await label('yes');
    await eventually(() => /HTTP 500/.test(cache.problemIn('fails') ?? ''));
    expect(cache.holds('fails')).toBe(false);
    link.intercept = undefined;
    await eventually(() => cache.holds('fails'));
  });
});

test('discovery marks what can be listed but not written', async (context) => {
  const { api } = await connect(plane, context);
  const { resources } = await api.discover((group) => group === '');
  expect(resources.filter(({ readOnly }) => readOnly).map(({ kind }) => kind)).toEqual(['ComponentStatus']);
});
