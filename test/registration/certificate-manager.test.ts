import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import { CertificateManager } from '../../src/registration/certificate-manager.js';
import { hostNames, renew, renewalTime } from '../../src/registration/certificates.js';
import { Notifier } from '../../src/runtime/changes.js';
import { FakeClock } from '../support/fake-clock.js';
import { FakeLeadership } from '../support/fake-objects.js';

// Making a key takes real time, so the manager is handed certificates that were made beforehand.
vi.mock(import('../../src/registration/certificates.js'), async (original) => {
  const real = await original();
  return { ...real, renew: vi.fn(real.renew) };
});

const HOUR = 3_600_000;
const config = configFrom({ tls: { certificateDays: 1 } });
const issue = (certificateDays) =>
  renew({}, hostNames(config), { ...config.tls, certificateDays }, new FakeClock().now());
const [first, second] = [await issue(1), await issue(1 + 16 / 24)];
vi.mocked(renew).mockResolvedValue(second);

async function start({ leading = false, stored = first as object, trusted = [first, second] } = {}) {
  const [clock, leadership, stores] = [new FakeClock(), new FakeLeadership().set(leading), new Notifier()];
  const put = (keyPair) => ((stored = keyPair), stores.notify());
  const replace = vi.fn(async (keyPair) => put(keyPair));
  const read = vi.fn(() => ({ keyPair: stored, replace }));
  const store = { place: 'the store', read, subscribe: stores.subscribe.bind(stores) };
  const bundle = {
    changes: new Notifier(),
    trusts: (cas) => trusted.some((keyPair) => cas.includes(keyPair['ca.crt'])),
  };
  const served = [];
  const serve = (keyPair) => served.push(keyPair);
  const log = pino({ enabled: false });
  const manager = new CertificateManager({ config, store, bundles: [bundle], leadership, clock, log, serve });
  void manager.run(new AbortController().signal);
  await clock.advance();
  function trust(...keyPairs) {
    trusted = keyPairs;
    bundle.changes.notify();
    return clock.advance();
  }
  return { clock, leadership, manager, served, read, replace, put, trust };
}

test('it is accepted when the bundle trusts it, and stays so when the bundle is wiped', async () => {
  const { manager, served, trust } = await start({ trusted: [] });
  const told = [];
  manager.changes.subscribe(() => told.push(manager.accepted), new AbortController().signal);
  expect([served, manager.accepted]).toEqual([[first], false]);
  await trust(first);
  await trust();
  expect([told, manager.accepted]).toEqual([[true], true]);
});

test.each([true, false])('one from a clock that is fast is never served; leading: %s', async (leading) => {
  const future = await (
    await vi.importActual('../../src/registration/certificates.js')
  ).renew({}, hostNames(config), config.tls, new FakeClock().now() + 2 * HOUR);
  const { clock, served, put, replace } = await start({ leading, trusted: [first, second, future] });
  put(future);
  await clock.advance(1000);
  expect(served).toEqual(leading ? [first, second] : [first]);
  expect(replace).toHaveBeenCalledTimes(Number(leading));
});

test('a certificate under a new CA is served only once that is trusted, and both CAs are asked for until then', async () => {
  const { clock, manager, served, put, trust } = await start({ trusted: [first] });
  put(second);
  await clock.advance();
  expect([served, manager.cas]).toEqual([[first], [first['ca.crt'], second['ca.crt']]]);
  await trust(first, second);
  expect([served, manager.cas]).toEqual([[first, second], [second['ca.crt']]]);
});

test('an expired certificate gives way even to one that is not trusted', async () => {
  const { clock, served, put } = await start({ trusted: [first] });
  put(second);
  await clock.advance();
  clock.skip(24 * HOUR - 90_000);
  await clock.advance(90_000 - 1);
  expect(served).toEqual([first]);
  await clock.advance(1);
  expect(served).toEqual([first, second]);
});

test('the leader renews when a third of the life is left', async () => {
  const { clock, replace, served } = await start({ leading: true });
  expect(renewalTime(first, config.tls) - clock.now()).toBe(16 * HOUR);
  clock.skip(16 * HOUR - 90_000);
  await clock.advance(90_000 - 1);
  expect(replace).not.toHaveBeenCalled();
  await clock.advance(1000);
  expect(replace).toHaveBeenCalledOnce();
  expect(served).toEqual([first, second]);
});

test('a standby renews nothing until it leads', async () => {
  const { clock, replace, leadership } = await start();
  clock.epoch += 20 * HOUR;
  await clock.advance(120_000);
  expect(replace).not.toHaveBeenCalled();
  leadership.set(true);
  await clock.advance();
  expect(replace).toHaveBeenCalledExactlyOnceWith(second, leadership.signal);
});

test('a jump of the wall clock is noticed within a minute, and the store is not read in between', async () => {
  const { clock, read, replace } = await start({ leading: true });
  clock.epoch += 20 * HOUR;
  await clock.advance(59_999);
  expect(read).toHaveBeenCalledOnce();
  await clock.advance(1);
  expect(replace).toHaveBeenCalledOnce();
});

test('a standby with nothing to serve does not wait for a leader', async () => {
  const { clock, served } = await start({ stored: {} });
  await clock.advance(100);
  expect(served).toEqual([second]);
});

test('a store that fails is tried again, and reported only if that lasts', async () => {
  const { clock, manager, read, put, served } = await start();
  for (let count = 0; count < 3; count++)
    read.mockImplementationOnce(() => {
      throw new Error('unreachable');
    });
  put(second);
  await clock.advance(999);
  expect(manager.problem).toBeUndefined();
  await clock.advance(1);
  expect(manager.problem).toBe('unreachable');
  await clock.advance(1500);
  expect([manager.problem, served]).toEqual([undefined, [first, second]]);
});
