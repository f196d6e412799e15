import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { configFrom } from '../../src/config/load.js';
import type { ApiServer } from '../../src/kube/api-server.js';
import { StaticCluster } from '../../src/kube/static-cluster.js';
import { NO_LICENSE } from '../../src/license/license.js';
import { Scope } from '../../src/scope/scope.js';
import { defineController } from '../../src/tenants/api.js';
import { ControllerContext } from '../../src/tenants/controller-context.js';
import { ControllerRunner } from '../../src/tenants/controller.js';
import { Watches } from '../../src/tenants/watches.js';
import { eventually } from '../support/eventually.js';

const WIDGET = { apiVersion: 'lab.test/v1', kind: 'Widget' };
const widget = (name: string, count: number) => ({
  ...WIDGET,
  metadata: { namespace: 'shop', name },
  terms: Array.from({ length: count }, () => ({})),
});

test('an object that is too large to cache is reconciled whole, and again when any namespace moves', async () => {
  const shop = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const cluster = new StaticCluster([shop, widget('small', 1), widget('dense', 1000)]);
  const running = new AbortController();
  onTestFinished(() => running.abort());
  const { signal } = running;
  const scope = new Scope(configFrom({}), cluster);
  scope.start(signal);
  const api = cluster as unknown as ApiServer;
  const context = new ControllerContext(
    'scopegate',
    api,
    scope,
    NO_LICENSE,
    pino({ level: 'silent' }),
    signal,
  );
  Object.assign(context, { watches: new Watches(cluster, scope, signal, 1 << 20) });

  const [reconciled, mapped]: [string[], unknown[]] = [[], []];
  const controller = defineController<{ terms: object[] }>({
    name: 'widgets',
    for: WIDGET,
    reconcile: ({ metadata, terms }) => void reconciled.push(`${metadata.name} ${terms.length}`),
    mapNamespace: (_, objects) => (mapped.push(...objects.map(({ metadata }) => metadata.name)), []),
  });
  const runner = new ControllerRunner(controller, context, () => true);
  await runner.start();
  await eventually(() => expect(reconciled.toSorted()).toEqual(['dense 1000', 'small 1']));
  runner.namespaceChanged('other');
  await eventually(() => expect(reconciled.slice(2)).toEqual(['dense 1000']));
  expect(mapped).toEqual(['small']);
});
