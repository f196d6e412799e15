import { childrenOf, type Expr } from '../../cel/index.js';
import { splitApiVersion, type Kind } from '../../kube/resources.js';
import { ANYTHING, type ResourceSchema, type Schema, type Schemas } from '../../schema/schema.js';
import { namesResource, type ResourceRule } from '../matching/resources.js';

/** Where to look when a rule names every group, or names a kind without its group. */
const USUAL_GROUPS = ['', 'apps', 'batch', 'networking.k8s.io', 'rbac.authorization.k8s.io'];

export interface Subject extends ResourceSchema {
  group: string;
}

/** Finds the schemas of what rules are about. Each group is looked up once. */
export class Subjects {
  private readonly groups = new Map<string, Promise<Subject[]>>();

  constructor(private readonly schemas: Schemas) {}

  /** Every resource and subresource in these groups and versions. */
  async around(apiGroups: readonly string[], apiVersions: readonly string[]): Promise<Subject[]> {
    const groups = apiGroups.includes('*') ? USUAL_GROUPS : apiGroups;
    const all = (await Promise.all(groups.map((group) => this.inGroup(group)))).flat();
    return all.filter(({ version }) => apiVersions.includes('*') || apiVersions.includes(version));
  }

  /** What `object` may be. A resource with no known schema may hold anything beside its metadata. */
  async matchedBy(entry: ResourceRule): Promise<Schema[]> {
    const around = await this.around(entry.apiGroups, entry.apiVersions);
    const found = entry.resources.map((name) =>
      around.filter((it) => names({ ...entry, resources: [name] }, it)),
    );
    const wildcards = entry.resources.filter((name) => name.includes('*'));
    const unknown =
      found.some((subjects) => subjects.length === 0) ||
      (wildcards.length > 0 && entry.apiGroups.some((group) => !around.some((it) => it.group === group))) ||
      // The options of a CONNECT have no schema.
      (wildcards.some((name) => name.includes('/')) &&
        entry.operations.some((it) => it === '*' || it === 'CONNECT'));
    return [...found.flat().map(({ schema }) => schema), ...(unknown ? [await this.anyObject()] : [])];
  }

  /** The kinds named in tests such as `object.kind == 'Pod'`. Their fields are no typos, even if the rule omits them. */
  async mentionedIn(expressions: readonly Expr[]): Promise<Schema[]> {
    const nodes = expressions.flatMap(everyNode);
    if (!nodes.some((node) => node.op === 'select' && node.field === 'kind')) return [];
    const texts = new Set(nodes.flatMap((node) => (node.op === 'literal' ? [node.value] : [])));
    const usual = await this.around(['*'], ['*']);
    return usual.filter(({ kind }) => texts.has(kind)).map(({ schema }) => schema);
  }

  async ofKind({ apiVersion, kind }: Kind): Promise<Schema> {
    const { group, version } = splitApiVersion(apiVersion);
    const subjects = await this.inGroup(group);
    return subjects.find((it) => it.kind === kind && it.version === version)?.schema ?? ANYTHING;
  }

  private async anyObject(): Promise<Schema> {
    const metadata =
      (await this.ofKind({ apiVersion: 'v1', kind: 'ConfigMap' })).fields?.metadata ?? ANYTHING;
    return { type: 'object', unknownFields: 'preserved', fields: { metadata } };
  }

  private inGroup(group: string): Promise<Subject[]> {
    const subjects =
      this.groups.get(group) ??
      this.schemas.inGroup(group).then((all) => all.map((it) => ({ ...it, group })));
    this.groups.set(group, subjects);
    return subjects;
  }
}

export function names(entry: ResourceRule, { group, resource }: Subject): boolean {
  const [main = '', subresource] = resource.split('/');
  return namesResource(entry, { group, resource: main }, subresource);
}

export const everyNode = (expr: Expr): Expr[] => [expr, ...childrenOf(expr).flatMap(everyNode)];
