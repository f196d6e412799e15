import { statusOf, type Violation } from '../../audit/violations.js';
import type { Snapshot } from '../../rules/snapshot.js';
import { groupBy } from '../../runtime/group-by.js';
import { digestOf } from '../../runtime/json.js';

const DAY_MS = 86_400_000;

/** One RuleException for each object that a rule would refuse, naming no more than that object and those rules. */
export function exceptionsFor(
  violations: readonly Violation[],
  snapshot: Snapshot,
  now: number,
  days: number,
): object[] {
  const liftable = new Set(snapshot.rules.filter(({ traits }) => traits.exceptable).map(({ name }) => name));
  const byObject = groupBy(
    violations.filter((it) => liftable.has(it.rule) && ['refused', 'tolerated'].includes(statusOf(it))),
    ({ object }) => `${object.namespace} ${object.kind} ${object.name}`,
  );
  const expires = new Date(now + days * DAY_MS).toISOString().replace(/\.\d+/, '');
  return [...byObject].map(([key, group]) => {
    const { object } = group[0];
    const rules = [...new Set(group.map(({ rule }) => rule))];
    const readable = key
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 200);
    return {
      apiVersion: 'scopegate.dev/v1',
      kind: 'RuleException',
      // The digest keeps it apart from a similar name, and from an earlier exception for the same object.
      metadata: { name: `${readable}-${digestOf([key, rules, expires]).slice(0, 6)}` },
      spec: {
        rules,
        namespace: object.namespace,
        objects: [{ kind: object.kind, name: object.name }],
        expires,
        reason: `existed at the audit of ${new Date(now).toISOString().slice(0, 10)}`,
      },
    };
  });
}
