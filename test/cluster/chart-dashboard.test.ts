import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART, helm, objectsIn } from '../support/chart.js';
import { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { licenseSecret, newVendor } from '../support/licenses.js';
import { freePort, start, type Process } from '../support/processes.js';
import { Replica, writeFiles } from '../support/replica.js';
import { boundPolicy, MANAGED, review } from '../support/reviews.js';
import { hasTool, tool } from '../support/tools.js';

const vendor = newVendor();
const on = { enabled: true };
const values = {
  alerts: on,
  dashboard: on,
  license: { product: 'acme-db', publicKeys: { vendor: vendor.publicKey } },
};
const objects = objectsIn(await helm(writeFiles({}), ['template', 'scopegate', CHART], values));
const dashboard = JSON.parse(objects.find(({ data }) => data?.['scopegate.json']).data['scopegate.json']);
const alerts = objects.find(({ kind }) => kind === 'PrometheusRule').spec.groups[0].rules;

/** The labels that a ServiceMonitor gives, and the dashboard's variables. */
const TARGET = { namespace: 'scopegate-system', job: 'scopegate' };
const VARIABLES = { ...TARGET, __rate_interval: '1m' };

describe.runIf(hasTool('prometheus'))('a Prometheus that scrapes a replica', () => {
  let plane: ControlPlane;
  let replica: Replica;
  let prometheus: Process;
  let address: string;

  async function query(expression: string) {
    const body = new URLSearchParams({ query: expression.replace(/\$(\w+)/g, (_, name) => VARIABLES[name]) });
    const answer = await (await fetch(`http://${address}/api/v1/query`, { method: 'POST', body })).json();
    if (answer.status !== 'success') throw new Error(answer.error);
    return answer.data.result;
  }

  beforeAll(async () => {
    plane = await ControlPlane.start();
    await plane.createNamespace(TARGET.namespace);
    await plane.createNamespace('shop', MANAGED);
    await plane.must('POST', '/api/v1/namespaces/shop/configmaps', {
      metadata: { name: 'old' },
      data: { size: 'huge' },
    });
    await plane.must(
      'POST',
      '/api/v1/namespaces/shop/secrets',
      licenseSecret('shop', 'paid', await vendor.issue()),
    );
    const dir = writeFiles(
      {
        'vendor.pem': vendor.publicKey,
        'policies.yaml': boundPolicy('small', { expression: "object.data.size == 'small'" }),
        'scopegate.yaml': {
          scope: { namespaceSelector: { matchLabels: MANAGED } },
          policies: ['policies.yaml'],
          license: { product: 'acme-db', publicKeys: ['vendor.pem'] },
        },
      },
      plane.dir,
    );
    replica = await Replica.spawn({ config: join(dir, 'scopegate.yaml'), kubeconfig: plane.kubeconfig });
    const static_configs = [{ targets: [new URL(replica.opsUrl).host], labels: TARGET }];
    const config = { scrape_configs: [{ job_name: TARGET.job, scrape_interval: '1s', static_configs }] };
    address = `127.0.0.1:${await freePort()}`;
    prometheus = start(tool('prometheus'), [
      `--config.file=${plane.write('prometheus.yaml', JSON.stringify(config))}`,
      `--storage.tsdb.path=${join(plane.dir, 'tsdb')}`,
      `--web.listen-address=${address}`,
    ]);
    await replica.ready();
    // A pass, a denial and an error, until they fall between two scrapes.
    await eventually(async () => {
      for (const data of [{ size: 'small' }, { size: 'huge' }, {}])
        await replica.post('/validate', review('shop', data));
      return (await query('rate(scopegate_rule_failures_total[1m]) > 0')).length > 0;
    }, 60_000);
  });
  afterAll(async () => {
    await Promise.all([prometheus?.stop(), replica?.stop()]);
    await plane?.stop();
  });

  const queries = dashboard.panels.flatMap(({ title, targets }) =>
    targets.map((target) => ({ title, ...target })),
  );
  test.concurrent.for(queries)(
    'has data for $title, with the labels of its legend',
    async ({ expr, legendFormat = '' }) => {
      const legend = [...legendFormat.matchAll(/\{\{\s*(\w+)/g)].map(([, label]) => label);
      await eventually(async () => {
        const result = await query(expr);
        expect(result).not.toEqual([]);
        for (const { metric, value } of result) {
          expect(Number(value[1])).toBeGreaterThanOrEqual(0);
          // A ServiceMonitor adds the pod.
          expect([...Object.keys(metric), 'pod']).toEqual(expect.arrayContaining(legend));
        }
      });
    },
  );

  test("has values for the dashboard's variables", async () => {
    const variables = dashboard.templating.list.filter(({ type }) => type === 'query');
    expect(variables.map(({ name }) => name)).toEqual(Object.keys(TARGET));
    for (const variable of variables) {
      const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(variable.query);
      expect((await query(selector)).map(({ metric }) => metric[label])).toEqual([TARGET[variable.name]]);
    }
  });

  test.concurrent.for(alerts)('has the series that $alert reads', async ({ expr }) => {
    for (const selector of expr.match(/scopegate_\w+\{.*?\}/g))
      await eventually(async () => expect(await query(selector), selector).not.toEqual([]));
  });
});
