import type { Logger } from 'pino';
import { decide, retryLater, type Decision } from '../rules/decide.js';
import type { Dependencies } from '../rules/dependencies.js';
import { isClusterScoped, isNamespaceRequest, type AdmissionRequest } from '../rules/request.js';
import { membership } from '../rules/resolve/membership.js';
import { Resolver } from '../rules/resolve/resolver.js';
import { isUndecided } from '../rules/result.js';
import type { Phase } from '../rules/rule.js';
import { inTurn, Overloaded, TooLarge, type Charge, type Pause } from '../runtime/budget.js';
import { accountOfNamespace, type Memory } from '../runtime/memory.js';
import { MAX_GROWTH } from '../runtime/size.js';
import { PLAIN_BYTES, type Body } from './body.js';
import { logDecision, logUnjudged } from './decision-log.js';
import { LabelScanner } from './label-scanner.js';
import { decodeHead, decodeReview, Refusal, uidIn } from './review.js';
import type { Job, Scheduler } from './scheduler.js';

/** So much is read before it is known who pays. */
const OPENING_BYTES = 64 << 10;
/** A review of up to this parsed size is parsed as it comes. A larger one waits for room and for its turn first. */
const SMALL_BYTES = 128 << 10;
const SHORT_BYTES = 16 << 10;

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
  return namespace ? accountOfNamespace(namespace) : `user "${username}"`;
}

/** Takes a review from its first bytes to a decision, within its account's share of the memory and the processor. */
export class Reviewer {
  constructor(
    private readonly deps: Dependencies,
    private readonly memory: Memory,
    private readonly scheduler: Scheduler,
    private readonly log: Logger,
    private readonly first?: Interceptor,
    private readonly hold?: Hold,
  ) {}

  async review(call: Call): Promise<Answer> {
    const { memory, scheduler } = this;
    const { body, timeMs, began } = call;
    await body.read(OPENING_BYTES);
    await scheduler.endOfTurn();
    // Sizing a text takes half as long as parsing it, so while there is room a short one is charged the most.
    const isRough = body.complete && body.bytes <= SHORT_BYTES && memory.isAmple;
    const small = isRough || (body.complete && body.parsedSize <= SMALL_BYTES);
    const opening = small ? '' : body.opening();
    let request = small ? decodeReview(body.text()) : undefined;
    const head = request ?? decodeHead(opening);
    const account = accountOf(head);

    const job = scheduler.open(account, began + timeMs, timeMs);
    const reservation = { account, patienceMs: timeMs / 4, bytes: 0 };
    const pause: Pause = () => scheduler.pause(job);
    const charge: Charge = (bytes) => job.waitFor(memory.charge(reservation, bytes));
    try {
      if (request) {
        const room = charge(isRough ? body.bytes * MAX_GROWTH : body.parsedSize);
        // With no room, a review that is here already still learns whether it needs judging at all.
        if (room) await room.catch(() => (job.expired = true));
      } else {
        await charge(body.bytes);
        if (body.bytes <= PLAIN_BYTES) await body.read();
        // A longer one that turns out dense waits for room with the rest of its text still at the sender.
        for (let read = OPENING_BYTES; !body.complete;) {
          if (body.parsedSize > reservation.bytes) await charge(body.parsedSize - reservation.bytes);
          await body.read((read += 4 * OPENING_BYTES));
        }
        await charge(body.parsedSize - reservation.bytes);
        request = await inTurn(pause, () => decodeReview(body.text()));
      }
      const size = (): number => body.parsedSize;
      const resolver = new Resolver(this.deps, { budget: { pause, charge, size } });
      return { uid: request.uid, decision: await this.judge(call, request, job, resolver) };
    } catch (error) {
      if (!(error instanceof Overloaded || error instanceof TooLarge)) throw error;
      if (head && this.first?.protects(request ?? head)) throw new Refusal(503, 'overloaded');
      if (!request && head && !(await this.mayBeJudged(head, body)))
        return { uid: head.uid, decision: UNMANAGED };
      return this.refuse(request ?? head, account, opening, error);
    } finally {
      scheduler.close(job);
      memory.release(reservation);
    }
  }

  private async judge(
    { phase, versionPath }: Call,
    request: AdmissionRequest,
    job: Job,
    resolver: Resolver,
  ): Promise<Decision> {
    const { deps, scheduler, log } = this;
    const trace = log.isLevelEnabled('debug');
    const intercepted = this.first?.intercept(phase, request);
    if (intercepted) {
      logDecision(log, request, await intercepted, trace);
      return intercepted;
    }
    const timeoutMs = job.deadline - performance.now();
    let decision = await decide(deps, phase, request, {
      versionPath,
      timeoutMs,
      trace,
      resolver,
      forClient: true,
    });
    const wait = phase === 'validate' && this.hold && (await this.hold(request, decision));
    const { giveBack } = decision;
    if (wait) decision = retryLater(wait);
    // A failure policy is for a rule that fails. It must not admit what we had no time for.
    const cutShort = job.expired || (scheduler.wasDelayed(job) && decision.results.some(isUndecided));
    if (wait || cutShort) await giveBack?.();
    if (cutShort && !decision.skipped) throw new Overloaded('it waited too long for its turn');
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
  private refuse(
    request: AdmissionRequest | undefined,
    account: string,
    opening: string,
    error: Error,
  ): Answer {
    logUnjudged(this.log, request, account, error);
    const uid = request?.uid ?? uidIn(opening);
    if (!uid) throw new Refusal(503, 'overloaded, and the review does not begin with its uid; try again');
    if (error instanceof TooLarge) {
      const message = `the object is too large to check: ${error.message}`;
      const findings = [
        { rule: 'scopegate', action: 'Deny', reason: 'RequestEntityTooLarge', message } as const,
      ];
      return { uid, decision: { ...UNMANAGED, allowed: false, skipped: undefined, findings } };
    }
    const message = `Scopegate is too busy to check more from ${account} in time; try again`;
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
