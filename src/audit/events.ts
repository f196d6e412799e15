import type { Unread } from '../kube/cluster.js';
import type { Recorder } from '../kube/events.js';
import { digestOf } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { identityOf, type Violation } from './violations.js';

export function incomplete(unread: readonly Unread[]): string {
  return `could not read ${[...new Set(unread.map(({ what }) => what))].join(', ')}: ${unread[0]?.problem}`;
}

/** Tells one tenant, by Events, of what the audit has newly found. */
export class Announcer {
  private told: Set<string> | undefined;

  constructor(
    private readonly record: Recorder,
    private readonly giveWay: () => Promise<void> | undefined,
  ) {}

  async announce(
    namespace: KubeObject,
    violations: readonly Violation[],
    unread: readonly Unread[],
  ): Promise<void> {
    const before = this.told;
    const told = (this.told = new Set<string>());
    const isNew = (text: string): boolean => {
      const digest = digestOf(text);
      told.add(digest);
      return !before?.has(digest);
    };

    const events = new Map<string, { reason: string; found: Violation[] }>();
    for (const violation of violations) {
      for (let turn; (turn = this.giveWay());) await turn;
      if (violation.standing === 'excepted' || !isNew(identityOf(violation))) continue;
      // A reference that was sound at the last look has had its target leave.
      const reason = before && violation.target ? 'ReferenceOutOfScope' : 'PolicyViolation';
      const key = `${reason} ${violation.object.kind} ${violation.object.name}`;
      events.set(key, { reason, found: [...(events.get(key)?.found ?? []), violation] });
    }
    for (const { reason, found } of events.values()) {
      const { apiVersion, kind, ...metadata } = (found[0] as Violation).object;
      const message = found.map(({ rule, message }) => `[${rule}] ${message}`).join('; ');
      await this.record({ apiVersion, kind, metadata }, { type: 'Warning', reason, message });
    }
    if (unread.length === 0 || !isNew(unread.map(({ what }) => what).join())) return;
    await this.record(
      { apiVersion: 'v1', kind: 'Namespace', metadata: namespace.metadata },
      { type: 'Warning', reason: 'AuditIncomplete', message: `The audit ${incomplete(unread)}` },
    );
  }
}
