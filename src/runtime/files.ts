import { statSync } from 'node:fs';
import { every, type Clock } from './clock.js';
import { messageOf } from './errors.js';

const POLL_MS = 250;

/**
 * Calls `onChange` after any of the files that `list` returns is changed, added or removed. It polls, since file
 * events miss an editor's rename and the swap of a mounted volume.
 */
export function watchFiles(
  list: () => readonly string[],
  clock: Clock,
  signal: AbortSignal,
  onChange: () => void,
): void {
  let reported = stateOf(list);
  let seen = reported;
  const poll = (): void => {
    const previous = seen;
    seen = stateOf(list);
    // A file that is still changing may be half written, so wait until two polls agree.
    if (seen === reported || seen !== previous) return;
    reported = seen;
    onChange();
  };
  void every(POLL_MS, signal, poll, clock);
}

function stateOf(list: () => readonly string[]): string {
  try {
    const stats = list().map((file) => ({ file, ...statSync(file) }));
    return stats.map(({ file, ino, size, ctimeMs }) => `${file} ${ino} ${size} ${ctimeMs}`).join('\n');
  } catch (error) {
    return messageOf(error);
  }
}
