import { expect, test, vi } from 'vitest';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { owner, throughReader } from '../../src/rules/resolve/questions.js';
import { ReadRecord } from '../../src/rules/resolve/record.js';
import { Resolver } from '../../src/rules/resolve/resolver.js';
import { REPLICA_SETS } from '../../src/rules/workloads/kinds.js';
import { Overloaded } from '../../src/runtime/budget.js';

/** A cluster whose one object takes `size` to parse, and verdicts that note what they hold. */
function setUp(size: number) {
  const cluster = new StaticCluster();
  const get = vi.spyOn(cluster, 'get').mockImplementation(async (_, { name }, options) => {
    await options?.charge?.(size);
    return { metadata: { name, managedFields: [{ manager: 'kubectl' }] } };
  });
  const sources = { cluster };
  function verdict(room = Infinity, record?: ReadRecord) {
    const it = { held: 0, resolver: undefined };
    const charge = (bytes) => ((it.held += bytes) > room ? Promise.reject(new Overloaded()) : undefined);
    it.resolver = new Resolver(sources, { record, budget: { charge, pause: () => undefined, size: 0 } });
    return it;
  }
  return { get, verdict };
}
const WEB = owner(REPLICA_SETS, 'shop', 'web');

test('equal reads are made once, trimmed, and charged to each verdict', async () => {
  const { get, verdict } = setUp(5000);
  const verdicts = [verdict(), verdict(), verdict()];
  const answers = await Promise.all(verdicts.map(({ resolver }) => resolver.ask(WEB)));
  expect(get).toHaveBeenCalledTimes(1);
  expect(answers[2].metadata).toEqual({ name: 'web' });
  expect(verdicts.map(({ held }) => held)).toEqual([5000, 5000, 5000]);
});

test('a large object is parsed only by a verdict that has room, and leaves the other none', async () => {
  const { get, verdict } = setUp(20 << 20);
  const [rich, poor] = [verdict(), verdict(1 << 20)];
  const answers = await Promise.allSettled([rich, poor].map(({ resolver }) => resolver.ask(WEB)));
  expect(answers.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
  expect(get).toHaveBeenCalledTimes(2);
  expect(rich.held).toBeGreaterThanOrEqual(20 << 20);
  expect([rich.resolver.failure, poor.resolver.failure]).toEqual([undefined, expect.any(Overloaded)]);
});

test('a read that found no room leaves no verdict for the objects that are audited after it either', async () => {
  const { verdict } = setUp(20 << 20);
  const record = new ReadRecord();
  for (const { resolver } of [verdict(1 << 20, record), verdict(1 << 20, record)]) {
    await expect(resolver.ask(WEB)).rejects.toThrow(Overloaded);
    expect(resolver.failure).toBeInstanceOf(Overloaded);
  }
});

test('what a rule in code has read is charged when the audit asks for it again', async () => {
  const again = setUp(20 << 20).verdict();
  await again.resolver.ask(throughReader('get', [{ apiVersion: 'v1', kind: 'Node', name: 'a' }]));
  expect(again.held).toBe(20 << 20);
});
