import { createHash } from 'node:crypto';
import { z } from 'zod';
import { isDnsLabel } from '../kube/names.js';
import type { Decision } from '../rules/decide.js';
import { messageWithFields, type Finding } from '../rules/enforce.js';
import { isNamespaceRequest, type AdmissionRequest } from '../rules/request.js';
import type { Reason } from '../rules/verdict.js';
import { explainIssue, pathText } from '../runtime/field-errors.js';
import { oneLine } from '../runtime/text.js';

/** A request that gets an HTTP error instead of a verdict. */
export class Refusal extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

const group = z.string().optional();
const resource = z.object({ group, version: z.string(), resource: z.string() });
const object = z.object({}).nullish();

/** It only checks. The request goes on as it was parsed, so nothing is copied or dropped. */
const reviewSchema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  kind: z.literal('AdmissionReview'),
  request: z.object({
    uid: z.string().min(1),
    kind: z.object({ group, version: z.string(), kind: z.string() }),
    resource,
    requestResource: resource.nullish(),
    subResource: z.string().optional(),
    name: z.string().optional(),
    namespace: z.string().optional(),
    operation: z.enum(['CREATE', 'UPDATE', 'DELETE', 'CONNECT']),
    userInfo: z.object({ username: z.string().optional() }).optional(),
    object,
    oldObject: object,
  }),
});

const compiledSchema = z.compile(reviewSchema);

export function decodeReview(text: string): AdmissionRequest {
  let review: unknown;
  try {
    review = JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the body, which may hold a Secret.
    const position = /position \d+/.exec(String(error))?.[0];
    throw new Refusal(400, `the body is not valid JSON${position ? ` (at ${position})` : ''}`);
  }
  if (!z.validate(compiledSchema, review)) {
    const issues = reviewSchema.safeParse(review, { reportInput: true }).error?.issues ?? [];
    const problems = issues.flatMap((issue) => explainIssue(issue, reviewSchema));
    const causes = problems.map(
      ({ path, cause }) => `${pathText(path) || 'the body'} ${cause.replace(/, but YAML.*/, '')}`,
    );
    throw new Refusal(400, `not an AdmissionReview: ${causes.join('; ')}`);
  }
  const { request } = review as { request: AdmissionRequest };
  request.userInfo ??= {};
  request.resource.group ??= '';
  request.requestResource ??= request.resource;
  // A Namespace with a bad name reaches mutating webhooks before the API server has refused it.
  if (request.namespace && !isDnsLabel(request.namespace) && !isNamespaceRequest(request)) {
    throw new Refusal(400, 'request.namespace is not a valid namespace name');
  }
  return request;
}

/** The API server sends everything about a request before its objects, so that much can be had from the start. */
export function decodeHead(opening: string): AdmissionRequest | undefined {
  const end = opening.search(/,\s*"(?:object|oldObject)"\s*:\s*[{n]/);
  try {
    return end < 0 ? undefined : decodeReview(`${opening.slice(0, end)}}}`);
  } catch {
    return undefined;
  }
}

/** A name that has not been validated yet can be long enough to hide the rest of the head, but not this. */
export const uidIn = (opening: string): string | undefined =>
  /"request"\s*:\s*\{\s*"uid"\s*:\s*"([^"\\]+)"/.exec(opening)?.[1];

const CODES: Record<Reason, number> = {
  Unauthorized: 401,
  Forbidden: 403,
  RequestEntityTooLarge: 413,
  Invalid: 422,
};

/** kubectl prints these as they come, and the API server drops a warning that holds a control character. */
const linesOf = (findings: Finding[]): string[] => [
  ...new Set(findings.map((it) => oneLine(`[${it.rule}] ${messageWithFields(it)}`))),
];

const OPENING = '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":';

/** The one place that builds a response. */
export function encodeReview(
  uid: string,
  { allowed, findings, annotations, patch, retry }: Decision,
): string {
  if (allowed && findings.length + annotations.length + patch.length === 0)
    return `${OPENING}{"uid":${JSON.stringify(uid)},"allowed":true}}`;
  const response: Record<string, unknown> = { uid, allowed };
  if (retry) {
    const [message, details] = [oneLine(retry.message), { retryAfterSeconds: retry.afterSeconds }];
    response.status = { status: 'Failure', code: 429, reason: 'TooManyRequests', message, details };
  } else if (!allowed) {
    const denials = findings.filter(({ action }) => action === 'Deny');
    const reason = denials[0]?.reason ?? 'Forbidden';
    const lines = linesOf(denials);
    const message = lines.length === 1 ? lines[0] : `${lines.length} violations:\n${lines.join('\n')}`;
    // Of a 422, `kubectl edit` shows the causes and nothing else.
    const details = reason === 'Invalid' ? { causes: lines.map((line) => ({ message: line })) } : undefined;
    response.status = { status: 'Failure', code: CODES[reason], reason, message, details };
  } else if (patch.length > 0) {
    response.patchType = 'JSONPatch';
    response.patch = Buffer.from(JSON.stringify(patch)).toString('base64');
  }
  if (findings.length + annotations.length > 0) {
    const warnings = linesOf(findings.filter(({ action }) => action === 'Warn'));
    const audited = findings
      .filter(({ action }) => action === 'Audit')
      .map(({ rule, message }) => ({ policy: rule, message }));
    const pairs =
      audited.length > 0
        ? [...annotations, ['validation_failure', JSON.stringify(audited)] as const]
        : annotations;
    if (warnings.length > 0) response.warnings = warnings;
    if (pairs.length > 0) response.auditAnnotations = mergeAnnotations(pairs);
  }
  return `${OPENING}${JSON.stringify(response)}}`;
}

function mergeAnnotations(pairs: readonly (readonly [string, string])[]): Record<string, string> {
  const values = new Map<string, Set<string>>();
  for (const [key, value] of pairs) values.set(key, (values.get(key) ?? new Set<string>()).add(value));
  return Object.fromEntries([...values].map(([key, distinct]) => [shorten(key), [...distinct].join(', ')]));
}

/** The API server takes keys of at most 63 characters. */
const shorten = (key: string): string =>
  key.length <= 63
    ? key
    : `${key.slice(0, 54)}-${createHash('sha256').update(key).digest('hex').slice(0, 8)}`;
