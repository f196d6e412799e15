import { groupBy } from '../runtime/group-by.js';
import { getOwn } from '../runtime/json.js';

/** The shape of a value, and how server-side apply merges it. Schemas are shared, and may contain themselves. */
export interface Schema {
  /** `scalar` is a quantity or an int-or-string. Left out, the value may be anything. */
  type?: 'object' | 'array' | 'string' | 'integer' | 'number' | 'boolean' | 'scalar';
  fields?: Record<string, Schema>;
  /** A map's values. */
  values?: Schema;
  /** Set if an object accepts fields that it does not declare. It says whether a custom resource stores them. */
  unknownFields?: 'preserved' | 'pruned';
  items?: Schema;
  /** A list's merge keys: the fields that identify an item. Empty for a set. */
  keys?: string[];
  /** A list or an object that is only ever replaced whole. */
  atomic?: true;
  default?: unknown;
  nullable?: true;
}

export const ANYTHING: Schema = { nullable: true };

/** Undefined when a value of this schema cannot have that key. */
export const fieldOf = (schema: Schema, key: string): Schema | undefined =>
  getOwn(schema.fields, key) ??
  schema.values ??
  (schema.unknownFields || !schema.type ? ANYTHING : undefined);

/** Undefined when a value of this schema cannot be a list. */
export const itemOf = (schema: Schema): Schema | undefined => (schema.type ? schema.items : ANYTHING);

/** What is written to one resource or subresource. */
export interface ResourceSchema {
  version: string;
  /** As in `resourceRules`: `deployments`, or `deployments/scale`. */
  resource: string;
  kind: string;
  schema: Schema;
}

/** The resources of one API group, in one version or in all. */
export type SchemaSource = (group: string, version?: string) => Promise<ResourceSchema[]>;

/** Looks schemas up. Where two sources describe one resource, the first counts. */
export class Schemas {
  private readonly sources: SchemaSource[];

  constructor(...sources: SchemaSource[]) {
    this.sources = sources;
  }

  async inGroup(group: string, version?: string): Promise<ResourceSchema[]> {
    const all = (await Promise.all(this.sources.map((source) => source(group, version)))).flat();
    return [...groupBy(all, (it) => `${it.version} ${it.resource}`).values()].map(([first]) => first);
  }

  async ofResource(
    { group, version, resource }: { group: string; version: string; resource: string },
    subresource?: string,
  ): Promise<Schema | undefined> {
    const name = subresource ? `${resource}/${subresource}` : resource;
    return (await this.inGroup(group, version)).find((it) => it.resource === name)?.schema;
  }
}
