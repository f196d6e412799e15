import { scanCost } from '../cost.js';
import { fail } from '../errors.js';
import { Opaque } from '../values.js';
import { Address, parseAddress, toAddress } from './ip.js';
import { overload, type Overload } from './overload.js';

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

const parsingCost = (_: Range, text: string): number => 1 + scanCost(text);

export const cidr: Overload[] = [
  overload('cidr(string): CIDR', toRange, scanCost),
  overload('isCIDR(string): bool', (text: string) => parseRange(text) !== undefined, scanCost),
  overload('string(CIDR): string', ({ address, length }: Range) => `${String(address)}/${length}`),
  overload('(CIDR).containsIP(IP): bool', containsAddress),
  overload(
    '(CIDR).containsIP(string): bool',
    (range: Range, text: string) => containsAddress(range, toAddress(text)),
    parsingCost,
  ),
  overload('(CIDR).containsCIDR(CIDR): bool', containsRange),
  overload(
    '(CIDR).containsCIDR(string): bool',
    (range: Range, text: string) => containsRange(range, toRange(text)),
    parsingCost,
  ),
  overload('(CIDR).ip(): IP', (range: Range) => range.address),
  overload('(CIDR).masked(): CIDR', masked),
  overload('(CIDR).prefixLength(): int', (range: Range) => range.length),
];
