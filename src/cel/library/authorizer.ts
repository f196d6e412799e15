import type { AccessDecision, AccessReview, ResourceAttributes, UserInfo } from '../../runtime/access.js';
import { traversal } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque } from '../values.js';
import { label, subdomain } from './format.js';
import { overload, type Overload } from './overload.js';
import { trim } from './strings.js';

type Resource = Omit<ResourceAttributes, 'verb'>;

/**
 * The input `authorizer`: from a SubjectAccessReview's spec to its status. While it does not know the answer it
 * throws anything but a `CelError`, and the caller of `Activation.evaluate` gets that error.
 */
export type Authorize = (review: AccessReview) => AccessDecision;

/** As much of an AdmissionRequest as is needed here. */
interface Request {
  userInfo?: UserInfo;
  resource: { group: string; resource: string };
  requestResource?: Request['resource'];
  subResource?: string;
  requestSubResource?: string;
  namespace?: string;
  name?: string;
}

/** The fields of `request` that `authorizer` and `authorizer.requestResource` read. */
export const REQUEST_FIELDS: Record<'authorizer' | 'requestResource', readonly (keyof Request)[]> = {
  authorizer: ['userInfo'],
  requestResource: ['resource', 'requestResource', 'subResource', 'requestSubResource', 'namespace', 'name'],
};

/** One link of a chain such as `authorizer.group('').resource('pods').check('get')`. */
class Link<T> extends Opaque {
  readonly kind: string;
  constructor(
    type: 'Authorizer' | 'PathCheck' | 'GroupCheck' | 'ResourceCheck' | 'Decision',
    readonly asker: { authorize: Authorize; subject: AccessReview },
    readonly value: T,
  ) {
    super();
    this.kind = `kubernetes.authorization.${type}`;
  }

  equals(): boolean {
    return false;
  }

  /** The API server cannot compare one even with itself. */
  override rejects(other: unknown): boolean {
    return other !== null;
  }
}

type Inputs = Readonly<Record<string, unknown>>;

export function authorizerOf(inputs: Inputs): Link<null> {
  const authorize = (inputs.authorizer as Authorize | undefined) ?? fail('authorizer is not available here');
  const { username: user, uid, groups, extra } = (inputs.request as Request).userInfo ?? {};
  return new Link('Authorizer', { authorize, subject: { user, uid, groups, extra } }, null);
}

/** `authorizer.requestResource`: the resource as the client named it, before any conversion. */
export function requestResourceOf(inputs: Inputs): Link<Resource> {
  const request = inputs.request as Request;
  const { group, resource } = request.requestResource ?? request.resource;
  const { namespace, name, requestSubResource: subresource = request.subResource } = request;
  return new Link('ResourceCheck', authorizerOf(inputs).asker, {
    group,
    resource,
    subresource,
    namespace,
    name,
  });
}

function serviceAccount({ asker }: Link<null>, namespace: string, name: string): Link<null> {
  if (subdomain(name).length > 0) fail('Invalid service account name');
  if (label(namespace).length > 0) fail('Invalid service account namespace');
  // The API server leaves out system:authenticated too.
  const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`];
  const subject = { user: `system:serviceaccount:${namespace}:${name}`, groups };
  return new Link('Authorizer', { ...asker, subject }, null);
}

const filled = (what: string, text: string): string =>
  trim(text) ? text : fail(`${what} must not be empty`);

function narrowing(
  field: keyof Resource,
  read: (text: string) => unknown,
  cost?: typeof selectorCost,
): Overload {
  const run = ({ asker, value }: Link<Resource>, text: string): unknown =>
    new Link('ResourceCheck', asker, { ...value, [field]: text === '' ? undefined : read(text) });
  return overload(`(ResourceCheck).${field}(string): ResourceCheck`, run, cost);
}

function selectorCost(_: unknown, { length }: string): number {
  return 10 + traversal(length) + Math.ceil(length / 2) * 50;
}

/** The API server's price, at which one expression can afford two checks. */
const checkCost = (): number => 350_000;

function check({ asker }: Link<unknown>, attributes: AccessReview): Link<AccessDecision> {
  return new Link('Decision', asker, asker.authorize({ ...asker.subject, ...attributes }));
}

/** A SubjectAccessReview counts a selector that does not parse as an error. A native policy does not. */
function errorOf({ value: { evaluationError = '' } }: Link<AccessDecision>): string {
  return evaluationError.replace(
    /(^|; )spec\.resourceAttributes\.\w+Selector ignored due to parse error/g,
    '',
  );
}

export const authorizer: Overload[] = [
  overload('(Authorizer).serviceAccount(string, string): Authorizer', serviceAccount),
  overload(
    '(Authorizer).path(string): PathCheck',
    ({ asker }: Link<null>, path: string) => new Link('PathCheck', asker, filled('path', path)),
  ),
  overload(
    '(Authorizer).group(string): GroupCheck',
    ({ asker }: Link<null>, group: string) => new Link('GroupCheck', asker, group),
  ),
  overload(
    '(GroupCheck).resource(string): ResourceCheck',
    ({ asker, value: group }: Link<string>, resource: string) =>
      new Link('ResourceCheck', asker, { group, resource: filled('resource', resource) }),
  ),
  ...(['subresource', 'namespace', 'name'] as const).map((field) => narrowing(field, (text) => text)),
  ...(['fieldSelector', 'labelSelector'] as const).map((field) =>
    narrowing(field, (rawSelector) => ({ rawSelector }), selectorCost),
  ),
  overload(
    '(PathCheck).check(string): Decision',
    (link: Link<string>, verb: string) => check(link, { nonResourceAttributes: { path: link.value, verb } }),
    checkCost,
  ),
  overload(
    '(ResourceCheck).check(string): Decision',
    (link: Link<Resource>, verb: string) =>
      check(link, { resourceAttributes: { ...link.value, version: '*', verb } }),
    checkCost,
  ),
  overload('(Decision).allowed(): bool', ({ value }: Link<AccessDecision>) => value.allowed),
  overload('(Decision).reason(): string', ({ value }: Link<AccessDecision>) => value.reason ?? ''),
  overload('(Decision).errored(): bool', (decision: Link<AccessDecision>) => errorOf(decision) !== ''),
  overload('(Decision).error(): string', errorOf),
];
