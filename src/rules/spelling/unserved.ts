import type { Cluster } from '../../kube/cluster.js';
import { splitApiVersion, type Resource } from '../../kube/resources.js';
import { listed, mainResources } from '../matching/resources.js';
import type { Rule } from '../rule.js';

/** These can only be created, so discovery leaves them out. */
const UNLISTABLE = /^bindings$|reviews$/;

/** A rule for a resource that does not exist is never called, and the API server would not say so. */
export async function unservedResources(rules: readonly Rule[], cluster: Cluster): Promise<string[]> {
  const groups = rules.flatMap(({ match }) => match.resources.flatMap(({ apiGroups }) => apiGroups));
  if (groups.length === 0) return [];
  const { resources, unread } = await cluster.discover((group) => listed(groups, group));
  const notices = rules.flatMap((rule) =>
    rule.match.resources.flatMap((entry) => {
      const { apiGroups } = entry;
      const inGroups = (apiVersion: string): boolean => listed(apiGroups, splitApiVersion(apiVersion).group);
      if (unread.some(({ what }) => inGroups(what))) return [];
      const served = resources.filter(({ apiVersion }) => inGroups(apiVersion));
      return mainResources(entry)
        .filter((name) => name !== '*' && !UNLISTABLE.test(name) && !served.some((it) => it.plural === name))
        .map(
          (name) =>
            `rule "${rule.name}" names the resource "${name}" in the API groups ${JSON.stringify(apiGroups)}, ` +
            `which the cluster does not serve; ${advice(rule, name, served)}`,
        );
    }),
  );
  return [...new Set(notices)];
}

function advice({ guessedFrom: kind }: Rule, name: string, served: readonly Resource[]): string {
  const meant = served.find((it) => it.kind.toLowerCase() === (kind?.kind.toLowerCase() ?? name));
  if (!meant) return 'check the spelling and the group, or install its CRD';
  return kind ? `set for.plural to "${meant.plural}"` : `did you mean "${meant.plural}"?`;
}
