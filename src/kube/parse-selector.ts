import { InputError } from '../runtime/errors.js';
import { labelKey, labelValue } from './names.js';
import type { Requirement } from './selector.js';

const WORD = '[^\\s!=<>(),]';
const EXISTS = new RegExp(`^(!?)\\s*(${WORD}+)$`);
const EQUALS = new RegExp(`^(${WORD}+)\\s*(!=|==?)\\s*(${WORD}*)$`);
const SET = new RegExp(`^(${WORD}+)\\s+(in|notin)\\s*\\(([^()]*)\\)$`);

/** Reads a selector as it is written for `kubectl -l`, less its comparisons of numbers. */
export function parseSelector(text: string): Requirement[] {
  return text.split(/,(?![^(]*\))/).map((part) => {
    const requirement = parseRequirement(part.trim());
    const words = [[requirement.key, labelKey] as const];
    for (const value of requirement.values ?? []) words.push([value, labelValue]);
    for (const [word, schema] of words) {
      const [issue] = schema.safeParse(word).error?.issues ?? [];
      if (issue) throw new InputError(`${JSON.stringify(word)} is ${issue.message}`);
    }
    return requirement;
  });
}

function parseRequirement(text: string): Requirement {
  const [, not, present] = EXISTS.exec(text) ?? [];
  if (present) return { key: present, operator: not ? 'DoesNotExist' : 'Exists' };
  const [, key, operator, values = ''] = EQUALS.exec(text) ?? SET.exec(text) ?? [];
  if (!key) {
    throw new InputError(
      `cannot read ${JSON.stringify(text)}; write "a=b", "a!=b", "a in (b,c)", "a notin (b,c)", "a" or "!a", in quotes`,
    );
  }
  return {
    key,
    operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In',
    values: values.split(',').map((value) => value.trim()),
  };
}
