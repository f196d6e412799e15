import { parseSelector } from '../../kube/parse-selector.js';
import { guessResource, splitApiVersion, type Kind } from '../../kube/resources.js';
import { meetsAll, selectorText, type Requirement } from '../../kube/selector.js';
import { foldStringData } from '../../kube/stored.js';
import { readManifests, type Manifest } from '../../manifests/files.js';
import { messageOf } from '../../runtime/errors.js';
import { groupBy } from '../../runtime/group-by.js';
import type { KubeObject, ObjectMeta } from '../../runtime/object.js';
import { builtInSchemas } from '../../schema/offline.js';
import { ADDED, ADOPT, PROVISIONED } from './ownership.js';
import { couldBe, strayPlaceholders, substitute } from './placeholders.js';

const TENANTS = 'scopegate.dev/tenants';
const COPY_FROM = 'scopegate.dev/copy-from';

export type Named = KubeObject & Kind & { metadata: { name: string } };

export interface Template {
  /** Without the annotations that became the fields below. */
  object: Named;
  tenants: Requirement[];
  copyFrom: string | undefined;
  adopt: boolean;
}

/** What a template makes of one tenant. With a `problem`, the object is not to be applied. */
export interface Rendered {
  template: Template;
  object: Named;
  problem?: string | undefined;
}

/** Two versions of a kind show the same objects. */
export const groupKindOf = ({ apiVersion = '', kind }: Partial<Kind>): string =>
  `${splitApiVersion(apiVersion).group} ${kind}`;

/** Tells the objects of one namespace apart. */
export const identityOf = (object: KubeObject): string => `${groupKindOf(object)} ${object.metadata.name}`;

/** Whether `object` could have come from `template`, whatever the namespace held at the time. */
export const couldMake = (template: Named, object: KubeObject): boolean =>
  groupKindOf(template) === groupKindOf(object) &&
  couldBe(template.metadata.name, object.metadata.name ?? '');

interface Templates {
  templates: Template[];
  /** What is legal, but probably not what was meant. */
  notices: string[];
}

export async function loadTemplates(paths: readonly string[]): Promise<Templates> {
  const manifests = readManifests(paths);
  const { templates, notices } = compileTemplates(manifests);
  for (const { object, source } of manifests) {
    const builtIn = await builtInSchemas(splitApiVersion(object.apiVersion).group);
    const meant = builtIn.find(({ kind }) => kind.toLowerCase() === object.kind.toLowerCase())?.kind;
    const cause = `kinds are case-sensitive, so "${object.kind}" would fail each tenant; did you mean "${meant}"?`;
    if (meant && meant !== object.kind) notices.push(source.error(['kind'], cause).message);
  }
  return { templates, notices };
}

export function compileTemplates(manifests: readonly Manifest[]): Templates {
  const notices: string[] = [];
  const defined = new Map<string, { selector: string; place: string }[]>();
  const templates = manifests.map((manifest) => {
    const { source } = manifest;
    const template = compileTemplate(manifest);
    const selector = selectorText(template.tenants);
    const namesakes = defined.get(identityOf(template.object)) ?? [];
    // Whether other pairs of selectors overlap depends on the tenants, so rendering checks those.
    const rival = namesakes.find((other) => !selector || !other.selector || other.selector === selector);
    if (rival) {
      const cause = `already defined at ${rival.place}; to share a name, give each its own ${TENANTS}`;
      throw source.error(['metadata', 'name'], cause);
    }
    defined.set(identityOf(template.object), [...namesakes, { selector, place: source.place() }]);

    for (const [path, cause] of strayPlaceholders(template.object))
      notices.push(source.error(path, cause).message);
    for (const key of Object.keys(template.object.metadata.annotations ?? {})) {
      const cause = `means nothing to Scopegate, which knows ${TENANTS}, ${COPY_FROM} and ${ADOPT}`;
      if (key.startsWith('scopegate.dev/'))
        notices.push(source.error(['metadata', 'annotations', key], cause).message);
    }
    return template;
  });
  return { templates, notices };
}

/** Checks a template, and drops what a server added to one that was exported. */
function compileTemplate({ object, source }: Manifest): Template {
  const { status: _, metadata, ...content } = object;
  const { name, namespace = '${namespace}', uid, labels } = metadata;
  const {
    'kubectl.kubernetes.io/last-applied-configuration': _applied,
    [PROVISIONED]: _mark,
    [ADDED]: _added,
    [TENANTS]: selector,
    [COPY_FROM]: copyFrom,
    [ADOPT]: adopt = 'false',
    ...annotations
  } = metadata.annotations ?? {};
  const { kind } = object;
  const inMetadata = (field: string, cause: string): Error => source.error(['metadata', field], cause);
  const inAnnotation = (key: string, cause: string): Error =>
    source.error(['metadata', 'annotations', key], cause);

  if (!name) throw inMetadata('name', 'is required in a tenant template');
  if (!guessResource(object).namespaced)
    throw source.error(['kind'], `${kind} is cluster-scoped, and a tenant template must be namespaced`);
  if (namespace !== '${namespace}' && !uid)
    throw inMetadata('namespace', "a template goes into each tenant's own namespace; leave this out");
  if (adopt !== 'true' && adopt !== 'false') throw inAnnotation(ADOPT, 'must be "true" or "false"');
  if (copyFrom !== undefined) {
    if (!holdsData(object)) throw inAnnotation(COPY_FROM, 'is only for a Secret or a ConfigMap');
    // With a placeholder, a label could pick any of Scopegate's own Secrets.
    if (!/^[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?$/.test(copyFrom ?? ''))
      throw inAnnotation(COPY_FROM, `must be the plain name of a ${kind} in Scopegate's own namespace`);
    const own = ['data', 'stringData', 'binaryData'].find(
      (field) => Object.keys(object[field] ?? {}).length > 0,
    );
    if (own) throw source.error([own], `comes from the source that ${COPY_FROM} names; leave this out`);
  }
  const bare = { ...content, metadata: { name, labels, annotations } };
  try {
    const tenants = selector === undefined ? [] : parseSelector(selector ?? '');
    return { object: bare, tenants, copyFrom, adopt: adopt === 'true' };
  } catch (error) {
    throw inAnnotation(TENANTS, messageOf(error));
  }
}

export const holdsData = ({ apiVersion, kind }: Kind): boolean =>
  apiVersion === 'v1' && (kind === 'Secret' || kind === 'ConfigMap');

/** The templates that select this namespace, filled in from it. */
export function render(templates: readonly Template[], namespace: ObjectMeta): Rendered[] {
  const rendered = templates
    .filter(({ tenants }) => meetsAll(tenants, namespace.labels))
    .map((template): Rendered => {
      const missing = new Set<string>();
      const object = foldStringData(substitute(template.object, namespace, missing));
      object.metadata.namespace = namespace.name;
      const problem = missing.size > 0 ? `the namespace has no ${[...missing].join(' and no ')}` : undefined;
      return { template, object, problem };
    });
  const whom = ({ template }: Rendered): string => selectorText(template.tenants) || 'every tenant';
  return [...groupBy(rendered, ({ object }) => identityOf(object)).values()].map(([first, ...others]) => {
    const other = others.at(-1);
    if (!other) return first;
    const problem = `two templates give it to this namespace, one for "${whom(first)}" and one for "${whom(other)}"`;
    return { ...first, problem };
  });
}
