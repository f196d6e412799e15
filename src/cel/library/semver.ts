import { order } from '../compare.js';
import { scanCost, work } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque, int, type Int } from '../values.js';
import { overload, type Overload } from './overload.js';

type Identifier = bigint | string;

class Version extends Opaque {
  readonly kind = 'kubernetes.Semver';
  constructor(
    readonly core: bigint[],
    readonly prerelease: Identifier[],
  ) {
    super();
  }

  equals(other: Version): boolean {
    return compare(this, other) === 0;
  }
}

const isNumeric = (part: string): boolean => /^\d+$/.test(part);
const isNumber = (part: string): boolean => /^(0|[1-9]\d{0,19})$/.test(part) && BigInt(part) < 2n ** 64n;

/** Drops a leading `v` and leading zeros, and fills in a missing minor or patch. */
function normalize(text: string): string {
  const [, ...parts] = /^v?([^.]*)(?:\.([^.]*))?(?:\.([^]*))?$/.exec(text) ?? [];
  return parts
    .map((part = '0') => (part.length > 1 ? part.replace(/^0+/, '').replace(/^(?!\d)/, '0') : part))
    .join('.');
}

function parseVersion(text: string, lenient = false): Version | undefined {
  const match = /^(\d+\.\d+\.\d+)(?:-([a-z\d.-]+))?(?:\+([a-z\d.-]+))?$/i.exec(
    lenient ? normalize(text) : text,
  );
  const [core, prerelease = [], build = []] = match?.slice(1).map((part) => part?.split('.')) ?? [];
  if (!core || [...prerelease, ...build].includes('')) return undefined;
  if (![...core, ...prerelease.filter(isNumeric)].every(isNumber)) return undefined;
  return new Version(
    core.map(BigInt),
    prerelease.map((part) => (isNumeric(part) ? BigInt(part) : part)),
  );
}

function compareParts(a: Identifier[], b: Identifier[]): number {
  work(a.length);
  const i = a.findIndex((part, at) => part !== b[at]);
  const [x, y] = [a[i], b[i]];
  if (x === undefined || y === undefined) return order(a.length, b.length);
  return typeof x === typeof y ? order(x, y) : typeof x === 'bigint' ? -1 : 1;
}

function compare(a: Version, b: Version): number {
  const isRelease = (version: Version): boolean => version.prerelease.length === 0;
  return (
    compareParts(a.core, b.core) ||
    order(isRelease(a), isRelease(b)) ||
    compareParts(a.prerelease, b.prerelease)
  );
}

function toVersion(text: string, lenient?: boolean): Version {
  return parseVersion(text, lenient) ?? fail('the string is not a valid semantic version');
}

const isVersion = (text: string, lenient?: boolean): boolean => parseVersion(text, lenient) !== undefined;

export const semver: Overload[] = [
  overload('semver(string): Semver', toVersion, scanCost),
  overload('semver(string, bool): Semver', toVersion, scanCost),
  overload('isSemver(string): bool', isVersion, scanCost),
  overload('isSemver(string, bool): bool', isVersion, scanCost),
  overload('(Semver).isGreaterThan(Semver): bool', (a: Version, b: Version) => compare(a, b) > 0),
  overload('(Semver).isLessThan(Semver): bool', (a: Version, b: Version) => compare(a, b) < 0),
  overload('(Semver).compareTo(Semver): int', compare),
  ...['major', 'minor', 'patch'].map((name, i) =>
    overload(`(Semver).${name}(): int`, ({ core }: Version): Int => int(BigInt.asIntN(64, core[i] ?? 0n))),
  ),
];
