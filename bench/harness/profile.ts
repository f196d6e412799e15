import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { relative } from 'node:path';
import { ROOT } from '../../test/support/tools.js';
import { figure, table } from './figures.js';

/** The functions with the most samples of their own, as a share of the time that the main thread was busy. */
export function hotSpots(file: string): string {
  const { nodes } = JSON.parse(readFileSync(file, 'utf8')) as Profiler.Profile;
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === '(idle)') continue;
    const place = url && ` ${url.replace(`file://${ROOT}`, '')}:${lineNumber + 1}`;
    const key = `${functionName || '(anonymous)'}${place}`;
    hits.set(key, (hits.get(key) ?? 0) + hitCount);
  }
  const total = [...hits.values()].reduce((sum, count) => sum + count, 0);
  const top = [...hits].sort(([, a], [, b]) => b - a).slice(0, 25);
  return table(
    [`\`${relative(ROOT, file)}\``, 'self time, %'],
    top.map(([key, count]) => [`\`${key}\``, figure((100 * count) / total)]),
  );
}
