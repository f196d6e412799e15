/** By nearest rank. */
export function percentile(values: readonly number[], rank: number): number {
  return Float64Array.from(values).sort()[Math.ceil((values.length * rank) / 100) - 1] ?? NaN;
}

export function median(values: readonly number[]): number {
  const negated = values.map((value) => -value);
  return (percentile(values, 50) - percentile(negated, 50)) / 2;
}

/** Round by round, so that each pair was measured within seconds. */
export const ratios = (over: readonly number[], under: readonly number[]): number[] =>
  over.map((value, round) => value / (under[round] ?? NaN));

export const differences = (from: readonly number[], less: readonly number[]): number[] =>
  from.map((value, round) => value - (less[round] ?? NaN));

export const figure = (value: number): string =>
  value.toLocaleString(
    'en',
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

/** The median, then the lowest and the highest. */
export function spread(values: readonly number[], unit = ''): string {
  const [low, high] = [figure(Math.min(...values)), figure(Math.max(...values))];
  return `${figure(median(values))}${unit}${low === high ? '' : ` (${low} to ${high})`}`;
}

export const table = (head: string[], rows: string[][]): string =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

export interface Target {
  what: string;
  /** One for each round. The median is judged. */
  values: number[];
  unit: string;
  bound: 'at most' | 'at least';
  target: number;
  stretch?: number;
}

export function judge({ values, bound, target, stretch }: Target): 'stretch' | 'met' | 'missed' {
  const within = (limit: number): boolean =>
    bound === 'at most' ? median(values) <= limit : median(values) >= limit;
  if (!within(target)) return 'missed';
  return stretch !== undefined && within(stretch) ? 'stretch' : 'met';
}

export const targetTable = (targets: Target[]): string =>
  table(
    ['measure', 'measured', 'target', 'stretch', 'result'],
    targets.map((it) => [
      it.what,
      spread(it.values, it.unit),
      `${it.bound} ${figure(it.target)}${it.unit}`,
      it.stretch === undefined ? '' : `${figure(it.stretch)}${it.unit}`,
      `**${judge(it)}**`,
    ]),
  );
