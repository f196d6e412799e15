import type { Logger } from 'pino';
import { decide, retryLater, type Decision } from '../rules/decide.js';
import type { Dependencies } from '../rules/dependencies.js';
import { isClusterScoped, isNamespaceRequest, type AdmissionRequest } from '../rules/request.js';
import { membership } from '../rules/resolve.js';
import { isUndecided } from '../rules/result.js';
import type { Phase } from '../rules/rule.js';
import type { Body } from './body.js';
import { logDecision, logShed } from './decision-log.js';
import type { InFlightLimiter } from './in-flight.js';
import { LabelScanner } from './label-scanner.js';
import { decodeHead, decodeReview, Refusal, uidIn } from './review.js';
import { Overloaded, type Job, type Scheduler } from './scheduler.js';

/** A review up to this size is parsed as it comes. A larger one waits for room and for its turn first. */
const SMALL_BYTES = 64 << 10;

export interface Call {
  phase: Phase;
  versionPath: string | undefined;
  body: Body;
  /** The time that the rules have, from `began` on. */
  timeMs: number;
  began: number;
}

export interface Answer {
  uid: string;
  decision: Decision;
  /** It was told to retry because we were overloaded. */
  shed?: boolean;
}

/** What comes before the rules, and may answer in their place. */
export interface Interceptor {
  intercept(phase: Phase, request: AdmissionRequest): Promise<Decision> | Decision | undefined;
  /** Whether overload must not refuse the request, of which only the head may have been read. */
  protects(request: AdmissionRequest): boolean;
}

/** What comes after the rules. It says why a request must wait, if it must. */
export type Hold = (request: AdmissionRequest, decision: Decision) => Promise<string | undefined>;

/** Who pays for a review. A tenant can make any number of ServiceAccounts, so theirs count as their namespace. */
export function accountOf(request: AdmissionRequest | undefined): string {
  if (!request) return 'an unknown sender';
  const { username = '' } = request.userInfo;
  const namespace = isClusterScoped(request)
    ? /^system:serviceaccount:([^:]+):/.exec(username)?.[1]
    : request.namespace;
  return namespace ? `namespace "${namespace}"` : `user "${username}"`;
}

/** Takes a review from its first bytes to a decision, within its account's share of the memory and the processor. */
export class Reviewer {
  constructor(
    private readonly deps: Dependencies,
    private readonly limiter: InFlightLimiter,
    private readonly scheduler: Scheduler,
    private readonly log: Logger,
    private readonly first?: Interceptor,
    private readonly hold?: Hold,
  ) {}

  async review(call: Call): Promise<Answer> {
    const { limiter, scheduler } = this;
    const { body, timeMs, began } = call;
    await body.read(SMALL_BYTES);
    await scheduler.endOfTurn();
    const { bytes } = body;
    const small = body.complete && bytes <= SMALL_BYTES;
    const opening = small ? '' : body.opening();
    let request = small ? decodeReview(body.text()) : undefined;
    const head = request ?? decodeHead(opening);
    const account = accountOf(head);

    const job = scheduler.open(account, began + timeMs, timeMs);
    let held = false;
    try {
      const room = limiter.hold(account, bytes, timeMs / 4);
      held = typeof room === 'boolean' ? room : await room;
      // With no room, a review that is here already still learns whether it needs judging at all.
      if (!held) job.expired = true;
      if (!request) {
        if (!held) throw new Overloaded();
        await body.read();
        for (let turn; (turn = scheduler.pause(job));) await turn;
        request = decodeReview(body.text());
      }
      return { uid: request.uid, decision: await this.judge(call, request, job) };
    } catch (error) {
      if (!(error instanceof Overloaded)) throw error;
      if (head && this.first?.protects(request ?? head)) throw new Refusal(503, 'overloaded');
      if (!request && head && !(await this.mayBeJudged(head, body)))
        return { uid: head.uid, decision: UNMANAGED };
      return this.shed(request ?? head, account, opening);
    } finally {
      scheduler.close(job);
      if (held) limiter.release(account, bytes);
    }
  }

  private async judge({ phase, versionPath }: Call, request: AdmissionRequest, job: Job): Promise<Decision> {
    const { deps, scheduler, log } = this;
    const trace = log.isLevelEnabled('debug');
    const intercepted = this.first?.intercept(phase, request);
    if (intercepted) {
      logDecision(log, request, await intercepted, trace);
      return intercepted;
    }
    const timeoutMs = job.deadline - performance.now();
    const pause = (): Promise<void> | undefined => scheduler.pause(job);
    let decision = await decide(deps, phase, request, { versionPath, timeoutMs, trace, pause });
    const wait = phase === 'validate' && this.hold && (await this.hold(request, decision));
    if (wait) decision = retryLater(wait);
    // A failure policy is for a rule that fails. It must not admit what we had no time for.
    const cutShort = job.expired || (scheduler.wasDelayed(job) && decision.results.some(isUndecided));
    if (cutShort && !decision.skipped) throw new Overloaded();
    logDecision(log, request, decision, trace);
    return decision;
  }

  /** As sure as any verdict, so that overload neither refuses an unmanaged namespace nor misses a fresh label. */
  private async mayBeJudged(head: AdmissionRequest, body: Body): Promise<boolean> {
    const { scope } = this.deps;
    const scanner = new LabelScanner(scope.matcher.requirements.map(({ key }) => key));
    // Only its body says whether a Namespace is managed.
    if (isNamespaceRequest(head)) await body.scan((chunk) => scanner.push(chunk));
    else body.discard();
    return (await membership(scope, { ...head, ...scanner.found }, undefined)).managed;
  }

  /** An HTTP error would be left to the entry's failure policy, which may admit. A denial never is. */
  private shed(request: AdmissionRequest | undefined, account: string, opening: string): Answer {
    logShed(this.log, request, account);
    const uid = request?.uid ?? uidIn(opening);
    if (!uid) throw new Refusal(503, 'overloaded, and the review does not begin with its uid; try again');
    const message = `Scopegate is too busy to judge more from ${account} in time; try again`;
    return { uid, decision: retryLater(message), shed: true };
  }
}

const UNMANAGED: Decision = {
  allowed: true,
  skipped: 'unmanaged',
  findings: [],
  annotations: [],
  patch: [],
  results: [],
};
