import { figure, median } from './figures.js';

export interface Chart {
  title: string;
  bars: { label: string; values: number[] }[];
}

const [WIDTH, LEFT, RIGHT, TOP, ROW] = [720, 230, 70, 44, 30];

/** Bars from zero to the median, with a line from the lowest round to the highest. */
export function svg({ title, bars }: Chart): string {
  const height = TOP + bars.length * ROW + 10;
  const scale = (WIDTH - LEFT - RIGHT) / Math.max(...bars.flatMap(({ values }) => values));
  const x = (value: number): number => Math.round(LEFT + Math.max(value, 0) * scale);
  const rows = bars.flatMap(({ label, values }, index) => {
    const y = TOP + index * ROW + ROW / 2;
    const [low, middle, high] = [Math.min(...values), median(values), Math.max(...values)];
    const fill = label.startsWith('Scopegate') ? '#2f6fde' : '#aab2bd';
    return [
      `<text x="${LEFT - 10}" y="${y + 4}" text-anchor="end">${label}</text>`,
      `<rect x="${LEFT}" y="${y - 10}" width="${x(middle) - LEFT}" height="20" fill="${fill}"/>`,
      `<path d="M${x(low)} ${y - 4}v8m0 -4H${x(high)}m0 -4v8" fill="none" stroke="#000"/>`,
      `<text x="${x(high) + 8}" y="${y + 4}">${figure(middle)}</text>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="sans-serif" font-size="13">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    `<text x="16" y="26" font-size="15" font-weight="bold">${title}</text>`,
    ...rows,
    '</svg>\n',
  ].join('\n');
}
