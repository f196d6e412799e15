import { isAbsolute, relative, resolve, sep } from 'node:path';
import type { Position, Source } from '../../manifests/source.js';
import { parseField } from '../../offences/fields.js';
import type { Path } from '../../runtime/field-errors.js';
import { oneLine } from '../../runtime/text.js';
import { titleOf } from './report.js';
import type { Verdict } from './verdict.js';

/** One offence, at its place in a file. */
export interface Annotation extends Position {
  /** From the working folder, with forward slashes, or absolute if it is outside. Undefined for standard input. */
  file: string | undefined;
  rule: string;
  level: 'error' | 'warning' | 'note';
  /** On one line, and not yet escaped for any format. */
  text: string;
}

const LEVELS = { Deny: 'error', Warn: 'warning', Audit: 'note' } as const;

export function annotationsOf(verdict: Verdict, source: Source): Annotation[] {
  const { findings, unknown } = verdict;
  const file = source.file === '<stdin>' ? undefined : fromWorkingFolder(source.file);
  const found = new Map<string, Annotation>();
  const add = (rule: string, level: Annotation['level'], message: string, field?: string): void => {
    const text = oneLine(`${titleOf(verdict)}: ${message}${field ? ` (at ${field})` : ''}`);
    // A binding that audits as well as denies makes two findings of one offence.
    if (level === 'note' && found.has(`${rule} ${text}`)) return;
    found.set(`${rule} ${text}`, { file, ...source.position(pathOf(field)), rule, level, text });
  };
  for (const { rule, action, message, fields } of findings)
    for (const field of fields ?? [undefined]) add(rule, LEVELS[action], message, field);
  for (const { rule, message } of unknown) add(rule, 'warning', `could not be evaluated: ${message}`);
  return [...found.values()];
}

function pathOf(field: string | undefined): Path {
  try {
    return field ? parseField(field) : [];
  } catch {
    // It was too long, and has been cut short.
    return [];
  }
}

export function fromWorkingFolder(file: string): string {
  const path = relative('.', file).split(sep);
  return path[0] === '..' || isAbsolute(path.join(sep)) ? resolve(file) : path.join('/');
}
