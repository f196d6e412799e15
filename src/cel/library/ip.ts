import { isIPv4, isIPv6 } from 'node:net';
import { scanCost } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque } from '../values.js';
import { overload, type Overload } from './overload.js';

/** A URL writes an IPv6 address as Go does: in hex, with `::` for the first of its longest runs of zeros. */
const canonical = (v6: string): string => new URL(`http://[${v6}]`).hostname.slice(1, -1);

class Address extends Opaque {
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
    return this.width === 32 ? parts.join('.') : canonical(parts.map((part) => part.toString(16)).join(':'));
  }
}

class Range extends Opaque {
  readonly kind = 'net.CIDR';
  constructor(
    readonly address: Address,
    readonly length: number,
  ) {
    super();
  }

  equals(other: Range): boolean {
    return this.length === other.length && this.address.equals(other.address);
  }
}

function parseV4(text: string): bigint | undefined {
  return isIPv4(text) ? text.split('.').reduce((value, part) => (value << 8n) | BigInt(part), 0n) : undefined;
}

function parseV6(text: string): bigint | undefined {
  if (text.length > 45 || text.includes('%') || !isIPv6(text)) return undefined;
  const digitsOf = (half: string): string =>
    half.replace(/:?(\w+)/g, (_, group: string) => group.padStart(4, '0'));
  const [head = '', tail = ''] = canonical(text).split('::').map(digitsOf);
  return BigInt(`0x${head}${tail.padStart(32 - head.length, '0')}`);
}

/** Kubernetes refuses zones, leading zeros and IPv4-mapped addresses. */
function parseAddress(text: string): Address | undefined {
  const width = text.includes(':') ? 128 : 32;
  const value = width === 128 ? parseV6(text) : parseV4(text);
  return value === undefined || value >> 32n === 0xffffn ? undefined : new Address(value, width);
}

function toAddress(text: string): Address {
  return parseAddress(text) ?? fail('the string is not a valid IP address');
}

function parseRange(text: string): Range | undefined {
  const [, host = '', length] = /^([^/]*)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  const address = parseAddress(host);
  return address && Number(length) <= address.width ? new Range(address, Number(length)) : undefined;
}

function toRange(text: string): Range {
  return parseRange(text) ?? fail('the string is not a valid CIDR');
}

function containsAddress({ address, length }: Range, other: Address): boolean {
  return address.width === other.width && address.prefix(length) === other.prefix(length);
}

function containsRange(range: Range, other: Range): boolean {
  return range.length <= other.length && containsAddress(range, other.address);
}

function masked({ address, length }: Range): Range {
  const { width } = address;
  return new Range(new Address(address.prefix(length) << BigInt(width - length), width), length);
}

function inRanges(...texts: string[]): (address: Address) => boolean {
  const ranges = texts.map(toRange);
  return (address) => ranges.some((range) => containsAddress(range, address));
}

const isLoopback = inRanges('127.0.0.0/8', '::1/128');
const isLinkLocalUnicast = inRanges('169.254.0.0/16', 'fe80::/10');
const isMulticast = inRanges('224.0.0.0/4', 'ff00::/8');

function isLinkLocalMulticast(ip: Address): boolean {
  return ip.width === 32 ? ip.prefix(24) === 0xe00000n : (ip.prefix(16) & 0xff0fn) === 0xff02n;
}

function isGlobalUnicast(ip: Address): boolean {
  const isBroadcast = ip.width === 32 && ip.value === 0xffffffffn;
  return !(ip.value === 0n || isBroadcast || isLoopback(ip) || isMulticast(ip) || isLinkLocalUnicast(ip));
}

type Contains<T> = (range: Range, other: T) => boolean;

/** A method that takes an address or a range, or its text. */
function containing<T>(type: string, parse: (text: string) => T, run: Contains<T>): Overload[] {
  const onText = (range: Range, text: string): boolean => run(range, parse(text));
  return [
    overload(`(CIDR).contains${type}(${type}): bool`, run),
    overload(`(CIDR).contains${type}(string): bool`, onText, (_: Range, text: string) => 1 + scanCost(text)),
  ];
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

  overload('cidr(string): CIDR', toRange, scanCost),
  overload('isCIDR(string): bool', (text: string) => parseRange(text) !== undefined, scanCost),
  overload('string(CIDR): string', ({ address, length }: Range) => `${String(address)}/${length}`),
  ...containing('IP', toAddress, containsAddress),
  ...containing('CIDR', toRange, containsRange),
  overload('(CIDR).ip(): IP', (range: Range) => range.address),
  overload('(CIDR).masked(): CIDR', masked),
  overload('(CIDR).prefixLength(): int', (range: Range) => range.length),
];
