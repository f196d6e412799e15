import type { NamespaceView } from '../../scope/namespace.js';
import type { Membership, Scope } from '../../scope/scope.js';
import { isNamespaceRequest, type AdmissionRequest } from '../request.js';

/** Whether the request is in scope. With `content`, its Namespace is as fresh as that answer. */
export function membership(
  scope: Scope,
  request: AdmissionRequest,
  content: NamespaceView | undefined,
): Membership | Promise<Membership> {
  if (isNamespaceRequest(request)) {
    const name = request.name || request.namespace || '';
    const versions = [request.object, request.oldObject];
    return {
      managed: versions.some((version) => version && scope.matcher.matches(name, version.metadata?.labels)),
    };
  }
  if (!request.namespace) return { managed: true };
  return scope.check(request.namespace, content);
}
