import { appendFileSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { watchFiles } from '../../src/runtime/files.js';
import { FakeClock } from '../support/fake-clock.js';

function watched() {
  const dir = mkdtempSync(join(tmpdir(), 'scopegate-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const file = join(dir, 'policy.yaml');
  writeFileSync(file, 'a');
  const [clock, onChange, running] = [new FakeClock(), vi.fn(), new AbortController()];
  watchFiles(() => [file], clock, running.signal, onChange);
  return { file, clock, onChange, running };
}

test('a file that is being written is reported once, after the last write', async () => {
  const { file, clock, onChange } = watched();
  for (const part of 'bcde') {
    appendFileSync(file, part);
    await clock.advance(250);
  }
  expect(onChange).not.toHaveBeenCalled();
  await clock.advance(5000);
  expect(onChange).toHaveBeenCalledOnce();
});

test('a swapped link and a removal are changes, until the watch is stopped', async () => {
  const { file, clock, onChange, running } = watched();
  writeFileSync(`${file}.next`, 'b');
  symlinkSync(`${file}.next`, `${file}.link`);
  renameSync(`${file}.link`, file);
  await clock.advance(500);
  expect(onChange).toHaveBeenCalledTimes(1);
  rmSync(file);
  await clock.advance(500);
  expect(onChange).toHaveBeenCalledTimes(2);
  running.abort();
  expect(clock.pendingTimers).toBe(0);
});
