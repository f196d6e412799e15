import { oneLine } from '../../runtime/text.js';
import { count, paint } from '../output.js';
import type { Verdict } from './verdict.js';

const VERBS = { Deny: ['red', 'denied'], Warn: ['yellow', 'warning'], Audit: ['grey', 'audited'] } as const;

export function describe({
  file,
  line,
  kind,
  namespace,
  name,
  findings,
  mutations,
  skipped,
}: Verdict): string[] {
  const subject = oneLine(`${file}:${line}: ${kind} ${namespace ? `${namespace}/` : ''}${name}`);
  return [
    ...(skipped === 'unmanaged'
      ? [`${subject}: ${paint('grey', 'skipped')}: its namespace is not managed`]
      : []),
    ...mutations.map((step) => {
      const value = 'value' in step ? ` = ${JSON.stringify(step.value)}` : '';
      return `${subject}: ${paint('green', 'mutated')} ${oneLine(`${step.op} ${step.path}${value}`)}`;
    }),
    ...findings.map(({ rule, action, message }) => {
      const [colour, verb] = VERBS[action];
      return `${subject}: ${paint(colour, verb)} ${oneLine(`[${rule}] ${message}`)}`;
    }),
  ];
}

export function summary(results: Verdict[]): string {
  const denied = results.filter(({ allowed }) => !allowed).length;
  const unmatched = results.filter(({ skipped }) => skipped === 'no-rules').length;
  const admitted = `${results.length - denied} admitted${unmatched > 0 ? ` (${unmatched} that no rule matches)` : ''}`;
  return `${count(results.length, 'object')}: ${admitted}, ${denied} denied`;
}
