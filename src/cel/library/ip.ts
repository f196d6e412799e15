import { isIPv4 } from 'node:net';
import { scanCost } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque } from '../values.js';
import { overload, type Overload } from './overload.js';

export class Address extends Opaque {
  readonly kind = 'net.IP';
  constructor(
    readonly value: bigint,
    readonly width: 32 | 128,
  ) {
    super();
  }

  equals(other: Address): boolean {
    return this.width === other.width && this.value === other.value;
  }

  /** The first `length` bits. */
  prefix(length: number): bigint {
    return this.value >> BigInt(this.width - length);
  }

  override toString(): string {
    const [count, size] = this.width === 32 ? [4, 8] : [8, 16];
    const parts = Array.from({ length: count }, (_, i) => BigInt.asUintN(size, this.prefix(size * (i + 1))));
    if (this.width === 32) return parts.join('.');
    const text = `:${parts.map((part) => part.toString(16)).join(':')}:`;
    // The first of the longest runs of two or more zeros becomes `::`.
    const [run] = (text.match(/(:0){2,}:/g) ?? []).sort((a, b) => b.length - a.length);
    return (run ? text.replace(run, '::') : text).replace(/^:(?!:)|(?<!:):$/g, '');
  }
}

function parseV4(text: string): bigint | undefined {
  return isIPv4(text) ? text.split('.').reduce((value, part) => (value << 8n) | BigInt(part), 0n) : undefined;
}

function parseV6(text: string): bigint | undefined {
  if (text.length > 45) return undefined;
  const tail = text.lastIndexOf(':') + 1;
  const v4 = parseV4(text.slice(tail));
  const hex =
    v4 === undefined
      ? text
      : `${text.slice(0, tail)}${(v4 >> 16n).toString(16)}:${(v4 & 0xffffn).toString(16)}`;
  const [head = [], rest, extra] = hex.split('::').map((half) => (half === '' ? [] : half.split(':')));
  const missing = 8 - head.length - (rest?.length ?? 0);
  if (extra || (rest ? missing < 1 : missing !== 0)) return undefined;
  const groups = [...head, ...Array<string>(missing).fill('0'), ...(rest ?? [])];
  if (!groups.every((group) => /^[\da-f]{1,4}$/i.test(group))) return undefined;
  return BigInt(`0x${groups.map((group) => group.padStart(4, '0')).join('')}`);
}

/** Kubernetes refuses zones, leading zeros and IPv4-mapped addresses. */
export function parseAddress(text: string): Address | undefined {
  const width = text.includes(':') ? 128 : 32;
  const value = width === 128 ? parseV6(text) : parseV4(text);
  return value === undefined || value >> 32n === 0xffffn ? undefined : new Address(value, width);
}

export function toAddress(text: string): Address {
  return parseAddress(text) ?? fail('the string is not a valid IP address');
}

const isLoopback = (ip: Address): boolean => (ip.width === 32 ? ip.prefix(8) === 127n : ip.value === 1n);
const isMulticast = (ip: Address): boolean =>
  ip.width === 32 ? ip.prefix(4) === 0xen : ip.prefix(8) === 0xffn;

function isLinkLocalUnicast(ip: Address): boolean {
  return ip.width === 32 ? ip.prefix(16) === 0xa9fen : (ip.prefix(16) & 0xffc0n) === 0xfe80n;
}

function isLinkLocalMulticast(ip: Address): boolean {
  return ip.width === 32 ? ip.prefix(24) === 0xe00000n : (ip.prefix(16) & 0xff0fn) === 0xff02n;
}

function isGlobalUnicast(ip: Address): boolean {
  const isBroadcast = ip.width === 32 && ip.value === 0xffffffffn;
  return !(ip.value === 0n || isBroadcast || isLoopback(ip) || isMulticast(ip) || isLinkLocalUnicast(ip));
}

export const ip: Overload[] = [
  overload('ip(string): IP', toAddress, scanCost),
  overload('isIP(string): bool', (text: string) => parseAddress(text) !== undefined, scanCost),
  overload(
    'ip.isCanonical(string): bool',
    (text: string) => String(toAddress(text)) === text,
    (text: string) => 2 * scanCost(text),
  ),
  overload('string(IP): string', (address: Address) => String(address)),
  overload('(IP).family(): int', (address: Address) => (address.width === 32 ? 4 : 6)),
  overload('(IP).isUnspecified(): bool', (address: Address) => address.value === 0n),
  overload('(IP).isLoopback(): bool', isLoopback),
  overload('(IP).isLinkLocalMulticast(): bool', isLinkLocalMulticast),
  overload('(IP).isLinkLocalUnicast(): bool', isLinkLocalUnicast),
  overload('(IP).isGlobalUnicast(): bool', isGlobalUnicast),
];
