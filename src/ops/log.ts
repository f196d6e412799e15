import { pino, type Logger } from 'pino';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const COLOURS: Record<string, number> = { debug: 90, info: 32, warn: 33, error: 31 };

/** Readable on a terminal, and one JSON object a line anywhere else. */
export function createLog(level = 'info', stream: NodeJS.WriteStream = process.stdout): Logger {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return pino(
    options,
    stream.isTTY ? { write: (line: string) => void stream.write(readable(line)) } : stream,
  );
}

export function readable(line: string, colour = !process.env.NO_COLOR): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as { time: string; level: string; msg: string };
  const paint = (code: number, text: string): string => (colour ? `\x1b[${code}m${text}\x1b[0m` : text);
  // Quoting keeps users' text from passing for a line, or a terminal command, of its own.
  const quote = (value: unknown): string =>
    typeof value === 'string' && /^[\w./:@-]+$/.test(value)
      ? value
      : JSON.stringify(value).replace(/\p{Cc}/gu, '?');
  const pairs = Object.entries(fields).map(([key, value]) => ` ${paint(90, `${key}=`)}${quote(value)}`);
  return `${paint(90, time.slice(11, 19))} ${paint(COLOURS[level] ?? 31, level.padEnd(5))} ${msg}${pairs.join('')}\n`;
}
