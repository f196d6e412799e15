import { isDeepStrictEqual } from 'node:util';
import type { GroupVersionResource } from './request.js';
import { listed, mainResources, type ResourceRule } from './resources.js';
import type { Rule } from './rule.js';

/** Built-in groups that serve one version at most, so nothing in them is ever converted. */
const SINGLE_VERSION = new Set([
  '',
  'apps',
  'batch',
  'discovery.k8s.io',
  'extensions',
  'networking.k8s.io',
  'node.k8s.io',
  'policy',
  'rbac.authorization.k8s.io',
]);

export const isConvertible = (group: string): boolean => !SINGLE_VERSION.has(group);

/** The one resource that the API server converts between groups. */
export const EVENT_GROUPS = ['', 'events.k8s.io'];

export const isEvents = ({ group, resource }: GroupVersionResource): boolean =>
  resource === 'events' && EVENT_GROUPS.includes(group);

const common = (a: readonly string[], b: readonly string[]): readonly string[] =>
  a.includes('*') ? b : b.includes('*') ? a : a.filter((item) => b.includes(item));

function overlap(a: ResourceRule, b: ResourceRule): boolean {
  return (
    common(a.apiGroups, b.apiGroups).some(isConvertible) &&
    common(a.operations, b.operations).length > 0 &&
    common(mainResources(a), mainResources(b)).length > 0
  );
}

/** A rule's entries that a conversion could affect. Events count as one resource, with a version for each group. */
function convertibleEntries({ resources }: Rule): ResourceRule[] {
  return resources.flatMap((entry) => {
    const groups = listed(mainResources(entry), 'events') ? common(entry.apiGroups, EVENT_GROUPS) : [];
    const events = { ...entry, apiGroups: ['(events)'], apiVersions: [...groups], resources: ['events'] };
    return [...(entry.apiGroups.some(isConvertible) ? [entry] : []), ...(groups.length > 0 ? [events] : [])];
  });
}

const versionsOf = ({ apiVersions }: ResourceRule): string => apiVersions.toSorted().join();

/** Rules that list the same entries agree, even where those entries name several versions. */
function disagree(a: ResourceRule[], b: ResourceRule[]): boolean {
  const has = (entries: ResourceRule[], entry: ResourceRule): boolean =>
    entries.some((other) => isDeepStrictEqual(other, entry));
  return a.some((ofA) =>
    b.some(
      (ofB) => overlap(ofA, ofB) && versionsOf(ofA) !== versionsOf(ofB) && !(has(b, ofA) && has(a, ofB)),
    ),
  );
}

/**
 * The API server converts an object only when an entry does not name the version it came in. Rules that
 * name different versions of one resource therefore go in separate lanes, each with entries of its own.
 * There is nearly always just one.
 */
export function splitIntoLanes(rules: readonly Rule[]): Rule[][] {
  const lanes: Rule[][] = [[]];
  const entries = new Map(rules.map((rule) => [rule, convertibleEntries(rule)]));
  for (const [rule, own] of entries) {
    const fits = (lane: Rule[]): boolean =>
      own.length === 0 || !lane.some((other) => disagree(own, entries.get(other) ?? []));
    const lane = lanes.find(fits);
    if (lane) lane.push(rule);
    else lanes.push([rule]);
  }
  return lanes;
}
