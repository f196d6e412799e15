import { z } from 'zod';
import { configSchema, type ConfigInput } from '../../config/schema.js';
import type { Source } from '../../manifests/source.js';
import { InputError } from '../../runtime/errors.js';
import { explainIssue, pathText, type Path } from '../../runtime/field-errors.js';
import { getOwn, isObject, setOwn, type JsonObject } from '../../runtime/json.js';

/** The values that say how Scopegate is run, and change no verdict. */
export const DEPLOYMENT_KEYS =
  `global enabled logLevel labelGuard rbac serviceAccount image imagePullSecrets replicas
  resources terminationGracePeriodSeconds podDisruptionBudget priorityClassName priorityClassQuota
  topologySpreadConstraints nodeSelector tolerations affinity podSecurityContext securityContext commonLabels
  podLabels podAnnotations extraEnv extraVolumes extraVolumeMounts hostNetwork ports service networkPolicy
  serviceMonitor alerts dashboard flowSchema`.split(/\s+/);

/** Where the values hold files, each with the name that the chart mounts it under. */
export const FILE_SECTIONS = {
  policies: 'policy.%',
  modules: 'module.%.mjs',
  'tenants.templates': 'template.%',
  'license.publicKeys': 'key.%',
};
type Section = keyof typeof FILE_SECTIONS;

export const FILE_NAME = /^[-.\w]{1,200}$/;

const files = z
  .record(
    z.string().regex(FILE_NAME, 'must be letters, digits, "-", "_" and "."'),
    z
      .string()
      .refine(
        (it) => !/^\S+\.(?:ya?ml|json|m?js|pem)$/.test(it),
        "must be a file's text, not its path; use --set-file",
      ),
  )
  .optional();
const anything = z.unknown().optional();
const rest = (keys: string[]): Record<string, typeof anything> =>
  Object.fromEntries(keys.map((key) => [key, anything]));

/** What the configuration's own schema would not see. */
const valuesSchema = z.strictObject({
  ...rest([
    ...DEPLOYMENT_KEYS,
    'instance',
    'presets',
    'enforcement',
    'live',
    'tls',
    'registration',
    'server',
  ]),
  scope: z.looseObject({ allNamespaces: z.boolean().optional() }).optional(),
  policies: files,
  modules: files,
  modulePaths: z.array(z.string()).optional(),
  tenants: z.looseObject({ templates: files }).optional(),
  license: z.looseObject({ publicKeys: files }).optional(),
});

const at = (root: unknown, section: string): unknown =>
  section.split('.').reduce((node, key) => (isObject(node) ? getOwn(node, key) : undefined), root);

/** Whether it holds something that only the chart's values can. */
export const looksLikeValues = (value: unknown): boolean =>
  [...DEPLOYMENT_KEYS, 'modulePaths', 'scope.allNamespaces'].some((key) => at(value, key) !== undefined) ||
  Object.keys(FILE_SECTIONS).some((section) => isObject(at(value, section)));

/** As Helm merges: mappings by key, and null takes a key out. */
function merge(base: unknown, over: unknown): unknown {
  if (!isObject(over)) return over;
  const merged = isObject(base) ? { ...base } : {};
  for (const [key, value] of Object.entries(over)) {
    if (value === null) delete merged[key];
    else setOwn(merged, key, merge(getOwn(merged, key), value));
  }
  return merged;
}

/** The chart takes an unquoted 123 or true for text wherever a name or a label belongs. */
function asText(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asText);
  if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, asText(it)]));
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
}

interface Release {
  name: string;
  namespace: string;
}

/** A file of the chart's ConfigMap, and the value that it came from. */
export interface ValueFile {
  section: Section;
  name: string;
  text: string;
}

export const mountedName = ({ section, name }: ValueFile): string =>
  FILE_SECTIONS[section].replace('%', name);

/** What the chart makes of the values, as far as verdicts depend on it. Later sources win, and `given` files last. */
export function fromValues(
  sources: readonly Source[],
  given: readonly ValueFile[],
  release: Release,
): { config: ConfigInput; files: ValueFile[]; imageModules: string[] } {
  for (const source of sources) source.parse(valuesSchema);
  const values = sources.reduce<unknown>((merged, { value }) => merge(merged, value), {}) as JsonObject;
  const refuse = (path: Path, cause: string): InputError =>
    (sources.findLast((it) => it.child(path).value !== undefined) ?? sources.at(-1))?.error(path, cause) ??
    new InputError(`${pathText(path)}: ${cause}`);

  const all = (Object.keys(FILE_SECTIONS) as Section[]).flatMap((section) => {
    const texts = new Map(Object.entries((at(values, section) ?? {}) as Record<string, string>));
    for (const file of given) if (file.section === section) texts.set(file.name, file.text);
    return [...texts.keys()]
      .sort()
      .map((name) => ({ section, name, text: texts.get(name) ?? '' }))
      .filter(({ text }) => text);
  });
  const listed = (section: Section): string[] => all.filter((it) => it.section === section).map(mountedName);

  const { allNamespaces, ...written } = (values.scope ?? {}) as JsonObject;
  const scope = asText(written) as JsonObject;
  const chosen = scope.namespaces !== undefined || scope.namespaceSelector !== undefined;
  if (allNamespaces && chosen)
    throw refuse(
      ['scope', 'allNamespaces'],
      'excludes scope.namespaces and scope.namespaceSelector; give only one',
    );
  if (!allNamespaces && !chosen)
    scope.namespaceSelector = { matchLabels: { 'scopegate.dev/managed': 'true' } };

  const product = asText(at(values, 'license.product'));
  const publicKeys = listed('license.publicKeys');
  const name = release.name.includes('scopegate') ? release.name : `${release.name}-scopegate`;
  const config = {
    instance: asText(values.instance) || name.slice(0, 63).replace(/-+$/, ''),
    namespace: release.namespace,
    scope,
    policies: listed('policies'),
    modules: listed('modules'),
    presets: values.presets,
    enforcement: values.enforcement,
    live: values.live,
    tenants: { ...(values.tenants as object), templates: listed('tenants.templates') },
    license:
      product || publicKeys.length > 0
        ? { ...(values.license as object), product: product || undefined, publicKeys }
        : undefined,
  };
  const issues = configSchema.safeParse(config, { reportInput: true }).error?.issues ?? [];
  const problems = issues.flatMap((issue) => explainIssue(issue, configSchema));
  if (problems.length > 0)
    throw new InputError(problems.map(({ path, cause }) => refuse(path, cause).message).join('\n'));
  return { config: config as ConfigInput, files: all, imageModules: (values.modulePaths ?? []) as string[] };
}
