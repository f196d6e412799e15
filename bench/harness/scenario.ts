import type { Chart } from './chart.js';
import type { Target } from './figures.js';
import type { Rig } from './rig.js';

export interface Findings {
  /** Markdown: tables, and the sentences that go with them. */
  blocks: string[];
  /** A table that docs/performance.md has besides the targets. */
  published?: string;
  targets: Target[];
  chart?: Chart;
}

export type Scenario = (rig: Rig) => Promise<Findings>;
