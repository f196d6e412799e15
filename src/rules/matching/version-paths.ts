import { groupBy } from '../../runtime/group-by.js';
import { digestOf } from '../../runtime/json.js';
import type { AdmissionRequest } from '../request.js';
import type { Rule } from '../rule.js';
import { covers, listed, mainResources, type ResourceRule } from './resources.js';
import { EVENT_GROUPS, isConvertible } from './versions.js';

/**
 * The API server converts an object only when a webhook entry does not name the version it came in. So once rules
 * name different versions of one resource, each version gets entries and a path of its own.
 */
export interface VersionPath {
  /** Left out while there is just one version path, as there nearly always is. */
  name?: string | undefined;
  rules: Rule[];
  resources: ResourceRule[];
  /** Whether the API server must never call it a second time for one request. */
  once?: boolean;
  /** What it is sent besides `resources`, though no rule may name it. */
  held?: ResourceRule[];
}

const TURN = /^(once|again)(?:-|$)/;

/** Carries only the dry runs that check whether the webhook can be reached. They are left out of the metrics. */
export const PROBE_PATH = 'probe';

const common = (a: readonly string[], b: readonly string[]): readonly string[] =>
  a.includes('*') ? b : b.includes('*') ? a : a.filter((item) => b.includes(item));

/** Events are one resource, with a version for each group. */
const eventGroups = (entry: ResourceRule): readonly string[] =>
  listed(mainResources(entry), 'events') ? common(EVENT_GROUPS, entry.apiGroups) : [];

/** The groups in which one write could reach both entries. */
function overlap(a: ResourceRule, b: ResourceRule): readonly string[] {
  if (common(a.operations, b.operations).length === 0) return [];
  if (eventGroups(a).length > 0 && eventGroups(b).length > 0) return EVENT_GROUPS;
  return common(mainResources(a), mainResources(b)).length > 0 ? common(a.apiGroups, b.apiGroups) : [];
}

/** The versions that an entry asks for, such as `v1`, `v1-v2` or `any`. */
function versionsOf(entry: ResourceRule): string {
  if (!entry.apiGroups.some(isConvertible)) return 'v1';
  const versions = entry.apiVersions.toSorted().join('-').replace('*', 'any');
  const events = eventGroups(entry);
  return events.some(isConvertible) ? `${versions}-${events.length > 1 ? 'all-events' : 'events'}` : versions;
}

const known = new WeakMap<Rule, Map<string, ResourceRule[]>>();

/** A rule's entries by version path. That depends on no other rule, so every snapshot judges an unchanged rule alike. */
export function pathsOf(rule: Rule): ReadonlyMap<string, ResourceRule[]> {
  let paths = known.get(rule);
  if (paths) return paths;
  known.set(rule, (paths = new Map()));
  // Entries that overlap stay together, or the rule would run twice.
  let groups: ResourceRule[][] = [];
  for (const entry of rule.match.resources) {
    const joined = groups.filter((group) => group.some((other) => overlap(entry, other).length > 0));
    groups = [...groups.filter((group) => !joined.includes(group)), [...joined.flat(), entry]];
  }
  for (const group of groups) {
    const name = [...new Set(group.map(versionsOf))].sort().join('-');
    const plain = group.every((entry) => versionsOf(entry) === name) && /^[a-z][-a-z0-9]{0,62}$/.test(name);
    const path = plain ? name : `mixed-${digestOf(group).slice(0, 8)}`;
    paths.set(path, [...(paths.get(path) ?? []), ...group]);
  }
  return paths;
}

/**
 * A replica cannot tell a second call from a first, so rules that are never reinvoked get version paths of their own. These
 * come first, or their changes would have the others called again.
 */
export function splitIntoPaths(rules: Rule[], holdsPods = false): VersionPath[] {
  if (holdsPods) return withNewPods(splitByVersion(rules));
  if (!rules.some((rule) => rule.once)) return splitByVersion(rules);
  return [true, false].flatMap((once) =>
    splitByVersion(rules.filter((rule) => Boolean(rule.once) === once)).map((path) => ({
      ...path,
      once,
      name: `${once ? 'once' : 'again'}${path.name ? `-${path.name}` : ''}`,
    })),
  );
}

const NEW_PODS: ResourceRule = {
  apiGroups: [''],
  apiVersions: ['v1'],
  operations: ['CREATE'],
  resources: ['pods'],
  scope: 'Namespaced',
};

/** Any path will do, but the one for `v1` probably gets Pods anyway. */
function withNewPods(paths: VersionPath[]): VersionPath[] {
  const chosen = paths.find(({ name }) => name === 'v1') ?? paths[0];
  return paths.map((path) => (path === chosen ? { ...path, held: [NEW_PODS] } : path));
}

/** The rules that a version path judges for this request. */
export function onPath(rules: readonly Rule[], path: string | undefined, request: AdmissionRequest): Rule[] {
  const turn = TURN.exec(path ?? '')?.[1];
  const due = turn ? rules.filter((rule) => Boolean(rule.once) === (turn === 'once')) : rules;
  const versions = path?.replace(TURN, '') ?? '';
  // A version path that is not ours is a numbered one, or another snapshot's: every rule judges the version it is sent.
  const ours = versions !== '' && due.some((rule) => pathsOf(rule).has(versions));
  return due.filter((rule) =>
    (ours ? pathsOf(rule).get(versions) : rule.match.resources)?.some((entry) => covers(entry, request)),
  );
}

function splitByVersion(rules: Rule[]): VersionPath[] {
  const parts = rules.flatMap((rule) =>
    [...pathsOf(rule)].map(([name, entries]) => ({ name, rule, entries })),
  );
  const all = [...groupBy(parts, ({ name }) => name)].map(([name, group]) => ({
    name,
    rules: group.map(({ rule }) => rule),
    resources: group.flatMap(({ entries }) => entries),
  }));
  const clash = (a: VersionPath, b: VersionPath): boolean =>
    a.resources.some((ofA) => b.resources.some((ofB) => overlap(ofA, ofB).some(isConvertible)));
  if (all.some((path, index) => all.slice(0, index).some((other) => clash(path, other)))) return all;
  return [{ rules, resources: rules.flatMap(({ match }) => match.resources) }];
}
