import type { ReadOptions } from '../../kube/cluster.js';
import { hasStatus } from '../../kube/http.js';
import { inTurn, Overloaded, TooLarge, type Budget, type Charge, type Pause } from '../../runtime/budget.js';
import { TimeoutError, within } from '../../runtime/clock.js';
import type { KubeObject } from '../../runtime/object.js';
import { isClusterScoped, type AdmissionRequest } from '../request.js';
import { wholeNamespace, type Question, type Sources } from './questions.js';
import type { ReadRecord } from './record.js';
import { readObjects } from './shared.js';

/** Thrown through a rule that needs what is not here yet. Nothing absorbs it: the step is run again after `ready`. */
export class Unresolved {
  constructor(
    readonly ready: Promise<unknown>,
    /** For the error of a wait that was given up. */
    readonly late?: (error: unknown) => never,
  ) {}
}

interface ResolverOptions {
  /** Left out, nothing is charged. */
  budget?: Budget | undefined;
  /** Told of each question. */
  record?: ReadRecord | undefined;
}

interface Answer {
  promise: Promise<unknown>;
  result?: { value: unknown } | { error: unknown };
}

/** One verdict's only way to the cluster. It remembers each answer, so that all the rules see the same cluster. */
export class Resolver {
  /** Whether to note what rules in code look at. Templates, tolerance and exceptions depend on it. */
  watchesCode = false;
  /** Whether offences are only named, and never compared, so that they need no digests. */
  fieldsOnly = false;
  /** Given once it has been read. */
  namespaceObject: KubeObject | undefined;
  /** Set once a read has failed for want of time or memory. There is then no verdict, whatever the rules make of it. */
  failure: Overloaded | TooLarge | undefined;
  readonly pause: Pause | undefined;
  private answers: Map<string, Answer> | undefined;

  constructor(
    private readonly sources: Sources,
    readonly options: ResolverOptions = {},
  ) {
    this.pause = options.budget?.pause;
  }

  /** The answer, or its error. Until there is one, it throws Unresolved. */
  need<T>(question: Question<T>): T {
    const { promise, result } = this.answer(question);
    const late = question.readsObjects ? (error: unknown): never => this.fail(question, error) : undefined;
    if (!result)
      throw new Unresolved(
        promise.catch(() => {}),
        late,
      );
    if ('error' in result) throw result.error;
    return result.value as T;
  }

  /** The same, for code that can wait. */
  ask<T>(question: Question<T>): Promise<T> {
    return this.answer(question).promise as Promise<T>;
  }

  /** For a read outside any rule. It waits for half the time that is left, so that an answer can still be sent. */
  askBy<T>(question: Question<T>, deadline: number): Promise<T> {
    const patienceMs = Math.max((deadline - performance.now()) / 2, 1);
    return within(patienceMs, this.ask(question), 'the read').catch((error: unknown) =>
      this.fail(question, error),
    );
  }

  /** For users' code, which may edit the answer, and so gets one of its own. */
  askAnew<T>(question: Question<T>, options: ReadOptions): Promise<T> {
    const answer = question.ask(this.sources, options);
    return this.options.record?.note(question, answer) ?? answer;
  }

  /** For a rule that could not say beforehand that it reads the Namespace. */
  namespaceOf(request: AdmissionRequest): KubeObject | undefined {
    if (this.namespaceObject || isClusterScoped(request)) return this.namespaceObject;
    return this.need(wholeNamespace(request.namespace));
  }

  /** Waits for room, and then for a turn in which to fill it. What is `essential` and too large leaves no verdict. */
  async charge(bytes: number, essential?: 'essential'): Promise<void> {
    try {
      await this.options.budget?.charge(bytes);
      if (bytes > 0) await inTurn(this.pause, () => {});
    } catch (error) {
      if (error instanceof Overloaded || (essential && error instanceof TooLarge)) this.failure ??= error;
      throw error;
    }
  }

  private fail({ key }: Question, error: unknown): never {
    const cause = (error as Error).cause ?? error;
    if (cause instanceof Overloaded || cause instanceof TimeoutError || hasStatus(cause, 429, 503, 504))
      this.failure ??= new Overloaded(`it could not read ${key} in time`);
    throw error;
  }

  private answer(question: Question): Answer {
    const known = this.answers?.get(question.key);
    if (known) return known;
    const { sources } = this;
    const { record } = this.options;
    const value = question.atHand?.(sources);
    const charge: Charge = (bytes) => this.charge(bytes);
    const read = async (): Promise<unknown> =>
      value ??
      (question.readsObjects ? readObjects(sources, question, charge) : question.ask(sources, { charge }));
    const answer: Answer = { promise: record ? record.recall(question, read) : read() };
    // The record may give the failure of an earlier verdict's read, which must fail this one too.
    if (question.readsObjects) answer.promise = answer.promise.catch((error) => this.fail(question, error));
    if (value !== undefined && !record) answer.result = { value };
    answer.promise.then(
      (found) => (answer.result = { value: found }),
      (error: unknown) => (answer.result = { error }),
    );
    (this.answers ??= new Map()).set(question.key, answer);
    return answer;
  }
}
