import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { guessResource, pathOf } from '../../src/kube/resources.js';
import { binding, load, on, policy } from '../rules/documents.js';
import { documents, existing, probes, shared } from '../rules/scenarios.js';
import { ControlPlane, type Answer } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/processes.js';
import { Replica, writeFiles } from '../support/replica.js';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const REASON = "authorizer.requestResource.check('get').reason()";
let plane: ControlPlane;
let replica: Replica | undefined;

beforeAll(async () => {
  plane = await ControlPlane.start({ auditLog: true });
  plane.startControllerManager();
});

afterAll(async () => {
  await replica?.stop();
  await plane?.stop();
});

function create(object, query = '') {
  const resource = { ...guessResource(object), ...(object.kind === 'Limit' && { namespaced: false }) };
  return plane.request('POST', pathOf(resource, { namespace: object.metadata.namespace }) + query, object);
}

async function install(object) {
  const { status, body } = await create(object);
  if (status !== 201) throw new Error(`${object.metadata.name}: ${body.message}`);
}

/** Only the cause of a run-time error is worded differently. */
const tidy = (message: string) =>
  // Only Scopegate names the fields.
  message
    .replace(/ \[at .*\]$/s, '')
    .replace(/^\[(expression .*)\]$/s, '$1')
    .replace(/(resulted in error).*/s, '$1');

/** One shape for what a native policy and what Scopegate made of a request. */
function verdict({ status, body, warnings }: Answer, annotations: Record<string, string>) {
  const text: string = body.message ?? '';
  const native = /ValidatingAdmissionPolicy '(.*?)' .*?denied request: (.*)/s.exec(text);
  // The API server reports the first violation, and Scopegate all of them.
  const denial = native ?? /denied the request: (?:\d+ violations:\n)?\[(.*?)\] (.*)/.exec(text);
  const notes = Object.entries(annotations).flatMap(([key, value]) => {
    if (key.endsWith('/validation_failure'))
      return `audited ${JSON.parse(value)[0].policy}: ${JSON.parse(value)[0].message}`;
    const name = /^(?:.*\.scopegate\.dev\/)?([\w-]+)[./](shown|seen|data|none|blank)$/.exec(key);
    return name ? `${name[1]}/${name[2]}: ${value.split(', ').sort().join(', ')}` : [];
  });
  const warned = warnings.flatMap((header) => {
    const line = JSON.parse(header.replace('299 - ', ''));
    const parts =
      /^Validation failed for \w+ '(.*?)' with binding '.*?': (.*)/.exec(line) ??
      /^\[(.*?)\] (.*)/.exec(line);
    return parts ? `${parts[1]}: ${tidy(parts[2]!)}` : [];
  });
  // With no `reason`, the API server says Invalid and Scopegate Forbidden.
  const stated = denial?.[1]?.startsWith('reason-') && denial[2]?.startsWith('failed expression');
  return {
    status: denial && !stated ? 'denied' : status,
    reason: stated ? body.reason : undefined,
    denial: denial ? `${denial[1]}: ${tidy(denial[2]!)}` : undefined,
    warnings: [...new Set(warned)].sort(),
    notes: [...new Set(notes)].sort(),
  };
}

let round = 0;
async function verdicts(list = probes) {
  const tag = (index: number) => `dryRun=All&probe=${round}-${index}`;
  round++;
  const answers: Answer[] = [];
  for (const [index, { method, path, body, headers }] of list.entries()) {
    // `exec` has no dry run.
    const query = path.includes('?') ? `&${tag(index).replace('dryRun=All&', '')}` : `?${tag(index)}`;
    answers.push(await plane.request(method, path + query, body, headers));
  }
  return eventually(() => {
    const log = new Map(
      plane.auditLog().map((entry) => [/probe=([\d-]+)/.exec(entry.requestURI)?.[1], entry]),
    );
    return answers.map((answer, index) => verdict(answer, log.get(`${round}-${index}`)!.annotations ?? {}));
  });
}

test('the API server and Scopegate agree on which policies are well typed', async () => {
  const matchConstraints = { resourceRules: [on('v1', 'configmaps')] };
  const base = {
    matchConstraints,
    variables: [{ name: 'v', expression: 'true' }],
    validations: [{ expression: 'true' }],
  };
  const condition = (expression: string) => ({ matchConditions: [{ name: 'c', expression }] });
  const cases: [object, boolean][] = [
    [{ validations: [{ expression: 'object.spec.enabled' }] }, false],
    [{ validations: [{ expression: 'object.spec.?enabled.orValue(false)' }] }, false],
    [{ validations: [{ expression: '!object.spec.enabled' }] }, true],
    [{ validations: [{ expression: 'true', messageExpression: 'object.metadata.name' }] }, false],
    [{ validations: [{ expression: 'true', messageExpression: "'a' + object.metadata.name" }] }, true],
    [
      { validations: [{ expression: 'true', messageExpression: 'object.metadata.name + object.kind' }] },
      false,
    ],
    [{ validations: [{ expression: 'true', messageExpression: 'string(params.a)' }] }, false],
    [{ validations: [{ expression: 'params == null' }] }, false],
    [{ auditAnnotations: [{ key: 'k', valueExpression: 'object.metadata.name' }] }, false],
    [{ auditAnnotations: [{ key: 'k', valueExpression: "variables.v ? 'a' : ''" }] }, true],
    [{ validations: [{ expression: 'true', messageExpression: REASON }] }, false],
    [{ auditAnnotations: [{ key: 'k', valueExpression: REASON }] }, true],
    [condition(`${REASON} == ''`), true],
    [condition('object.spec.enabled'), false],
    [condition('namespaceObject == null'), true],
  ];
  for (const [spec, accepted] of cases) {
    const document = policy('typed', { ...base, ...spec });
    const native = (await create(document, '?dryRun=All')).status === 201;
    const loads = await Promise.resolve()
      .then(() => load(document))
      .then(
        () => true,
        () => false,
      );
    expect.soft({ native, loads }, JSON.stringify(spec)).toEqual({ native: accepted, loads: accepted });
  }
  // Scopegate is more lenient in this alone.
  const lenient = policy('typed', { ...base, ...condition('variables.v') });
  expect((await create(lenient, '?dryRun=All')).status).toBe(422);
  expect(() => load(lenient)).not.toThrow();
});

test('native policies and Scopegate give the same verdicts, messages, warnings and audit annotations', async () => {
  for (const object of [...shared, ...existing]) await eventually(() => install(object));
  for (const namespace of ['a', 'b']) await plane.takesPods(namespace);
  await plane.createNamespace('scopegate-system');

  // Installed last, so once it bites, the others do.
  const matchConstraints = { resourceRules: [on('v1', 'serviceaccounts')] };
  const canary = [
    policy('canary', { matchConstraints, validations: [{ expression: 'false' }] }),
    binding('canary'),
  ];
  const bites = async () =>
    (
      await create(
        { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'x', namespace: 'a' } },
        '?dryRun=All',
      )
    ).status !== 201;
  for (const object of [...documents, ...canary]) await install(object);
  await eventually(bites);
  // The API server finds a new paramKind some seconds late.
  const withParams = probes.filter(({ name }) => /^params-.* in a$/.test(name));
  await eventually(
    async () => !/failed to configure policy|not yet synced/.test(JSON.stringify(await verdicts(withParams))),
    60_000,
  );
  const native = await verdicts();

  await plane.must('DELETE', `${ADMISSION}/validatingadmissionpolicybindings`);
  await plane.must('DELETE', `${ADMISSION}/validatingadmissionpolicies`);
  await eventually(async () => !(await bites()));

  const port = await freePort();
  const config = {
    policies: ['policies.yaml'],
    tenants: { enabled: false },
    registration: { url: `https://127.0.0.1:${port}`, clusterFailurePolicy: 'Fail', timeoutSeconds: 30 },
  };
  const dir = writeFiles(
    { 'scopegate.yaml': config, 'policies.yaml': [...shared, ...documents, ...canary] },
    plane.dir,
  );
  const kubeconfig = plane.kubeconfigFor(plane.tokens.scopegate);
  replica = await Replica.start({ config: join(dir, 'scopegate.yaml'), kubeconfig, port });
  await eventually(bites);
  const ours = await verdicts();

  for (const [index, { name }] of probes.entries()) expect.soft(ours[index], name).toEqual(native[index]);

  // The same again, with the params in the cluster alone.
  await replica.stop();
  const live = writeFiles(
    { 'scopegate.yaml': { ...config, live: { params: true } }, 'policies.yaml': [...documents, ...canary] },
    plane.dir,
  );
  replica = await Replica.start({ config: join(live, 'scopegate.yaml'), kubeconfig, port });
  const needing = probes.filter(({ name }) => name.includes('params'));
  expect(needing.length).toBeGreaterThan(30);
  for (const [index, found] of (await verdicts(needing)).entries())
    expect.soft(found, `live ${needing[index]!.name}`).toEqual(native[probes.indexOf(needing[index]!)]);

  const count = (has: (it: (typeof native)[0]) => unknown) => native.filter(has).length;
  expect(count((it) => it.denial)).toBeGreaterThan(30);
  expect(count((it) => it.warnings.length)).toBeGreaterThan(30);
  expect(count((it) => it.notes.length)).toBeGreaterThan(30);
  const natively = (name: string) => native[probes.findIndex((probe) => probe.name === name)]!;
  expect(natively('access-answers by ann in a').warnings).toEqual([
    'access-answers: failed expression: false',
  ]);
  expect(['ann', 'bob'].map((user) => natively(`access-scale by ${user}`).status)).toEqual([200, 'denied']);
  for (const [name, fits] of [
    ['access-budget', 28],
    ['access-condition-budget', 7],
  ] as const) {
    const warnings = (count: number) => natively(`${name}-${count} by ann in a`).warnings.join();
    expect(warnings(fits)).toContain('failed expression: false');
    expect(warnings(fits + 1)).toContain('running out of cost budget');
  }
  // A probe that never reached admission would agree for nothing.
  expect(
    probes.filter(
      ({ name }, i) => /^[A-Z]+ /.test(name) && !name.includes('reviews') && native[i]!.notes.length === 0,
    ),
  ).toEqual([]);
}, 240_000);
