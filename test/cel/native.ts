import { randomUUID } from 'node:crypto';
import { crd } from '../rules/documents.js';
import type { ControlPlane } from '../support/control-plane.js';
import { eventually } from '../support/eventually.js';
import { recorded, type Outcome } from './outcome.js';

type Api = Pick<ControlPlane, 'request' | 'must'>;

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const THINGS = '/apis/lab.test/v1/namespaces/default/things?dryRun=All';
const BATCH = 60;

export async function defineThings(api: Api): Promise<void> {
  await api.must(
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    crd('Thing', 'Namespaced'),
  );
}

/** What the API server makes of each expression as a validation of a native policy. */
export async function nativeOutcomes(api: Api, expressions: string[]): Promise<Map<string, Outcome>> {
  const outcomes = new Map<string, Outcome>();
  const unique = [...new Set(expressions)];
  const batches = Array.from({ length: Math.ceil(unique.length / BATCH) }, (_, i) =>
    unique.slice(i * BATCH, (i + 1) * BATCH),
  );
  await Promise.all(batches.map(async (batch) => judge(api, await sift(api, batch, outcomes), outcomes)));
  return outcomes;
}

/** A policy that judges only objects labelled with its name. */
function policy(name: string, expressions: string[]) {
  const rule = {
    apiGroups: ['lab.test'],
    apiVersions: ['v1'],
    operations: ['CREATE'],
    resources: ['things'],
  };
  const spec = {
    matchConstraints: { resourceRules: [rule], objectSelector: { matchLabels: { p: name } } },
    variables: recorded.variables,
    validations: expressions.map((expression) => ({ expression, message: 'is false' })),
  };
  return { metadata: { name }, spec };
}

/** Records the expressions that are refused, and returns the rest. */
async function sift(api: Api, expressions: string[], outcomes: Map<string, Outcome>) {
  const path = `${ADMISSION}/validatingadmissionpolicies?dryRun=All`;
  const { status, body } = await api.request('POST', path, policy('dry', expressions));
  if (status !== 201 && status !== 422) throw new Error(`${status}: ${body.message}`);
  for (const { field, message } of body.details?.causes ?? []) {
    const expression = expressions[Number(/^spec\.validations\[(\d+)\]/.exec(field)?.[1])];
    if (expression === undefined) throw new Error(`${field}: ${message}`);
    outcomes.set(expression, { result: 'refused', detail: /ERROR: .*|must evaluate.*/.exec(message)?.[0] });
  }
  return expressions.filter((expression) => !outcomes.has(expression));
}

/** The label `i` picks the one expression that a request runs, so each has a whole budget. */
async function judge(api: Api, expressions: string[], outcomes: Map<string, Outcome>) {
  const name = randomUUID().slice(0, 8);
  const guarded = [...expressions, 'false'].map(
    (text, i) => `object.metadata.labels.i != '${i}' ? true : (${text}\n)`,
  );
  await api.must('POST', `${ADMISSION}/validatingadmissionpolicies`, policy(name, guarded));
  const spec = { policyName: name, validationActions: ['Deny'] };
  await api.must('POST', `${ADMISSION}/validatingadmissionpolicybindings`, { metadata: { name }, spec });
  // Sent as text, since parsing would lose `1.0` and the large integer.
  const create = (i: number) =>
    api.request('POST', THINGS, recorded.objectJson.replace('"p":"probe"', `"p":"${name}","i":"${i}"`));
  await eventually(async () => (await create(expressions.length)).status === 422, 60_000);
  for (const [i, expression] of expressions.entries()) {
    const { status, body } = await create(i);
    if (status !== 201 && status !== 422) throw new Error(`${status}: ${body.message}`);
    const result = status === 201 ? 'true' : body.message.endsWith('request: is false') ? 'false' : 'error';
    outcomes.set(expression, { result, detail: body.message?.split('resulted in error: ')[1] });
  }
  await api.must('DELETE', `${ADMISSION}/validatingadmissionpolicybindings/${name}`);
  await api.must('DELETE', `${ADMISSION}/validatingadmissionpolicies/${name}`);
}
