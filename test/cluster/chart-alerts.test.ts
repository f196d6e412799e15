import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHART, helm, objectsIn } from '../support/chart.js';
import { newVendor } from '../support/licenses.js';
import { run } from '../support/processes.js';
import { writeFiles } from '../support/replica.js';
import { hasTool, tool } from '../support/tools.js';

const DAY = 86_400;
/** The minute at which each case departs from health. */
const ONSET = 10;

/** By series: the values of three replicas, or one for all. A counter's is its growth in a minute. */
type State = Record<string, number | null | (number | null)[]>;

const reviews = (outcome) => `reviews_total{outcome="${outcome}"}`;
const within = (seconds) => `review_duration_seconds_bucket{le="${seconds}"}`;
const HEALTHY: State = {
  ready: 1,
  leader: [1, 0, 0],
  registration_missing: 0,
  'problems{part="audit"}': 0,
  watch_stale: 0,
  'live_read_fallbacks_total{result="enforced"}': 0,
  [reviews('allowed')]: 1000,
  [reviews('denied')]: 500,
  ...Object.fromEntries(['error', 'shed', 'unavailable'].map((outcome) => [reviews(outcome), 0])),
  ...Object.fromEntries(['0.5', '1', '+Inf'].map((seconds) => [within(seconds), 1000])),
  'rule_failures_total{rule="no-bad"}': 0,
  certificate_expiry_timestamp_seconds: 30 * DAY,
  'tenants{phase="Active"}': 5,
  'tenants{phase="Failed"}': 0,
  license_valid: 1,
  license_expiry_timestamp_seconds: 100 * DAY,
};

/** The alert, the minutes that it waits, and what sets it off. */
const FAULTS: [string, number, State][] = [
  ['Down', 2, { ready: 0 }],
  ['Down', 2, { ready: null }],
  ['ReplicasMissing', 15, { ready: [1, 1, 0] }],
  ['ReplicasMissing', 15, { ready: [1, 1, null] }],
  ['NotRegistered', 5, { registration_missing: [0, 1, 0] }],
  ['NoLeader', 5, { leader: 0 }],
  ['Problem', 5, { 'problems{part="audit"}': [2, 0, 0] }],
  ['WatchStale', 5, { watch_stale: [0, 0, 1] }],
  ['LiveReadsFailing', 10, { 'live_read_fallbacks_total{result="enforced"}': [1, 0, 0] }],
  ...['error', 'shed', 'unavailable'].map((outcome) => ['ReviewsFailing', 10, { [reviews(outcome)]: 30 }]),
  ['ReviewsSlow', 10, { [within('0.5')]: 980 }],
  ['RuleFailing', 10, { 'rule_failures_total{rule="no-bad"}': [0, 1, 0] }],
  ['CertificateExpiring', 10, { certificate_expiry_timestamp_seconds: [30 * DAY, 30 * DAY, 6 * DAY] }],
  ['TenantsFailed', 15, { 'tenants{phase="Failed"}': 1 }],
  ['Unlicensed', 15, { license_valid: 0 }],
  ['LicenseExpiring', 60, { license_expiry_timestamp_seconds: 13 * DAY }],
];

const HARMLESS: State[] = [
  {},
  { leader: [0, 1, 0] },
  { [reviews('error')]: 10, [within('0.5')]: 995 },
  Object.fromEntries(Object.keys(HEALTHY).flatMap((name) => (name.startsWith('review') ? [[name, 0]] : []))),
  { certificate_expiry_timestamp_seconds: 8 * DAY, license_expiry_timestamp_seconds: 15 * DAY },
  { license_valid: [1, 0, 1] },
];

/** A sample a minute, with `change` in force for `minutes` from the onset. */
function series(change: State, minutes = Infinity, namespace = 'scopegate-system') {
  return Object.entries(HEALTHY).flatMap(([key, healthy]) =>
    [0, 1, 2].map((pod) => {
      const [, name, labels = ''] = /^(\w+)(?:\{(.*)\})?$/.exec(key);
      let total = 0;
      const values = Array.from({ length: 90 }, (_, minute) => {
        const state = key in change && minute >= ONSET && minute < ONSET + minutes ? change[key] : healthy;
        const value = Array.isArray(state) ? state[pod] : state;
        return /_(total|bucket)$/.test(name) ? (total += value) : (value ?? 'stale');
      });
      return {
        series: `scopegate_${name}{namespace="${namespace}", job="scopegate", pod="${pod}", ${labels}}`,
        values: values.join(' '),
      };
    }),
  );
}

const firing = (minute: number, alerts: string[], window = '1s') => ({
  expr: `group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[${window}]))`,
  eval_time: `${minute}m`,
  exp_samples: alerts.map((alert) => ({ labels: `{alertname="Scopegate${alert}"}`, value: 1 })),
});
const never = firing(85, [], '85m');

const license = { product: 'acme', publicKeys: { vendor: newVendor().publicKey } };
const home = writeFiles({});
const { spec: rules } = objectsIn(
  await helm(home, ['template', 'scopegate', CHART], { alerts: { enabled: true }, license }),
).find(({ kind }) => kind === 'PrometheusRule');

test('every alert has a case', () => {
  const alerts = rules.groups.flatMap((group) => group.rules).map(({ alert }) => alert);
  expect(new Set(FAULTS.map(([alert]) => `Scopegate${alert}`))).toEqual(new Set(alerts));
});

test.runIf(hasTool('promtool'))('each alert fires alone for its fault, and for nothing else', async () => {
  const tests = [
    ...FAULTS.map(([alert, waits, change]) => ({
      name: `${alert}: ${JSON.stringify(change)}`,
      input_series: series(change, waits + 5),
      promql_expr_test: [
        firing(ONSET + waits - 1, [], '85m'),
        firing(ONSET + waits + 4, [alert], '85m'),
        firing(ONSET + waits + 12, []),
      ],
    })),
    ...HARMLESS.map((change) => ({
      name: `harmless: ${JSON.stringify(change)}`,
      input_series: series(change),
      promql_expr_test: [never],
    })),
    {
      name: "another installation's faults",
      input_series: [
        ...series({}),
        ...series(
          Object.assign({}, ...FAULTS.map(([, , change]) => change), { ready: 0 }),
          Infinity,
          'other',
        ),
      ],
      promql_expr_test: [never],
    },
  ];
  const dir = writeFiles(
    {
      'rules.yaml': rules,
      'tests.yaml': { rule_files: ['rules.yaml'], tests: tests.map((it) => ({ interval: '1m', ...it })) },
    },
    home,
  );
  const { code, stdout, stderr } = await run(tool('promtool'), ['test', 'rules', join(dir, 'tests.yaml')]);
  expect(code, stdout + stderr).toBe(0);
});
