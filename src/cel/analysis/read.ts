import type { Program } from '../program.js';

/** A place in an expression, which may be that of a variable. */
export interface Site {
  readonly program: Program;
  readonly offset: number;
}

/** A move that does not fit the value, such as `anyItem` on a map, reaches nothing. */
export type Move =
  /** With `ifMap`, it comes from `'name' in x`, which is as right for a list as for a map. */
  | { readonly kind: 'field'; readonly name: string; readonly ifMap?: boolean }
  | { readonly kind: 'index'; readonly index: number }
  /** Every item of a list. */
  | { readonly kind: 'anyItem' }
  /** What is under every key of a map, or every index of a list. */
  | { readonly kind: 'anyKey' };

export type Step = Move & Site;

/**
 * How much of a value matters. Each includes the one before it.
 * - `presence`: whether it is there, and its type. This holds for every value on the way to a read too.
 * - `shape`: the keys of a map, the length of a list, or all of anything else.
 * - `value`: all of it.
 */
export type Use = 'presence' | 'shape' | 'value';

/** One path that an expression reads. Its own site is where the input is named. */
export interface Read extends Site {
  readonly input: string;
  readonly steps: readonly Step[];
  readonly use: Use;
}

export function wider(a: Use, b: Use): Use {
  return a === 'value' || b === 'presence' ? a : b;
}

/** For messages, as in `object.spec.containers[*].image`. */
export function showRead({ input, steps }: Read): string {
  const parts = steps.map((step) => {
    if (step.kind === 'index') return `[${step.index}]`;
    if (step.kind !== 'field') return step.kind === 'anyItem' ? '[*]' : '.*';
    return /^[A-Za-z_]\w*$/.test(step.name) ? `.${step.name}` : `[${JSON.stringify(step.name)}]`;
  });
  return input + parts.join('');
}
