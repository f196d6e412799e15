import { expect, test } from 'vitest';
import { withLiveStatus } from '../../src/live/wait.js';

const REFUSED = 'live policies: ConfigMap a: rules.yaml:1:1: bad';
const UNHEARD = 'live policies: cannot report to the other replicas: forbidden';
const problemsWith = (replicas, noted) =>
  withLiveStatus({ leader: { identity: 'one' }, problems: noted }, { sources: ['a'], replicas, pending: [] })
    .problems;

test("a leader's report replaces its older note, and the note counts if it cannot report", () => {
  expect(problemsWith([{ replica: 'one', problems: [] }], [REFUSED, 'other'])).toEqual(['other']);
  expect(problemsWith([], [REFUSED, UNHEARD])).toEqual([REFUSED, UNHEARD]);
  expect(problemsWith([{ replica: 'two', problems: [REFUSED] }], [REFUSED, UNHEARD])).toEqual([
    REFUSED,
    UNHEARD,
  ]);
});
