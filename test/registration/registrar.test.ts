import { setMaxListeners } from 'node:events';
import { expect, test, vi } from 'vitest';
import { casOf, fingerprint, RETIRING, withCas } from '../../src/registration/bundle.js';
import { webhooksIn, type Webhook } from '../../src/registration/webhooks.js';
import { ScreenKeeper } from '../../src/registration/screen-keeper.js';
import { Notifier } from '../../src/runtime/changes.js';
import { FakeClock } from '../support/fake-clock.js';
import { FakeLeadership, OneObject } from '../support/fake-objects.js';
import { registrarWith } from '../support/registrar.js';

const pem = (text) => `-----BEGIN CERTIFICATE-----\n${text}\n-----END CERTIFICATE-----\n`;
const [OURS, THEIRS] = [pem('ours'), pem('theirs')];
const webhook = (name, ...cas) => withCas({ name, clientConfig: {} } as Webhook, cas);
const configuration = (...webhooks) => ({ metadata: { name: 'scopegate' }, webhooks });

async function start({ leading = true, wanted = ['pods'], stored = undefined } = {}) {
  const [clock, api, leadership] = [new FakeClock(), new OneObject(), new FakeLeadership().set(leading)];
  api.set(stored);
  const [rules, running] = [new Notifier(), new AbortController()];
  setMaxListeners(0, running.signal);
  const own = { cas: [OURS], changes: new Notifier() };
  const webhooks = () => wanted.map((name) => webhook(name));
  const registrar = registrarWith({
    api,
    webhooks,
    rules,
    screen: new ScreenKeeper('ours', false),
    leadership,
    clock,
  });
  const trustedAt = [];
  registrar.changes.subscribe(
    () => registrar.trusts(own.cas) && trustedAt.push(clock.monotonic()),
    running.signal,
  );
  void registrar.run(own, running.signal);
  await clock.advance();
  return {
    clock,
    api,
    leadership,
    own,
    registrar,
    trustedAt,
    names: () => webhooksIn(api.object).map(({ name }) => name),
    cas: () => casOf(webhooksIn(api.object)[0]),
    announced: () => api.object.metadata.annotations?.[RETIRING] ?? null,
    publish(...names) {
      wanted = names;
      rules.notify();
      return clock.advance();
    },
  };
}

test('the leader creates and fills the configuration, and then rests with no timer', async () => {
  const { clock, api, registrar } = await start();
  expect(api.object.webhooks).toEqual([webhook('pods', OURS)]);
  await clock.advance(10_000);
  expect([registrar.writes, clock.pendingTimers]).toEqual([1, 0]);
});

test('a new CA is trusted once the API server has had time to learn of it', async () => {
  const { clock, trustedAt } = await start();
  await clock.advance(2000);
  expect(trustedAt).toEqual([1500]);
});

test('a standby stops waiting for a leader that registers nothing', async () => {
  const { clock, trustedAt, names } = await start({ leading: false });
  await clock.advance(60_000);
  expect([trustedAt, names()]).toEqual([[5000], []]);
});

test('the writes that it took to settle with a provider are not reported as a contest', async () => {
  const { clock, api, registrar } = await start();
  // One more write than a start usually takes.
  api.set(configuration());
  await clock.advance(1000);
  const namespaceSelector = { matchExpressions: [{ key: 'control-plane', operator: 'DoesNotExist' }] };
  while (registrar.additions.length === 0 && clock.monotonic() < 60_000) {
    api.set(configuration({ ...webhook('pods', OURS), namespaceSelector }));
    await clock.advance(200);
  }
  expect(registrar).toMatchObject({ writes: 5, additions: [{ key: 'control-plane' }], problem: undefined });
});

test('an edit is repaired with no wait', async () => {
  const { clock, api, names } = await start();
  await clock.advance(60_000);
  api.set(configuration());
  await clock.advance();
  expect(names()).toEqual(['pods']);
});

test('each change of the rules is registered with no wait, however many there are', async () => {
  const { publish, names, registrar } = await start();
  for (const name of 'abcdefgh') {
    await publish('pods', name);
    expect(names()).toEqual(['pods', name]);
  }
  await publish('pods', 'h');
  expect(registrar.writes).toBe(9);
});

test('the configuration is created for the first rule, but one that was deleted stays deleted', async () => {
  const { clock, api, publish, names } = await start({ wanted: [] });
  expect(api.object).toBeUndefined();
  await publish('pods');
  expect(names()).toEqual(['pods']);
  api.set(undefined);
  await publish('secrets');
  await clock.advance(60_000);
  expect(api.object).toBeUndefined();
});

test('a rival writer causes no storm', async () => {
  const { clock, api, registrar } = await start();
  for (let round = 0; round < 600; round++) {
    api.set(configuration(webhook('rival', OURS)));
    await clock.advance(100);
  }
  expect(registrar.writes).toBe(8);
});

test('a write that fails is tried again', async () => {
  const { clock, api, publish, names } = await start();
  vi.spyOn(api, 'merge').mockRejectedValueOnce(new Error('unreachable'));
  await publish('secrets');
  expect(names()).toEqual(['pods']);
  await clock.advance(300);
  expect(names()).toEqual(['secrets']);
});

test('a standby only adds its CAs, and takes over the entries when it leads', async () => {
  const stored = configuration(webhook('old', THEIRS));
  const { clock, api, own, leadership, names } = await start({ leading: false, stored });
  await clock.advance(60_000);
  own.cas = [OURS, pem('next')];
  own.changes.notify();
  await clock.advance();
  expect(api.object.webhooks).toEqual([webhook('old', THEIRS, ...own.cas)]);
  await clock.advance(60_000);
  leadership.set(true);
  await clock.advance();
  expect(names()).toEqual(['pods']);
});

test('the leader announces a foreign CA, and drops it after the notice', async () => {
  const { clock, cas, announced } = await start({ stored: configuration(webhook('pods', OURS, THEIRS)) });
  await clock.advance(32_999);
  expect([cas(), announced()]).toEqual([[OURS, THEIRS], fingerprint(THEIRS)]);
  await clock.advance(1);
  expect([cas(), announced()]).toEqual([[OURS], null]);
});

test('a standby objects to the retirement of its own CA', async () => {
  const metadata = { name: 'scopegate', annotations: { [RETIRING]: `${fingerprint(OURS)},other` } };
  const { announced } = await start({
    leading: false,
    stored: { metadata, webhooks: [webhook('pods', OURS)] },
  });
  expect(announced()).toBe('other');
});
