import { labelKey } from '../../kube/names.js';
import type { Path } from '../../runtime/field-errors.js';
import { getOwn, isObject } from '../../runtime/json.js';
import type { ObjectMeta } from '../../runtime/object.js';

/** The chart's label guard looks for the same. */
const PLACEHOLDER = /\$\{namespace(?:\.(labels|annotations)\.([-\w./]+))?\}/g;
/** Not `${NAMESPACE}` or `${name}`, which a script in a ConfigMap may well use. */
const LOOKS_LIKE_ONE =
  /\$\{[\s.{]*(?:[Nn]amespaces?\b|(?:[Ll]abels?|[Aa]nnotations?|metadata|tenant|ns|NAMESPACE)[.[])[^}\n]{0,100}\}?/g;

/** With each placeholder in its values replaced. That is done once, in parsed values, so what goes in stays text. */
export function substitute<T>(value: T, namespace: ObjectMeta, missing: Set<string>): T {
  if (Array.isArray(value)) return value.map((item: unknown) => substitute(item, namespace, missing)) as T;
  if (isObject(value)) {
    const entries = Object.entries(value).map(([key, item]) => [key, substitute(item, namespace, missing)]);
    return Object.fromEntries(entries) as T;
  }
  if (typeof value !== 'string') return value;
  return value.replace(PLACEHOLDER, (whole, field: 'labels' | 'annotations' | undefined, key: string) => {
    const text = field ? getOwn(namespace[field], key) : namespace.name;
    if (text === undefined) missing.add(`${field === 'labels' ? 'label' : 'annotation'} "${key}"`);
    return text ?? whole;
  }) as T;
}

/** Whether `name` could have come from `pattern`, whatever the namespace held at the time. */
export function couldBe(pattern: string, name: string): boolean {
  const [first = '', ...rest] = pattern.replace(PLACEHOLDER, '\0').split('\0');
  return rest.length === 0 ? name === first : name.startsWith(first) && name.endsWith(rest.at(-1) ?? '');
}

/** What looks like a placeholder but is not replaced, and why. */
export function* strayPlaceholders(value: unknown, path: Path = []): Iterable<[Path, string]> {
  if (typeof value === 'string') {
    const rest = value.replace(PLACEHOLDER, (whole, field: string | undefined, key: string) =>
      field && !labelKey.safeParse(key.toLowerCase()).success ? whole : '',
    );
    for (const [text] of rest.matchAll(LOOKS_LIKE_ONE)) {
      const known = '${namespace}, ${namespace.labels.KEY} and ${namespace.annotations.KEY}';
      yield [path, `${text} is not filled in; only ${known} are`];
    }
  } else if (typeof value === 'object' && value !== null) {
    for (const [key, item] of Object.entries(value)) {
      const at = [...path, Array.isArray(value) ? Number(key) : key];
      for (const [text] of key.matchAll(LOOKS_LIKE_ONE))
        yield [at, `${text} is not filled in, since it is in a key`];
      yield* strayPlaceholders(item, at);
    }
  }
}
