import { NAME_LABEL } from '../kube/names.js';
import { NAMESPACES } from '../kube/resources.js';
import { meets, meetsAll, negate, selectorText, type Labels, type Requirement } from '../kube/selector.js';
import type { Rule } from '../rules/rule.js';
import { InputError } from '../runtime/errors.js';
import { getOwn } from '../runtime/json.js';
import { Matcher, type NameReason } from '../scope/matcher.js';
import type { Namespace } from '../scope/namespace.js';
import { preview, type Preview } from '../tenants/provisioning/preview.js';
import { conditionOf } from '../tenants/states.js';
import { loadConfiguration, withConfiguration, type ConfigurationOptions } from './configuration/load.js';
import { Command, namespaceName } from './options.js';
import { columns, fields, outputOption, print, type OutputOptions } from './output.js';

const BY_NAME: Record<NameReason, [because: string, change: string]> = {
  own: ["it is Scopegate's own namespace", 'nothing can: it is always managed'],
  excluded: ['it is in scope.exclude', 'take it out of scope.exclude in the configuration'],
  always: ['it is in scope.alwaysManaged', 'take it out of scope.alwaysManaged in the configuration'],
  listed: ['it is in scope.namespaces', 'take it out of scope.namespaces in the configuration'],
  unlisted: ['it is not in scope.namespaces', 'add it to scope.namespaces in the configuration'],
  everything: [
    'there is no selector or list, so every namespace is managed',
    'add it to scope.exclude in the configuration',
  ],
};

export const command = withConfiguration(new Command('explain'))
  .description('say why a namespace is or is not managed, and what is provisioned there')
  .argument('<namespace>', 'its name', namespaceName)
  .addOption(outputOption())
  .examples('scopegate explain shop', 'scopegate explain shop --config scopegate.yaml')
  .action(run);

async function run(name: string, options: ConfigurationOptions & OutputOptions): Promise<void> {
  const { installation, cluster, warnings } = await loadConfiguration(options);
  const { config, snapshot, templates } = installation;
  const namespace = (await cluster.get(NAMESPACES, { name })) as Namespace | undefined;
  if (!namespace) throw new InputError(`namespace "${name}" does not exist, so it is not managed`);
  const matcher = new Matcher(config);
  const { labels = {} } = namespace.metadata;
  const managed = matcher.matches(name, labels);
  const reason = matcher.reason(name);
  const [because, change] = reason ? BY_NAME[reason] : byLabels(name, matcher.requirements, labels);
  const rules = managed ? snapshot.rules.filter((rule) => appliesIn(rule, labels)).map(summarize) : [];
  const condition = conditionOf(namespace, config.instance);
  const tenant = condition && { phase: condition.reason, message: condition.message };
  const isTenant = reason !== 'own' && reason !== 'excluded';
  const sources = { cluster, namespace: config.namespace };
  const provisioned = isTenant ? await preview(templates, namespace.metadata, sources) : [];

  const answer = { namespace: name, managed, because, change, tenant: tenant ?? null, rules };
  print(options, { ...answer, templates: provisioned, warnings }, () =>
    fields({
      Namespace: name,
      Managed: managed ? 'yes' : 'no',
      Because: because,
      'To change': change,
      Tenant: tenant ? `${tenant.phase} (${tenant.message})` : 'no phase recorded',
      Rules:
        rules.length > 0 ? columns(rules.map((it) => [it.name, it.phase, it.resources.join(', ')])) : 'none',
      [managed ? 'Templates' : 'If managed']: columns(provisioned.map(rowOf)),
    }),
  );
}

function rowOf({ kind, name, action, reason, copyFrom }: Preview): string[] {
  return [`${kind}/${name}`, action, reason ?? (copyFrom ? `a copy of ${copyFrom}` : '')];
}

function appliesIn({ match: { resources, namespaceSelector } }: Rule, labels: Labels): boolean {
  return resources.some(({ scope }) => scope !== 'Cluster') && meetsAll(namespaceSelector, labels);
}

function summarize({ name, phase, match }: Rule): { name: string; phase: string; resources: string[] } {
  return { name, phase, resources: [...new Set(match.resources.flatMap((entry) => entry.resources))] };
}

export function byLabels(
  name: string,
  requirements: readonly Requirement[],
  labels: Labels,
): [because: string, change: string] {
  const unmet = requirements.filter((requirement) => !meets(requirement, labels));
  const explainUnmet = (requirement: Requirement): string => {
    const { key } = requirement;
    const actual = getOwn(labels, key) === undefined ? `no label ${key}` : `${key}=${labels[key]}`;
    return `the selector needs ${selectorText([requirement])}, and it has ${actual}`;
  };
  const because = unmet.map(explainUnmet).join('; ') || `its labels match ${selectorText(requirements)}`;

  // To enter, every requirement must hold. To leave, it is enough to break one.
  const breakable = requirements.filter(({ key }) => key !== NAME_LABEL).slice(0, 1);
  const goal = unmet.length > 0 ? requirements : breakable.map(negate);
  const keys = [...new Set((unmet.length > 0 ? unmet : goal).map(({ key }) => key))];
  const edits = keys.map((key) => {
    const about = goal.filter((requirement) => requirement.key === key);
    if (key === NAME_LABEL) return undefined;
    if (meetsAll(about, {})) return `${key}-`;
    const value = [...about.flatMap(({ values = [] }) => values), 'true', 'yes'].find((it) =>
      meetsAll(about, { [key]: it }),
    );
    return value === undefined ? undefined : `${key}=${value}`;
  });
  if (edits.length === 0 || edits.includes(undefined))
    return [because, 'no label can; change scope.namespaceSelector'];
  return [because, `kubectl label namespace ${name} ${edits.join(' ')} --overwrite`];
}
