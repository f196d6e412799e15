import type { AccessDecision, AccessReview } from '../runtime/access.js';
import type { KubeObject } from '../runtime/object.js';
import type { NamespaceView } from '../scope/namespace.js';
import type { Membership, Scope } from '../scope/scope.js';
import type { Dependencies } from './dependencies.js';
import { isClusterScoped, isNamespaceRequest, type AdmissionRequest } from './request.js';

/** Thrown through a rule that needs what is not here yet. Nothing absorbs it: the step is run again after `ready`. */
export class Unresolved {
  constructor(readonly ready: Promise<unknown>) {}
}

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

interface Answer {
  promise: Promise<unknown>;
  settled?: { value: unknown } | { error: unknown };
}

/** Does the waiting for one request, and remembers each answer, so that all its rules see the same cluster. */
export class Resolver {
  /** Whether to note what rules in code look at. Templates, tolerance and exceptions depend on it. */
  watchesCode = false;
  private answers: Map<string, Answer> | undefined;

  constructor(
    readonly deps: Dependencies,
    /** Given if it was read beforehand. */
    readonly namespaceObject: KubeObject | undefined,
    /** Gives a promise once the request has used up its slice of the processor. */
    readonly pause?: (() => Promise<void> | undefined) | undefined,
  ) {}

  /** What `fetch` gave or threw. Until then, throws Unresolved. */
  need<T>(key: string, fetch: () => Promise<T>): T {
    const { promise, settled } = this.answer(key, fetch);
    if (!settled) throw new Unresolved(promise.catch(() => {}));
    if ('error' in settled) throw settled.error;
    return settled.value as T;
  }

  access(review: AccessReview): AccessDecision {
    return this.need(accessKey(review), () => this.deps.authorize(review));
  }

  /** The same, for code that can wait. */
  accessLater(review: AccessReview): Promise<AccessDecision> {
    return this.later(accessKey(review), () => this.deps.authorize(review));
  }

  later<T>(key: string, fetch: () => Promise<T>): Promise<T> {
    return this.answer(key, fetch).promise as Promise<T>;
  }

  /** For a rule that could not say beforehand that it reads the Namespace. */
  namespaceOf(request: AdmissionRequest): KubeObject | undefined {
    if (this.namespaceObject || isClusterScoped(request)) return this.namespaceObject;
    return this.need('namespace', () => this.deps.scope.content(request.namespace ?? ''));
  }

  private answer(key: string, fetch: () => Promise<unknown>): Answer {
    const known = this.answers?.get(key);
    if (known) return known;
    const answer: Answer = { promise: fetch() };
    answer.promise.then(
      (value) => (answer.settled = { value }),
      (error: unknown) => (answer.settled = { error }),
    );
    (this.answers ??= new Map()).set(key, answer);
    return answer;
  }
}

const accessKey = (review: AccessReview): string => `access ${JSON.stringify(review)}`;
