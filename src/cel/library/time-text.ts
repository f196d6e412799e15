import { workOnText } from '../cost.js';
import { fail } from '../errors.js';
import { Duration, SECOND, Timestamp } from '../values.js';

const UNITS = new Map([
  ['ns', 1n],
  ['us', 1000n],
  ['µs', 1000n],
  ['μs', 1000n],
  ['ms', 1_000_000n],
  ['s', SECOND],
  ['m', 60n * SECOND],
  ['h', 3600n * SECOND],
]);

/** Go's syntax: `1h30m`, `-1.5s`. */
export function parseDuration(text: string): Duration {
  workOnText(text.length * 8);
  const invalid = (): never => fail('the string is not a valid duration, such as "1h30m"');
  const body = text.replace(/^[+-]/, '');
  if (body === '0') return new Duration(0n);
  if (body === '') invalid();
  const term = /(\d*)(?:\.(\d*))?([^\d.]*)/y;
  let nanos = 0n;
  while (term.lastIndex < body.length) {
    const [, whole = '', fraction = '', name = ''] = term.exec(body) ?? [];
    const unit = UNITS.get(name) ?? invalid();
    if (whole + fraction === '' || Number(whole) > 1e19) invalid();
    const digits = fraction.slice(0, 18);
    nanos += BigInt(whole) * unit + BigInt(Math.trunc(Number(digits) * (Number(unit) / 10 ** digits.length)));
  }
  return new Duration(text.startsWith('-') ? -nanos : nanos);
}

export function formatDuration({ nanos }: Duration): string {
  const seconds = Number(nanos / SECOND) + Number(nanos % SECOND) / 1e9;
  return `${nanos !== 0n && Math.abs(seconds) < 1e-6 ? seconds.toFixed(9).replace(/0+$/, '') : seconds}s`;
}

// As lenient as Go: an hour of one digit, a comma before the fraction, and offsets up to 24:60.
const RFC_3339 =
  /^(\d{4}-\d\d-\d\d)T(\d\d?):([0-5]\d:[0-5]\d)(?:[.,](\d+))?(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))$/;

/** Midnight UTC of a `YYYY-MM-DD`, in milliseconds; NaN if there is no such day. */
export function startOfDay(day: string): number {
  const date = new Date(`${day}T00:00:00Z`);
  return date.getUTCDate() === Number(day.slice(8)) ? date.getTime() : NaN;
}

export function parseTimestamp(text: string): Timestamp {
  workOnText(text.length);
  const [, day = '', hour = '', rest, fraction = '', sign, zoneHours = 0, zoneMinutes = 0] =
    RFC_3339.exec(text) ?? [];
  const millis = startOfDay(day) + Date.parse(`1970-01-01T${hour.padStart(2, '0')}:${rest}Z`);
  if (Number.isNaN(millis) || hour === '24')
    fail('the string is not a valid timestamp, such as "2030-01-02T15:04:05Z"');
  const offset = (sign === '-' ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneMinutes));
  const nanos = BigInt(fraction.slice(0, 9).padEnd(9, '0'));
  return new Timestamp(BigInt(millis / 1000 - offset * 60) * SECOND + nanos, offset);
}

/** Whole seconds since 1970, rounded down, and the nanoseconds that remain. */
export function splitSeconds({ nanos }: Timestamp): [number, number] {
  const rest = ((nanos % SECOND) + SECOND) % SECOND;
  return [Number((nanos - rest) / SECOND), Number(rest)];
}

export function formatTimestamp(timestamp: Timestamp): string {
  const { offset } = timestamp;
  const [seconds, nanos] = splitSeconds(timestamp);
  const clock = new Date((seconds + offset * 60) * 1000).toISOString().slice(0, -5);
  const fraction = `.${String(nanos).padStart(9, '0')}`.replace(/\.?0*$/, '');
  const two = (value: number): string => String(Math.trunc(Math.abs(value))).padStart(2, '0');
  return (
    clock +
    fraction +
    (offset === 0 ? 'Z' : `${offset < 0 ? '-' : '+'}${two(offset / 60)}:${two(offset % 60)}`)
  );
}
