import type { Resource } from '../kube/resources.js';
import { relocate } from '../offences/fields.js';
import type { UserInfo } from '../runtime/access.js';
import type { KubeObject } from '../runtime/object.js';
import { decide, type DecideOptions, type Decision } from './decide.js';
import type { Dependencies } from './dependencies.js';
import { enforce } from './enforce.js';
import { requestFor, type AdmissionRequest } from './request.js';
import type { Result } from './result.js';

/** A write that no API server sent. With both objects it is an UPDATE, and with the old one alone a DELETE. */
export interface Write {
  resource: Resource;
  object?: KubeObject | undefined;
  oldObject?: KubeObject | undefined;
  user: UserInfo;
  /** Overrides fields of the request that is built from the rest. */
  request?: Partial<AdmissionRequest> | undefined;
}

export interface Admission extends Decision {
  request: AdmissionRequest;
}

/** Builds the request, then mutates and validates it on one snapshot, as the API server would. */
export async function admit(deps: Dependencies, write: Write, given: DecideOptions = {}): Promise<Admission> {
  const request = { ...requestFor(write.resource, write, write.user), ...write.request };
  const options = { ...given, snapshot: given.snapshot ?? deps.snapshots.current };
  if (options.asStored) return { ...(await decide(deps, 'validate', request, options)), request };

  const mutation = await decide(deps, 'mutate', request, options);
  if (!mutation.allowed) return { ...mutation, request };
  const object = mutation.object ?? request.object;
  const validation = await decide(deps, 'validate', { ...request, object }, options);
  const located = ({ locate = (field) => field, ...result }: Result): Result => ({
    ...result,
    locate: (field) => relocate(locate(field), object, request.object),
  });
  const moved = object !== request.object && validation.findings.length > 0;
  const results = moved ? validation.results.map(located) : validation.results;
  return {
    request,
    allowed: validation.allowed,
    skipped: mutation.skipped === 'no-rules' ? validation.skipped : mutation.skipped,
    results: [...mutation.results, ...results],
    findings: [...mutation.findings, ...(moved ? enforce(results) : validation).findings],
    annotations: [...mutation.annotations, ...validation.annotations],
    patch: mutation.patch,
    retry: validation.retry,
    object,
  };
}
