import { guessResource, splitApiVersion, type Kind } from '../kube/resources.js';
import { listed, type ResourceRule } from '../rules/matching/resources.js';
import { PODS, WORKLOADS } from '../rules/workloads/kinds.js';
import { groupBy } from '../runtime/group-by.js';
import type { Imported } from './convert.js';
import { isOnPods, resourceRulesOf } from './draft.js';
import { softened } from './render.js';

export interface Needs {
  /** Keys of the configuration, which the chart's values have too. */
  settings: object;
  /** For the chart's `rbac.extraRules`. */
  rbac: { apiGroups: string[]; resources: string[]; verbs: string[] }[];
  notes: string[];
}

const rulesOf = ({ drafts }: Imported): ResourceRule[] =>
  resourceRulesOf(drafts.filter(({ spec }) => !spec.mutations));

/** What must be set for the imported policies to do what they did in Kyverno. */
export function needsOf(imported: readonly Imported[], warn: boolean): Needs {
  const paramKinds = imported
    .flatMap((it) => it.drafts)
    .flatMap(({ spec }) => (spec.paramKind ? guessResource(spec.paramKind as Kind) : []));
  const presets = imported
    .flatMap((it) => Object.entries(it.presets))
    .map(([name, action]) => [name, softened(action, warn)]);
  const workloads = imported.some((it) => it.workloads.length > 0);
  const tolerates = imported.some((it) => it.tolerates);
  const settings = {
    presets: presets.length > 0 ? Object.fromEntries(presets) : undefined,
    podSecurityVersion: imported.find((it) => it.podSecurityVersion)?.podSecurityVersion,
    enforcement:
      workloads || tolerates
        ? { workloads: workloads || undefined, existing: tolerates ? 'tolerate' : undefined }
        : undefined,
    live: paramKinds.length > 0 ? { params: true } : undefined,
  };
  const lookups = imported.flatMap((it) => it.lookups);

  const notes: string[] = [];
  const noteFor = (test: (it: Imported) => boolean, text: string): void => {
    const names = imported.filter(test).map(({ name }) => name);
    if (names.length > 0) notes.push(`${text} ${names.join(', ')}`);
  };
  if (workloads || tolerates)
    noteFor(
      (it) =>
        it.workloads.length < WORKLOADS.length - 1 &&
        rulesOf(it).some((rule) => isOnPods(rule) && rule.operations.includes('CREATE')),
      "with these settings every rule on Pods checks workloads' templates, though autogen was off or narrowed for",
    );
  if (tolerates)
    noteFor(
      (it) => it.isLoosened,
      'with existing: tolerate, every rule admits an update that is no worse, though Kyverno refused it for',
    );
  if (lookups.length > 0)
    notes.push('a lookup sees only managed namespaces, and the API server cannot run a policy that has one');
  if (lookups.some(({ apiVersion, plural }) => !apiVersion || !plural))
    notes.push('a lookup computes its resource, so add that to rbac.extraRules yourself');
  noteFor(
    (it) => rulesOf(it).some(({ resources }) => resources.includes('*')),
    'the audit reads only the kinds in rbac.extraRules, so add those that matter to',
  );
  return { settings, rbac: rbacOf(imported, [...lookups, ...paramKinds]), notes };
}

/** The chart lets the audit read Pods and workloads. */
const NEEDS_NO_RULE = [
  ...[PODS, ...WORKLOADS].map(({ plural }) => plural),
  'namespaces',
  'secrets',
  'events',
  '*',
];

/** For what the policies read, and for what they judge, which the audit must read. */
function rbacOf(imported: readonly Imported[], reads: Imported['lookups']): Needs['rbac'] {
  const judged = imported.flatMap((policy) =>
    rulesOf(policy)
      .filter(({ operations }) => listed(operations, 'CREATE'))
      .flatMap((rule) => {
        const plurals = rule.resources.filter(
          (it) =>
            !it.includes('/') &&
            !NEEDS_NO_RULE.includes(it) &&
            !policy.kinds.reachesCluster({ ...rule, resources: [it] }),
        );
        return rule.apiGroups.flatMap((group) =>
          group === '*' ? [] : plurals.map((plural) => ({ group, plural })),
        );
      }),
  );
  const read = reads.flatMap(({ apiVersion, plural }) =>
    apiVersion && plural ? { group: splitApiVersion(apiVersion).group, plural } : [],
  );
  return [...groupBy([...read, ...judged], (it) => it.group)].map(([group, own]) => ({
    apiGroups: [group],
    resources: [...new Set(own.map(({ plural }) => plural))].sort(),
    verbs: ['get', 'list', 'watch'],
  }));
}
