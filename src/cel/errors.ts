/** The expression is refused. The message gives the cause and the way out; `offset` is the place. */
export class CelCompileError extends Error {
  override name = 'CelCompileError';

  constructor(
    message: string,
    /** 0-based offset in the source. */
    readonly offset: number,
  ) {
    super(message);
  }
}

/** Evaluation failed. Messages are logged, so they never hold a value that came from the inputs. */
export class CelError extends Error {
  override name = 'CelError';

  constructor(message: string) {
    // `||` and `exists` absorb errors in ordinary use, and a stack trace is most of the price of one.
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = limit;
  }
}

/** A budget ran out. Never absorbed by `&&`, `||`, `all` or `exists`. */
export class CelCostError extends CelError {
  override name = 'CelCostError';
}

/** Returns the error if a logical operator may absorb it, and throws it on otherwise. */
export function absorb(error: unknown): CelError {
  if (error instanceof CelError && !(error instanceof CelCostError)) return error;
  throw error;
}

export function fail(message: string): never {
  throw new CelError(message);
}
