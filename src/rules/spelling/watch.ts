import type { Logger } from 'pino';
import { reconcileOn } from '../../runtime/changes.js';
import type { Clock } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import type { Health } from '../../runtime/health.js';
import type { Schemas } from '../../schema/schema.js';
import type { Rule } from '../rule.js';
import type { SnapshotSource } from '../snapshot.js';
import { spellingWarnings } from './check.js';

/** A CRD may be installed or upgraded after the policy that reads it. */
const RECHECK_MS = 300_000;
const RETRY_MS = 5000;

interface Parts {
  snapshots: SnapshotSource;
  schemas: Schemas;
  health: Health;
  clock: Clock;
  log: Logger;
}

/** Logs each warning about the rules in force once, and keeps them all for `status`. */
export function watchSpelling({ snapshots, schemas, health, clock, log }: Parts, signal: AbortSignal): void {
  let notes: string[] = [];
  // Warnings are cached by rule, so that one changed policy costs one check. The cache expires, since schemas change.
  let checked = { rules: new WeakMap<Rule, string[]>(), at: clock.monotonic() };
  health.add('spelling', () => ({ notes }), signal);
  void reconcileOn([snapshots], clock, signal, async () => {
    try {
      const logged = new Set(notes);
      if (clock.monotonic() - checked.at >= RECHECK_MS / 2)
        checked = { rules: new WeakMap(), at: clock.monotonic() };
      notes = await spellingWarnings(snapshots.current.rules, schemas, checked.rules);
      for (const note of notes) if (!logged.has(note)) log.warn(note);
      return RECHECK_MS;
    } catch (error) {
      // Only advice, and an API server that cannot be read is reported by the watches.
      log.debug({ error: messageOf(error) }, 'could not check the spelling of the rules');
      return RETRY_MS;
    }
  });
}
