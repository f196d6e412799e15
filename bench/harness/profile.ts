import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { relative } from 'node:path';
import { ROOT } from '../../test/support/tools.js';
import { figure, table } from './figures.js';

export interface Profile {
  file: string;
  readySeconds: number;
}

/** The functions with the most samples of their own, as a share of the main thread's busy time once ready. */
export function hotSpots({ file, readySeconds }: Profile): string {
  const { nodes, samples = [], timeDeltas = [] } = JSON.parse(readFileSync(file, 'utf8')) as Profiler.Profile;
  const hits = new Map<string, number>();
  const frames = new Map(nodes.map(({ id, callFrame }) => [id, callFrame]));
  let micros = 0;
  for (const [index, id] of samples.entries()) {
    micros += timeDeltas[index] ?? 0;
    const callFrame = frames.get(id);
    if (!callFrame || micros < readySeconds * 1e6) continue;
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === '(idle)') continue;
    const place = url && ` ${url.replace(`file://${ROOT}`, '')}:${lineNumber + 1}`;
    const key = `${functionName || '(anonymous)'}${place}`;
    hits.set(key, (hits.get(key) ?? 0) + 1);
  }
  const total = [...hits.values()].reduce((sum, count) => sum + count, 0);
  const top = [...hits].sort(([, a], [, b]) => b - a).slice(0, 25);
  return table(
    [`\`${relative(ROOT, file)}\``, 'self time, %'],
    top.map(([key, count]) => [`\`${key}\``, figure((100 * count) / total)]),
  );
}
