import { expect, test } from 'vitest';
import { meter } from '../../src/cel/cost.js';
import { Activation, CelCostError, compile, project, type Program } from '../../src/cel/index.js';

const names = ['request', 'authorizer'];
const subject = { uid: '7', groups: ['devs'], extra: { scope: ['a'] } };
const request = {
  operation: 'UPDATE',
  userInfo: { username: 'ann', ...subject },
  resource: { group: 'apps', version: 'v1', resource: 'deployments' },
  subResource: 'scale',
  namespace: 'shop',
  name: 'web',
};
const ann = { user: 'ann', ...subject };

test.each([
  ["authorizer.path('/healthz')", { ...ann, nonResourceAttributes: { path: '/healthz', verb: 'get' } }],
  [
    "authorizer.requestResource.name('').labelSelector('a=b').fieldSelector('')",
    {
      ...ann,
      resourceAttributes: {
        group: 'apps',
        version: '*',
        resource: 'deployments',
        subresource: 'scale',
        namespace: 'shop',
        labelSelector: { rawSelector: 'a=b' },
        verb: 'get',
      },
    },
  ],
  [
    "authorizer.serviceAccount('ci', 'bot').group('').resource('pods')",
    {
      user: 'system:serviceaccount:ci:bot',
      groups: ['system:serviceaccounts', 'system:serviceaccounts:ci'],
      resourceAttributes: { group: '', version: '*', resource: 'pods', verb: 'get' },
    },
  ],
])('%s asks the right question, given only the paths that it reads', (chain, spec) => {
  const asked: unknown[] = [];
  const authorizer = (review) => (
    asked.push(review),
    { allowed: false, reason: 'no', evaluationError: 'down' }
  );
  const program = compile(`[${chain}.check('get')].map(d, [d.reason(), d.error(), string(d.errored())])[0]`, {
    names,
  });
  const inputs = { request: project(request, program.paths.get('request')!), authorizer };
  expect(new Activation(inputs).evaluate(program)).toEqual(['no', 'down', 'true']);
  expect(asked).toEqual([spec]);
  expect(program.paths.get('authorizer')).toMatchObject([{ use: 'value', steps: [] }]);
});

test('an answer that comes late leaves cost, work and variables as one that came at once', () => {
  const check = (path) => `authorizer.path(${path}).check('get').allowed()`;
  const variables = new Map<string, Program>();
  for (const [name, source] of [
    ['early', check("'/early'")],
    ['late', `variables.early && ${check("'/late'")}`],
  ]) {
    variables.set(name, compile(source, { names, variables }));
  }
  const programs = Array.from({ length: 30 }, (_, i) =>
    compile(
      `request.name.matches(request.name + '|${i}') && (!variables.late || ['/${i}'].exists(p, ${check('p')}))`,
      { names, variables },
    ),
  );

  function history(late: boolean) {
    const known = new Set<string>();
    const pending = new Error('not known yet');
    const authorizer = ({ nonResourceAttributes: { path } }) => {
      if (!late || known.has(path)) return { allowed: true };
      known.add(path);
      throw pending;
    };
    const activation = new Activation({ request, authorizer });
    const attempt = (program) => {
      try {
        return [activation.evaluate(program), meter.cost, meter.work];
      } catch (error) {
        if (error === pending) return attempt(program);
        if (error instanceof CelCostError) return error.message;
        throw error;
      }
    };
    return { results: programs.map(attempt), waits: known.size };
  }

  const [late, atOnce] = [history(true), history(false)];
  expect(late.results).toEqual(atOnce.results);
  // A policy can afford 28 checks, and the variables take two.
  expect(late.results.indexOf('the policy ran out of cost budget')).toBe(26);
  expect(late.waits).toBe(29);
});
