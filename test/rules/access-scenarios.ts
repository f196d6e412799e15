import { binding, on, policy } from './documents.js';

const RBAC = 'rbac.authorization.k8s.io';

/** A ClusterRole, bound in `namespace` or else everywhere. */
function grant(name: string, subject: object, rules: object[], namespace?: string) {
  const apiVersion = `${RBAC}/v1`;
  return [
    { apiVersion, kind: 'ClusterRole', metadata: { name }, rules },
    {
      apiVersion,
      kind: namespace ? 'RoleBinding' : 'ClusterRoleBinding',
      metadata: { name, namespace },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
      subjects: [subject],
    },
  ];
}

const may = (verb: string, group: string, resource: string, more = {}) => ({
  verbs: [verb],
  apiGroups: [group],
  resources: [resource],
  ...more,
});

export const grants = [
  ...grant('devs', { kind: 'Group', name: 'devs' }, [
    may('create', '', 'configmaps'),
    may('patch', 'apps', 'deployments/scale'),
    { verbs: ['get'], nonResourceURLs: ['/lab'] },
  ]),
  ...grant(
    'ann',
    { kind: 'User', name: 'ann' },
    [
      may('approve', '', 'configmaps', { resourceNames: ['new'] }),
      may('approve', 'apps', 'deployments/scale', { resourceNames: ['old'] }),
      may('list', '', 'pods'),
    ],
    'a',
  ),
  ...grant('bot', { kind: 'ServiceAccount', name: 'bot', namespace: 'a' }, [may('get', '', 'secrets')]),
  ...grant('bots', { kind: 'Group', name: 'system:serviceaccounts:b' }, [may('get', '', 'nodes')]),
];

export const accessDocuments: object[] = [];
export const accessProbes: {
  name: string;
  method: string;
  path: string;
  body: object;
  headers: Record<string, string>;
}[] = [];

/** A policy that judges only ConfigMaps labelled with its name, and Ann's and Bob's attempts to create one. */
function scenario(name: string, spec: object, action = 'Warn') {
  const labels = { case: name };
  const matchConstraints = {
    resourceRules: [on('v1', 'configmaps')],
    objectSelector: { matchLabels: labels },
  };
  accessDocuments.push(
    policy(name, { matchConstraints, ...spec }),
    binding(name, { validationActions: [action] }),
  );
  for (const [user, namespace] of [
    ['ann', 'a'],
    ['ann', 'b'],
    ['bob', 'a'],
  ]) {
    accessProbes.push({
      name: `${name} by ${user} in ${namespace}`,
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/configmaps`,
      body: { metadata: { name: 'new', labels } },
      headers: as(user),
    });
  }
}

const as = (user) => ({ 'impersonate-user': user, 'impersonate-group': 'devs' });
const validations = (...list: string[]) => ({ validations: list.map((expression) => ({ expression })) });
const APPROVES = "authorizer.requestResource.check('approve').allowed()";
const PODS = "authorizer.group('').resource('pods')";
const path = (suffix) => `authorizer.path('/lab${suffix}').check('get').allowed()`;

// For Ann in "a", all but the last of these hold.
scenario(
  'access-answers',
  validations(
    APPROVES,
    "!authorizer.requestResource.name('other').check('approve').allowed()",
    `${path('')} && !${path('/x')}`,
    `${PODS}.namespace('a').check('list').allowed() && !${PODS}.check('list').allowed()`,
    "authorizer.group('apps').resource('deployments').subresource('scale').namespace('a').name('old').check('approve').allowed()",
    `${PODS}.namespace('a').fieldSelector('spec.nodeName=n').labelSelector('a in (b)').check('list').allowed()`,
    `[${PODS}.namespace('a').fieldSelector('?').labelSelector('?').check('list')].all(d, d.allowed() && !d.errored() && d.error() == '')`,
    `${PODS}.namespace('a').check('list').reason().contains('RoleBinding "ann/a"') && ${PODS}.check('').reason() == ''`,
    "['bot', 'other'].map(n, authorizer.serviceAccount('a', n).group('').resource('secrets').check('get').allowed()) == [true, false]",
    "authorizer.serviceAccount('b', 'any').group('').resource('nodes').check('get').allowed()",
    "!authorizer.serviceAccount('a', 'bot').path('/version').check('get').allowed()",
    'false',
  ),
);
scenario('access-denies', validations(APPROVES), 'Deny');
scenario('access-condition', {
  matchConditions: [{ name: 'unapproved', expression: `!${APPROVES}` }],
  ...validations('false'),
});
scenario('access-variable', {
  variables: [{ name: 'decision', expression: "authorizer.requestResource.check('approve')" }],
  validations: [
    { expression: 'variables.decision.allowed() == true' },
    { expression: 'false', message: 'plain', messageExpression: "'because ' + variables.decision.reason()" },
  ],
});
scenario('access-annotation', {
  auditAnnotations: [{ key: 'seen', valueExpression: `${APPROVES} ? 'yes' : 'no'` }],
});
scenario('access-three', validations(`${path(1)} || ${path(2)} || ${path(3)} || true`));
for (const count of [28, 29]) {
  scenario(
    `access-budget-${count}`,
    validations(...Array.from({ length: count }, (_, i) => `!${path(i)}`), 'false'),
  );
}
for (const count of [7, 8]) {
  scenario(`access-condition-budget-${count}`, {
    matchConditions: Array.from({ length: count }, (_, i) => ({ name: `c${i}`, expression: `!${path(i)}` })),
    ...validations('false'),
  });
}

const scaling = {
  matchConstraints: { resourceRules: [on('apps/v1', 'deployments/scale', 'UPDATE')] },
  ...validations(APPROVES),
};
accessDocuments.push(policy('access-scale', scaling), binding('access-scale'));
for (const user of ['ann', 'bob']) {
  accessProbes.push({
    name: `access-scale by ${user}`,
    method: 'PATCH',
    path: '/apis/apps/v1/namespaces/a/deployments/old/scale',
    body: { spec: { replicas: 2 } },
    headers: as(user),
  });
}
