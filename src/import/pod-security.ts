import { z } from 'zod';
import { POD_SECURITY_VERSIONS } from '../config/schema.js';
import type { Source } from '../manifests/source.js';
import { readPresets } from '../rules/loading/presets.js';
import type { Action } from '../rules/verdict.js';
import { groupBy } from '../runtime/group-by.js';
import type { Body, Conversion } from './draft.js';
import type { Match } from './match.js';
import { itemsOf, NEEDS_DAYS, refuse } from './refusal.js';

/** Kyverno's name of each control: whether it looks at the Pod, at its containers or at both, and its policies here. */
const CONTROLS = {
  'Host Namespaces': ['pod', 'host-namespaces'],
  'HostPath Volumes': ['pod', 'host-path'],
  Sysctls: ['pod', 'sysctls'],
  'Volume Types': ['pod', 'volume-types'],
  'Privileged Containers': ['containers', 'privileged'],
  Capabilities: ['containers', 'capabilities', 'drop-capabilities'],
  'Host Ports': ['containers', 'host-ports'],
  '/proc Mount Type': ['containers', 'proc-mount', 'proc-mount-restricted'],
  'Privilege Escalation': ['containers', 'privilege-escalation'],
  HostProcess: ['both', 'host-process'],
  AppArmor: ['both', 'apparmor'],
  SELinux: ['both', 'selinux'],
  Seccomp: ['both', 'seccomp', 'seccomp-required'],
  'Running as Non-root': ['both', 'run-as-non-root'],
  'Running as Non-root user': ['both', 'run-as-user'],
} as const;

const exclusionSchema = z.strictObject({
  controlName: z.enum(Object.keys(CONTROLS) as (keyof typeof CONTROLS)[]),
  images: z.array(z.string()).default([]),
  restrictedField: z.string().optional(),
  values: z.array(z.string()).optional(),
});

const schema = z.strictObject({
  level: z.enum(['privileged', 'baseline', 'restricted']),
  version: z.string().default('latest'),
  exclude: z.unknown().optional(),
});

export interface Exclusion {
  controls: readonly string[];
  /** Undefined for the whole control. */
  images: string[] | undefined;
}

/** In Kyverno, an entry with images is for containers, and one without is for the Pod's own fields. */
export function exclusionsAt(at: Source): Exclusion[] {
  const entries = itemsOf(at).map((it) => ({ ...it.parse(exclusionSchema), at: it }));
  return [...groupBy(entries, (it) => it.controlName)].flatMap(([control, group]): Exclusion[] => {
    const [level, ...controls] = CONTROLS[control];
    const images = group.flatMap((it) => it.images);
    const narrow = group.find((it) => it.restrictedField || it.images.some((image) => image.includes('?')));
    if (narrow)
      refuse(
        narrow.at,
        'an exclusion by restrictedField, or by an image with "?"',
        'exclude the control by images, or copy it from presets/ and edit it',
      );
    const ofPod = level === 'containers' || group.some((it) => it.images.length === 0);
    const ofContainers = level === 'pod' || images.includes('*');
    if (ofPod && ofContainers) return [{ controls, images: undefined }];
    if (ofPod && level === 'both')
      refuse(
        group[0].at,
        `${control} excluded for the Pod but not for all its containers`,
        'add an entry with images: ["*"]',
      );
    return level === 'pod' || images.length === 0 ? [] : [{ controls, images }];
  });
}

interface Rule {
  rule: string;
  name: string;
  match: Match;
  /** What follows the name of each copy, where overrides make two of them. */
  suffixes: (string | undefined)[];
  /** Set if the rule is for every Pod, with this one action. */
  action: Action | undefined;
}

/** A rule for every Pod becomes a preset. Presets have no match, so any other gets its own copy of their policies. */
export function podSecurity(
  at: Source,
  conversion: Conversion,
  { rule, name, match, suffixes, action }: Rule,
): Body[] {
  const { level, version } = at.parse(schema);
  if (level === 'privileged')
    refuse(at, 'the level privileged, which checks nothing', 'remove the rule', ['level']);
  const [oldest] = POD_SECURITY_VERSIONS;
  const known = `v${oldest} to v${POD_SECURITY_VERSIONS.at(-1)}`;
  // What is latest depends on the release of Kyverno, and later versions only allow more.
  const standards =
    POD_SECURITY_VERSIONS.find((it) => version === 'latest' || version === `v${it}`) ??
    refuse(at, `the Pod Security Standards of ${version}`, `set a version from ${known}`, ['version']);
  if (!match.targets.every(({ kind, subresource }) => kind === 'Pod' && !subresource))
    refuse(at, 'podSecurity on a kind other than Pod', 'match Pod alone, and set enforcement.workloads');
  conversion.notes.add(
    `the Pod Security Standards are those of Kubernetes ${standards}, and as there, an update to a Pod is checked only if it gives it something new to run`,
  );
  if (version === 'latest')
    conversion.notes.add(
      `version latest is taken as v${oldest}; later versions allow more, so name one from ${known} to get it`,
    );

  const policies = readPresets({ [`pod-security-${level}`]: 'Deny' }, standards)
    .filter(({ object }) => object.kind === 'ValidatingAdmissionPolicy')
    .map(({ object }) => ({
      control: String(object.metadata.name).replace('pod-security-', ''),
      spec: object.spec as Partial<Body>,
    }));
  const isPreset = action !== undefined && conversion.ownsPresets;
  const exclusions = exclusionsAt(at.child(['exclude']));
  // A copy leaves a control out for good, where a preset needs an exception.
  const dropped = isPreset ? [] : exclusions.filter(({ images }) => !images);
  const kept = policies.filter(({ control }) => !dropped.some(({ controls }) => controls.includes(control)));
  const namesOf = (control: string): string[] =>
    isPreset
      ? [`pod-security-${control}`]
      : suffixes.map((it) => [name, control, it].filter(Boolean).join('.'));

  for (const { controls, images } of exclusions.filter((it) => !dropped.includes(it))) {
    const rules = controls.filter((it) => kept.some(({ control }) => control === it)).flatMap(namesOf);
    if (rules.length === 0) continue;
    const expires =
      conversion.expires ?? refuse(at, 'an exclusion that has no date', NEEDS_DAYS, ['exclude']);
    const reason = `excluded by the Kyverno policy ${conversion.name}`;
    conversion.exceptions.push({
      name: `${name}.${controls[0]}`,
      spec: { rules, namespaceSelector: {}, images, expires, reason },
    });
  }
  if (!isPreset)
    return kept.map(({ control, spec }) => ({
      matchConditions: [],
      variables: [],
      ...spec,
      suffix: control,
    }));
  conversion.presets[`pod-security-${level}`] = action;
  if (standards !== oldest) conversion.podSecurityVersion = standards;
  conversion.rules.set(
    rule,
    kept.flatMap(({ control }) => namesOf(control)),
  );
  return [];
}
