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

type Stage = 'Authorizer' | 'PathCheck' | 'GroupCheck' | 'ResourceCheck' | 'Decision';

/** One link of a chain such as `authorizer.group('').resource('pods').check('get')`. */
class Link<T> extends Opaque {
  readonly kind: string;
  constructor(
    stage: Stage,
    readonly asker: { authorize: Authorize; subject: AccessReview },
    readonly value: T,
  ) {
    super();
    this.kind = `kubernetes.authorization.${stage}`;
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
  const attributes = { group, resource, subresource, namespace, name };
  return new Link('ResourceCheck', authorizerOf(inputs).asker, attributes);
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
const selector = (rawSelector: string): unknown => (rawSelector ? { rawSelector } : undefined);

/** A method that sets the attribute of its own name, and keeps those that earlier links have set. */
function setter(
  from: Stage,
  name: string,
  to: Stage,
  read: (text: string) => unknown,
  cost?: Cost,
): Overload {
  const run = ({ asker, value }: Link<object | null>, text: string): unknown =>
    new Link(to, asker, { ...value, [name]: read(text) });
  return overload(`(${from}).${name}(string): ${to}`, run, cost);
}

type Cost = (link: unknown, text: string) => number;
const selectorCost: Cost = (_, { length }) => 10 + traversal(length) + Math.ceil(length / 2) * 50;
/** The API server's price, at which one expression can afford two checks. */
const checkCost: Cost = () => 350_000;

function check<T>(from: Stage, attributes: (value: T, verb: string) => AccessReview): Overload {
  const run = ({ asker, value }: Link<T>, verb: string): Link<AccessDecision> =>
    new Link('Decision', asker, asker.authorize({ ...asker.subject, ...attributes(value, verb) }));
  return overload(`(${from}).check(string): Decision`, run, checkCost);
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
  setter('Authorizer', 'path', 'PathCheck', (path) => filled('path', path)),
  setter('Authorizer', 'group', 'GroupCheck', (group) => group),
  setter('GroupCheck', 'resource', 'ResourceCheck', (resource) => filled('resource', resource)),
  ...['subresource', 'namespace', 'name'].map((name) =>
    setter('ResourceCheck', name, 'ResourceCheck', (text) => text || undefined),
  ),
  ...['fieldSelector', 'labelSelector'].map((name) =>
    setter('ResourceCheck', name, 'ResourceCheck', selector, selectorCost),
  ),
  check<{ path: string }>('PathCheck', ({ path }, verb) => ({ nonResourceAttributes: { path, verb } })),
  check<Resource>('ResourceCheck', (it, verb) => ({ resourceAttributes: { ...it, version: '*', verb } })),
  overload('(Decision).allowed(): bool', ({ value }: Link<AccessDecision>) => value.allowed),
  overload('(Decision).reason(): string', ({ value }: Link<AccessDecision>) => value.reason ?? ''),
  overload('(Decision).errored(): bool', (decision: Link<AccessDecision>) => errorOf(decision) !== ''),
  overload('(Decision).error(): string', errorOf),
];
