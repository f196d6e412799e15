import { isDeepStrictEqual } from 'node:util';
import { isSecret, redact, redactValue } from '../../kube/redact.js';
import type { Admission } from '../../rules/admit.js';
import { errorsIn, isUndecided } from '../../rules/result.js';
import type { Action } from '../../rules/verdict.js';
import { pathText, type Path } from '../../runtime/field-errors.js';
import { getOwn, isObject } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Case } from './cases.js';

type Expected = Omit<Case['expect'], 'object'> & { object: KubeObject | undefined };

/** A diff of what was expected (-) and what happened (+). Empty if they agree. */
export function unmet(expected: Expected, admission: Admission): string[] {
  const { allowed, skipped, findings, results, request } = admission;
  const told = (action: Action): typeof findings => findings.filter((it) => it.action === action);
  const lineOf = ({ rule, message }: { rule: string; message?: string | undefined }): string =>
    `[${rule}] ${message}`;
  const shown = (line: string): string =>
    isSecret(request.resource) ? line.replace(/\] .*/s, `] (${redact(request.resource, line)})`) : line;
  const lines: string[] = [];
  const differ = (what: string, missing: string[], extra: string[]): void => {
    if (missing.length + extra.length > 0)
      lines.push(`${what}:`, ...missing.map((it) => `- ${it}`), ...extra.map((it) => `+ ${it}`));
  };

  const verdict = skipped === 'unmanaged' ? 'unmanaged' : allowed ? 'admitted' : 'denied';
  if (verdict !== expected.verdict) differ('verdict', [expected.verdict], [verdict]);

  const denials = told('Deny');
  const { deniedBy, message } = expected;
  if (deniedBy)
    differ(
      'deniedBy',
      ...unpaired(
        deniedBy,
        denials.map(({ rule }) => rule),
        Object.is,
      ),
    );
  if (message && !denials.some((it) => it.message.includes(message)))
    differ('message', [message], denials.map(lineOf).map(shown));

  if (expected.fields) {
    const fields = new Set((allowed ? findings : denials).flatMap((it) => it.fields ?? []));
    differ('fields', ...unpaired(expected.fields, [...fields], Object.is));
  }

  if (expected.warnings) {
    const [missing, extra] = unpaired(expected.warnings, told('Warn').map(lineOf), (part, line) =>
      line.includes(part),
    );
    differ('warnings', missing, extra.map(shown));
  }

  // A broken expression denies too, and must not pass for the violation that the case is about.
  const errors = errorsIn(results);
  const foreseen = ({ rule }: (typeof errors)[number]): boolean => expected.errors.includes(rule.name);
  differ(
    'errors',
    expected.errors.filter((name) => !errors.some(({ rule }) => rule.name === name)),
    errors
      .filter((it) => !foreseen(it))
      .map((it) => (isUndecided(it) ? String : shown)(lineOf({ rule: it.rule.name, message: it.message }))),
  );

  if (expected.object) {
    for (const { path, values } of differences(expected.object, admission.object ?? request.object)) {
      const [was, is] = values.map((it) =>
        it === undefined ? [] : [redactValue(request.resource, path[0], JSON.stringify(it))],
      );
      differ(pathText(['object', ...path]), was ?? [], is ?? []);
    }
  }
  return lines;
}

/** The expectations that nothing met, and the results that nothing expected. */
function unpaired(
  expected: string[],
  actual: string[],
  fits: (a: string, b: string) => boolean,
): [string[], string[]] {
  return [
    expected.filter((a) => !actual.some((b) => fits(a, b))),
    [...new Set(actual)].filter((b) => !expected.some((a) => fits(a, b))),
  ];
}

function differences(a: unknown, b: unknown, path: Path = []): { path: Path; values: unknown[] }[] {
  if (isObject(a) && isObject(b)) {
    return Object.keys({ ...a, ...b }).flatMap((key) =>
      differences(getOwn(a, key), getOwn(b, key), [...path, key]),
    );
  }
  if (Array.isArray(a) && Array.isArray(b))
    return (a.length > b.length ? a : b).flatMap((_, at) => differences(a[at], b[at], [...path, at]));
  return isDeepStrictEqual(a, b) ? [] : [{ path, values: [a, b] }];
}
