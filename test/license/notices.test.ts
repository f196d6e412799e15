import { expect, test } from 'vitest';
import { NOTICE_INTERVAL_MS, reportLicenseProblems } from '../../src/license/notices.js';
import { onEntitlementChange } from '../../src/license/summary.js';
import { FakeClock } from '../support/fake-clock.js';
import { claims } from '../support/licenses.js';

const broken = { defect: 'malformed', detail: 'the token is empty', secret: { metadata: { name: 'bad' } } };

/** Gives a function that lets the clock run to a given time, and returns the Events since the last call. */
function reporter(installed, complete = true) {
  const checker = {
    watched: { complete, installed },
    config: { product: 'acme-db' },
    asOf: { now: Date.now(), graceDays: 0 },
  };
  const clock = new FakeClock();
  const events = [];
  const record = async ({ metadata }, { reason }) => void events.push(`${metadata.name} ${reason}`);
  reportLicenseProblems(checker, { metadata: { name: 'pod' } }, record, clock, new AbortController().signal);
  return async (ms) => {
    await clock.advance(ms - clock.monotonic());
    return events.splice(0);
  };
}

test('warnings repeat every five minutes, and no sooner', async () => {
  const at = reporter([broken]);
  expect(await at(0)).toEqual(['pod Unlicensed', 'bad InvalidLicense']);
  expect(await at(NOTICE_INTERVAL_MS - 1)).toEqual([]);
  expect(await at(5 * 60_000)).toEqual(['pod Unlicensed', 'bad InvalidLicense']);
});

test('the Pod is not called unlicensed beside a valid licence, or while one is unread', async () => {
  expect(await reporter([broken, { claims: claims() }])(0)).toEqual(['bad InvalidLicense']);
  expect(await reporter([broken], false)(0)).toEqual(['bad InvalidLicense']);
});

test('an expiry, which comes with no event, is told once', async () => {
  const clock = new FakeClock();
  const checker = {
    watched: {
      signed: [{ secret: broken.secret, claims: claims({ nbf: 0, exp: clock.now() / 1000 + 10 }) }],
    },
    get asOf() {
      return { now: clock.now(), graceDays: 0 };
    },
  };
  const toldAt = [];
  onEntitlementChange(checker, clock, new AbortController().signal, () => toldAt.push(clock.monotonic()));
  await clock.advance(20_000);
  expect(toldAt).toEqual([10_000]);
});
