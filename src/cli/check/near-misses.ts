import { covers, coversAnyVersion, namesResource } from '../../rules/matching/resources.js';
import type { AdmissionRequest } from '../../rules/request.js';
import type { Rule } from '../../rules/rule.js';

/** Rules that seem meant for the object, but do not match it. */
export function nearMisses(rules: readonly Rule[], request: AdmissionRequest): string[] {
  const notes: string[] = [];
  const { kind, version } = request.kind;
  const { group, resource } = request.resource;
  for (const { name, match } of rules) {
    const { resources } = match;
    if (resources.some((entry) => covers(entry, request))) continue;
    const skipped = `rule "${name}" was not applied to ${kind}`;
    if (resources.some((entry) => coversAnyVersion(entry, request))) {
      notes.push(`${skipped} ${version}: only the API server can convert it to the rule's version`);
    } else if (
      resources.some((entry) => entry.resources.some((it) => it === resource || it === kind.toLowerCase())) &&
      !resources.some((entry) => namesResource(entry, request.resource))
    ) {
      notes.push(`${skipped}, whose resource is "${resource}" in the API group "${group}"`);
    }
  }
  return notes;
}
