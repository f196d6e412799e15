import type { Kind } from './resources.js';

/** Whether what is said of an object must leave its content out. More people read logs, Events and reports than Secrets. */
export const isSecret = ({ kind }: Partial<Kind>): boolean => kind === 'Secret';

/** A message about an object, which may quote it. */
export const redact = (about: Partial<Kind>, message: string): string =>
  isSecret(about) ? 'message withheld for a Secret' : message;

/** A value from under one of the object's top-level fields. */
export const redactValue = <T>(about: Partial<Kind>, field: unknown, value: T): T | string =>
  isSecret(about) && field !== 'metadata' ? '(hidden)' : value;
