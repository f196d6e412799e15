import { pino } from 'pino';
import { expect, test } from 'vitest';
import type { Subscriber } from '../../src/tenants/api.js';
import type { ControllerContext } from '../../src/tenants/controller-context.js';
import type { Progress } from '../../src/tenants/provisioning/provisioner.js';
import { reconcile, type Reconciler } from '../../src/tenants/reconcile.js';
import type { TenantView } from '../../src/tenants/store.js';
import { SubscriberRunner } from '../../src/tenants/subscriber.js';
import { FakeClock } from '../support/fake-clock.js';

type Call = (hook: string, tenant: { name: string; resumed: boolean }) => Promise<boolean>;

/** A runner that makes `call` where it would check the namespace and call the subscriber. */
function runnerOf(subscriber: Subscriber, clock: FakeClock, call: Call, ended = () => {}): SubscriberRunner {
  const context = { api: { clock }, log: pino({ level: 'silent' }), signal: new AbortController().signal };
  return Object.assign(new SubscriberRunner(subscriber, context as unknown as ControllerContext, ended), {
    enter: (tenant) => call('enter', tenant),
    leave: (tenant) => call('leave', tenant),
  });
}

/** Tenants in memory, and a list of all that is done to them. A call to a subscriber ends when the test says. */
function setUp(start: Partial<TenantView>, subscribers: Subscriber[] = [], { licensed = true } = {}) {
  const clock = new FakeClock();
  const done: string[] = [];
  const tenant: TenantView = {
    name: 'shop',
    uid: 'u',
    resourceVersion: '1',
    where: 'in-scope',
    state: 'Discovered',
    ...start,
  };
  const objects: Progress = { pending: false, problems: [] };
  const running = new Map<string, (error?: Error) => void>();
  const step = (name: string) => async () => (done.push(name), objects);
  const parts: Reconciler = {
    tenants: {
      get: () => ({ ...tenant }),
      async setStatus(_, state, problems = []) {
        if (state !== tenant.state) done.push([state, ...problems].join(' '));
        tenant.state = state;
      },
      takeTurn: async () => void done.push('turn'),
      forget: () => void done.push('forget'),
    },
    mayOnboard: async () => licensed,
    provisioning: { apply: step('apply'), withdraw: step('withdraw'), postpone: async () => undefined },
    subscribers: subscribers.map((subscriber) => {
      const call: Call = (hook, { resumed }) =>
        new Promise((resolve, reject) => {
          calls.push(`${subscriber.name}.${hook}${resumed ? ' resumed' : ''}`);
          running.set(subscriber.name, (error) => (error ? reject(error) : resolve(true)));
        });
      return runnerOf(subscriber, clock, call, () => void run());
    }),
  };
  const calls: string[] = [];
  const run = () => reconcile('u', parts).then(() => clock.advance());
  const end = (name: string, error?: Error) => (running.get(name)?.(error), clock.advance());
  return { tenant, objects, done, calls, clock, run, end };
}

const both = (name: string): Subscriber => ({ name, enter() {}, leave() {} });

test.each([
  ['Discovered', 'in-scope', true, 'turn, Registering, apply, Active'],
  ['Discovered', 'in-scope', false, 'Paused'],
  ['Discovered', 'out-of-scope', true, 'forget'],
  ['Paused', 'in-scope', true, 'turn, Registering, apply, Active'],
  ['Paused', 'in-scope', false, ''],
  ['Paused', 'out-of-scope', false, 'Removed, forget'],
  ['Registering', 'in-scope', false, 'turn, apply, Active'],
  ['Registering', 'out-of-scope', true, 'Deregistering, withdraw, Removed'],
  ['Active', 'in-scope', false, 'turn, apply'],
  ['Active', 'terminating', true, ''],
  ['Active', 'deleted', true, 'Deregistering, withdraw, Removed'],
  ['Failed', 'in-scope', false, 'turn, apply, Active'],
  ['Deregistering', 'in-scope', false, 'turn, Registering, apply, Active'],
  ['Deregistering', 'out-of-scope', true, 'withdraw, Removed'],
  ['Removed', 'in-scope', false, 'Paused'],
  ['Removed', 'out-of-scope', true, 'forget'],
] as const)('%s and %s, licensed %s: %s', async (state, where, licensed, expected) => {
  const { run, done } = setUp({ state, where }, [], { licensed });
  await run();
  expect(done.join(', ')).toBe(expected);
});

test('a failed template is reported and asks for a retry; while leaving, the phase stays Deregistering', async () => {
  const { run, tenant, objects, done } = setUp({});
  objects.problems = ['Role/a: forbidden'];
  await expect(run()).rejects.toThrow('provisioning: Role/a: forbidden');
  expect(done.at(-1)).toBe('Failed provisioning: Role/a: forbidden');
  tenant.where = 'out-of-scope';
  await expect(run()).rejects.toThrow();
  expect(tenant.state).toBe('Deregistering');
});

test('a tenant is Active once every subscriber has succeeded, and only the one that failed is called again', async () => {
  const { run, end, tenant, calls, clock, done } = setUp({}, [both('a'), both('b')]);
  await run();
  await end('a');
  expect(tenant.state).toBe('Registering');
  await end('b', new Error('down'));
  expect(done.at(-1)).toBe('Failed b: down');
  await run();
  expect(calls).toEqual(['a.enter', 'b.enter']);
  await clock.advance(250);
  expect([calls.slice(2), tenant.state]).toEqual([['b.enter'], 'Failed']);
  await end('b');
  expect([tenant.state, clock.pendingTimers]).toEqual(['Active', 0]);
});

test('a new leader repeats the calls, and the tenant stays Active meanwhile', async () => {
  const { run, tenant, calls } = setUp({ state: 'Active' }, [both('a')]);
  await run();
  expect([calls, tenant.state]).toEqual([['a.enter resumed'], 'Active']);
});

test('leave waits for an enter that is running, whose late failure is ignored', async () => {
  const { run, end, tenant, calls, done } = setUp({}, [both('a')]);
  await run();
  tenant.where = 'out-of-scope';
  await run();
  expect([calls, tenant.state]).toEqual([['a.enter'], 'Deregistering']);
  await end('a', new Error('late'));
  await end('a');
  expect([calls, done.at(-1)]).toEqual([['a.enter', 'a.leave'], 'Removed']);
});

test("a subscriber's concurrency holds, and the newest tenant does not wait for the backlog", async () => {
  const clock = new FakeClock();
  const order: string[] = [];
  const call: Call = (_, { name }) =>
    new Promise((resolve) => (order.push(name), clock.after(10, () => resolve(true))));
  const runner = runnerOf({ ...both('a'), concurrency: 1 }, clock, call);
  for (const name of 'abcde')
    runner.start({ name, uid: name, resourceVersion: '1', where: 'in-scope', state: 'Registering' }, 'enter');
  await clock.advance(5);
  expect(order).toEqual(['a']);
  // The queue lets the event loop turn between two calls.
  for (let ms = 0; ms < 50; ms++) await clock.advance(1);
  expect(order.join('')).toBe('aebdc');
});
