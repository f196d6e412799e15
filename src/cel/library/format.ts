import { traversal } from '../cost.js';
import { Opaque, Optional } from '../values.js';
import { overload, type Overload } from './overload.js';
import { startOfDay } from './time-text.js';
import { isUrl } from './url.js';

/** Returns what is wrong with the text. */
type Check = (text: string) => string[];

class Format extends Opaque {
  readonly kind = 'kubernetes.NamedFormat';
  constructor(
    readonly check: Check,
    /** The length of regular expression that the API server charges for. */
    readonly weight: number,
  ) {
    super();
  }

  equals(other: Format): boolean {
    return this === other;
  }
}

const unless = (valid: boolean, problem: string): string[] => (valid ? [] : [problem]);
const atMost = (limit: number, text: string): string[] =>
  unless(Buffer.byteLength(text) <= limit, `must be no more than ${limit} characters`);

function shaped(limit: number, pattern: string, rule: string, examples: string[]): Check {
  const regex = new RegExp(`^(?:${pattern})$`);
  const shown = examples.map((example) => `'${example}', `).join(' or ');
  const problem = `${rule} (e.g. ${shown}regex used for validation is '${pattern}')`;
  return (text) => [...atMost(limit, text), ...unless(regex.test(text), problem)];
}

const LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const NAME = '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]';
const LOWER = 'must consist of lower case alphanumeric characters';
const ENDS = 'and must start and end with an alphanumeric character';
const NAME_RULE = `consist of alphanumeric characters, '-', '_' or '.', ${ENDS}`;

export const subdomain = shaped(
  253,
  `${LABEL}(\\.${LABEL})*`,
  `a lowercase RFC 1123 subdomain ${LOWER}, '-' or '.', ${ENDS}`,
  ['example.com'],
);
const plainLabel = shaped(63, LABEL, `a lowercase RFC 1123 label ${LOWER} or '-', ${ENDS}`, [
  'my-name',
  '123-abc',
]);
export const label: Check = (text) =>
  text.includes('.') && subdomain(text).length === 0
    ? [...atMost(63, text), 'must not contain dots']
    : plainLabel(text);
const dns1035Label = shaped(
  63,
  '[a-z]([-a-z0-9]*[a-z0-9])?',
  `a DNS-1035 label ${LOWER} or '-', start with an alphabetic character, and end with an alphanumeric character`,
  ['my-name', 'abc-123'],
);
const namePart = shaped(63, NAME, `must ${NAME_RULE}`, ['MyName', 'my.name', '123-abc']);
const labelValue = shaped(63, `(${NAME})?`, `a valid label must be an empty string or ${NAME_RULE}`, [
  'MyValue',
  'my_value',
  '12345',
]);

function qualifiedName(text: string): string[] {
  const parts = text.split('/', 3);
  const name = parts.pop() ?? '';
  const [prefix, extra] = parts;
  if (extra !== undefined) {
    return [
      `a qualified name ${namePart('').join()} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')`,
    ];
  }
  const ofPrefix = prefix === undefined ? [] : prefix === '' ? ['must be non-empty'] : subdomain(prefix);
  const ofName = [...unless(name !== '', 'must be non-empty'), ...namePart(name)];
  return [
    ...ofPrefix.map((problem) => `prefix part ${problem}`),
    ...ofName.map((problem) => `name part ${problem}`),
  ];
}

/** A prefix may end in a dash. Kubernetes checks it with both the dash and the character before it replaced by `a`. */
function asPrefix(check: Check): Check {
  return (text) => check(text.length > 1 && text.endsWith('-') ? `${text.slice(0, -2)}a` : text);
}

const isDate = (text: string): boolean => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(startOfDay(text));

function isDateTime(text: string): boolean {
  const [day = '', clock = ''] = text.toLowerCase().split('t', 2);
  return isDate(day) && /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d([^\n]\d+)?(z|[+-]\d\d:\d\d)$/.test(clock);
}

const UUID = /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i;
const isBase64 = (text: string): boolean => text.length % 4 === 0 && /^[A-Za-z\d+/]+={0,2}$/.test(text);

const FORMATS = new Map([
  ['dns1123Label', new Format(label, 30)],
  ['dns1123Subdomain', new Format(subdomain, 60)],
  ['dns1035Label', new Format(dns1035Label, 30)],
  ['qualifiedName', new Format(qualifiedName, 60)],
  ['dns1123LabelPrefix', new Format(asPrefix(label), 30)],
  ['dns1123SubdomainPrefix', new Format(asPrefix(subdomain), 60)],
  ['dns1035LabelPrefix', new Format(asPrefix(dns1035Label), 30)],
  ['labelValue', new Format(labelValue, 40)],
  ['uri', new Format((text) => unless(isUrl(text), 'invalid URI'), 1103)],
  ['uuid', new Format((text) => unless(UUID.test(text), 'does not match the UUID format'), 70)],
  ['byte', new Format((text) => unless(isBase64(text), 'invalid base64'), 84)],
  ['date', new Format((text) => unless(isDate(text), 'invalid date'), 71)],
  ['datetime', new Format((text) => unless(isDateTime(text), 'invalid datetime'), 71)],
]);

function validate({ check }: Format, text: string): Optional {
  const problems = check(text);
  return Optional.of(problems.length > 0 ? problems : undefined);
}

export const format: Overload[] = [
  ...Array.from(FORMATS, ([name, value]) => overload(`format.${name}(): Format`, () => value)),
  overload('format.named(string): optional<Format>', (name: string) => Optional.of(FORMATS.get(name))),
  overload(
    '(Format).validate(string): optional<list<string>>',
    validate,
    ({ weight }: Format, text: string) => traversal(text.length + 1) * Math.ceil(weight / 4),
  ),
];
