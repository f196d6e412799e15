import type { ResourceRule } from './resources.js';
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

const common = (a: readonly string[], b: readonly string[]): readonly string[] =>
  a.includes('*') ? b : b.includes('*') ? a : a.filter((item) => b.includes(item));

const mainResources = (rule: ResourceRule): string[] =>
  rule.resources.map((entry) => entry.replace(/\/.*/, ''));

const versionsOf = (rule: Rule, like: ResourceRule): string =>
  [...new Set(rule.resources.filter((other) => overlap(other, like)).flatMap((other) => other.apiVersions))]
    .sort()
    .join();

function overlap(a: ResourceRule, b: ResourceRule): boolean {
  return (
    common(a.apiGroups, b.apiGroups).some(isConvertible) &&
    common(a.operations, b.operations).length > 0 &&
    common(mainResources(a), mainResources(b)).length > 0
  );
}

function disagree(a: Rule, b: Rule): boolean {
  return a.resources.some((ofA) =>
    b.resources.some((ofB) => overlap(ofA, ofB) && versionsOf(a, ofB) !== versionsOf(b, ofA)),
  );
}

/**
 * The API server converts an object only when an entry does not name the version it came in. Rules that
 * name different versions of one resource therefore go in separate lanes, each with entries of its own.
 * There is nearly always just one.
 */
export function splitIntoLanes(rules: readonly Rule[]): Rule[][] {
  const lanes: Rule[][] = [[]];
  const convertible = new Set(
    rules.filter(({ resources }) => resources.some((r) => r.apiGroups.some(isConvertible))),
  );
  for (const rule of rules) {
    const fits = (lane: Rule[]): boolean =>
      !convertible.has(rule) || !lane.some((other) => convertible.has(other) && disagree(rule, other));
    const lane = lanes.find(fits);
    if (lane) lane.push(rule);
    else lanes.push([rule]);
  }
  return lanes;
}
