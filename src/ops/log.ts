import { pino, type Logger } from 'pino';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const COLOURS: Record<string, number> = { debug: 90, info: 32, warn: 33, error: 31 };

/** How much may wait for a reader that has stalled. */
export const MAX_BUFFERED = 2 ** 20;

/** For the whole process, as its standard output is. */
export const logCounts = { dropped: 0 };

/**
 * Readable on a terminal, and one JSON object a line anywhere else.
 * Admission matters more than its log, so a line that cannot be written is dropped and counted.
 */
export function createLog(level = 'info', stream: NodeJS.WriteStream = process.stdout): Logger {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  let unreported = 0;
  function drop(): void {
    unreported++;
    logCounts.dropped++;
  }
  function written(error?: Error | null): void {
    if (error) return drop();
    if (unreported === 0 || stream.writableLength > 0) return;
    const lines = unreported;
    unreported = 0;
    log.warn({ lines }, 'log lines were dropped, because the output was stalled or failed');
  }
  function write(line: string): void {
    if (stream.writableLength > MAX_BUFFERED) drop();
    else stream.write(stream.isTTY ? readable(line) : line, written);
  }
  if (!stream.listeners('error').includes(ignore)) stream.on('error', ignore);
  const log = pino(options, { write });
  return log;
}

/** Does nothing, since each write's callback gets its own error. */
const ignore = (): void => {};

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
