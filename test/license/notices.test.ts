import { afterEach, expect, test, vi } from 'vitest';
import { NOTICE_INTERVAL_MS, reportLicenseProblems } from '../../src/license/notices.js';
import { claims } from '../support/licenses.js';

const ticks = vi.hoisted(() => []);
vi.mock('../../src/runtime/clock.js', () => ({ every: (_ms, _signal, task) => ticks.push(task) }));
afterEach(() => vi.restoreAllMocks());

const broken = { defect: 'malformed', detail: 'the token is empty', secret: { metadata: { name: 'bad' } } };

/** Gives a function that runs one round at a given time, and returns the Events that it recorded. */
function reporter(installed, complete = true) {
  const checker = {
    complete,
    installed: () => installed,
    config: { product: 'acme-db' },
    clock: { now: Date.now(), graceDays: 0 },
  };
  const events = [];
  const record = async ({ metadata }, { reason }) => void events.push(`${metadata.name} ${reason}`);
  reportLicenseProblems(checker, { metadata: { name: 'pod' } }, record, new AbortController().signal);
  return async (ms) => {
    vi.spyOn(performance, 'now').mockReturnValue(ms);
    await ticks.at(-1)();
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
