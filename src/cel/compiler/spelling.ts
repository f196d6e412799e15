import { distance } from '../../runtime/field-errors.js';

/** The message for a name that is not among `known`, with the nearest one if it looks like a slip. */
export function unknown(what: string, name: string, known: Iterable<string>, otherwise = ''): string {
  let advice = otherwise;
  let best = Math.min(3, name.length / 2);
  for (const candidate of known) {
    const edits = distance(name.toLowerCase(), candidate.toLowerCase());
    if (edits < best) [best, advice] = [edits, `did you mean "${candidate}"?`];
  }
  return `unknown ${what} "${name}"${advice && `; ${advice}`}`;
}
