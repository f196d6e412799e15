import { getOwn, isObject, setOwn, type JsonObject } from '../runtime/json.js';
import { ANYTHING, type ResourceSchema, type Schema } from './schema.js';

/** A Schema that JSON can hold: `ref` names a definition, and a bare word is a type. */
export type Packed = string | (Omit<Schema, Nested> & Nesting & { ref?: string; granular?: true });
type Nested = 'fields' | 'values' | 'items';
type Nesting = { fields?: Record<string, Packed>; values?: Packed; items?: Packed };

/** What is kept of an OpenAPI document. */
export interface Table {
  /** By API version and resource: the kind, and the name of its definition. */
  resources: Record<string, Record<string, [kind: string, definition: string]>>;
  definitions: Record<string, Packed>;
}

const objectAt = (node: unknown, key: string): JsonObject => {
  const value = isObject(node) ? getOwn(node, key) : undefined;
  return isObject(value) ? value : {};
};
const listAt = (node: JsonObject, key: string): unknown[] => (Array.isArray(node[key]) ? node[key] : []);
const short = (name: string): string => name.replace(/^(?:#\/components\/schemas\/)?(?:io\.k8s\.)?/, '');
const refOf = (node: JsonObject): unknown => node.$ref ?? (listAt(node, 'allOf')[0] as JsonObject)?.$ref;

export const OBJECT_META = { ref: 'apimachinery.pkg.apis.meta.v1.ObjectMeta' };
const HEADER = { apiVersion: 'string', kind: 'string', metadata: OBJECT_META };
const SCALARS = ['string', 'integer', 'number', 'boolean'] as const;
const RESOURCE_PATH =
  /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/\{namespace\}\/)?([^/]+)(?:\/\{name\}(\/[^/]+)?)?$/;

/** Reads one OpenAPI schema. A whole resource has `apiVersion`, `kind` and `metadata`, declared or not. */
export function pack(node: unknown, isResource = false): Packed {
  if (!isObject(node)) return ANYTHING;
  const mapType = node['x-kubernetes-map-type'];
  const atomic = mapType === 'atomic' && { atomic: true as const };
  const ref = refOf(node);
  if (typeof ref === 'string')
    return { ref: short(ref), ...atomic, ...(mapType === 'granular' && { granular: true }) };
  const whenAbsent = {
    ...(node.default !== undefined && { default: node.default }),
    ...(node.nullable === true && { nullable: true as const }),
  };
  if (node.type === 'array') {
    const keys = mergeKeysOf(node);
    return { type: 'array', items: pack(node.items), ...(keys ? { keys } : { atomic: true }), ...whenAbsent };
  }
  const { properties, additionalProperties: values } = node;
  if (node.type !== 'object' && !properties) {
    const mixed = node.oneOf || node['x-kubernetes-int-or-string'] ? 'scalar' : undefined;
    const type = SCALARS.find((it) => it === node.type) ?? mixed;
    return type && Object.keys(whenAbsent).length === 0 ? type : { ...(type && { type }), ...whenAbsent };
  }
  const fields = Object.entries(objectAt(node, 'properties')).map(([name, it]) => [name, pack(it)]);
  const header = (isResource || node['x-kubernetes-embedded-resource'] === true) && HEADER;
  return {
    type: 'object',
    ...((fields.length > 0 || header) && { fields: { ...Object.fromEntries(fields), ...header } }),
    ...(Boolean(values) && { values: pack(values) }),
    // Server-side apply lets an object that declares nothing take any field.
    ...(!properties && !values && { unknownFields: 'pruned' }),
    ...(node['x-kubernetes-preserve-unknown-fields'] === true && { unknownFields: 'preserved' }),
    ...atomic,
    ...whenAbsent,
  };
}

/** Older types have no list type, and declare only how a strategic merge patch treats them. */
function mergeKeysOf(list: JsonObject): Schema['keys'] {
  const type = list['x-kubernetes-list-type'];
  if (type) return type === 'atomic' ? undefined : listAt(list, 'x-kubernetes-list-map-keys').map(String);
  if (!String(list['x-kubernetes-patch-strategy']).includes('merge')) return undefined;
  return [list['x-kubernetes-patch-merge-key'] ?? []].flat().map(String);
}

/** The resources that can be written in one document of `/openapi/v3`, and the definitions that they reach. */
export function tableOf(apiVersion: string, document: unknown): Table {
  const components = objectAt(objectAt(document, 'components'), 'schemas');
  const byName = new Map(Object.entries(components).map(([name, node]) => [short(name), node]));
  const GVK = 'x-kubernetes-group-version-kind';
  const idOf = (gvk: unknown): string => (isObject(gvk) ? `${gvk.group}/${gvk.version}/${gvk.kind}` : '');
  const byKind = new Map(
    [...byName].flatMap(([name, node]) => listAt(node as JsonObject, GVK).map((gvk) => [idOf(gvk), name])),
  );
  const resources: Table['resources'][string] = {};
  for (const [path, methods] of Object.entries(objectAt(document, 'paths'))) {
    const [, plural, subresource = ''] = RESOURCE_PATH.exec(path) ?? [];
    const gvk = objectAt(methods, 'put')[GVK] ?? objectAt(methods, 'post')[GVK];
    const name = byKind.get(idOf(gvk));
    if (plural && name) resources[plural + subresource] = [String((gvk as JsonObject).kind), name];
  }
  const definitions: Table['definitions'] = {};
  const wanted = new Set(Object.values(resources).map(([, name]) => name));
  for (const name of wanted) {
    setOwn(definitions, name, pack(byName.get(name)));
    JSON.stringify(definitions[name], (key, value: unknown) => {
      if (key === 'ref' && typeof value === 'string') wanted.add(value);
      return value;
    });
  }
  return { resources: { [apiVersion]: resources }, definitions };
}

/** Turns packed schemas into Schemas. Each definition is unpacked once, and then shared. */
export class Unpacker {
  private readonly made = new Map<string, Schema>();
  private readonly versions = new Map<string, ResourceSchema[]>();

  constructor(private readonly table: Table) {}

  resources(group: string, only?: string): ResourceSchema[] {
    const prefix = group && `${group}/`;
    if (only) return only.includes('/') ? [] : this.inVersion(`${prefix}${only}`);
    return Object.keys(this.table.resources)
      .filter((it) => it.replace(/[^/]+$/, '') === prefix)
      .flatMap((it) => this.inVersion(it));
  }

  private inVersion(apiVersion: string): ResourceSchema[] {
    const known = this.versions.get(apiVersion);
    const resources = getOwn(this.table.resources, apiVersion);
    if (known || !resources) return known ?? [];
    const version = apiVersion.replace(/.*\//, '');
    const made = Object.entries(resources).map(([resource, [kind, ref]]) => {
      return { version, resource, kind, schema: this.unpack({ ref }) };
    });
    this.versions.set(apiVersion, made);
    return made;
  }

  unpack(packed: Packed, schema: Schema = {}): Schema {
    if (typeof packed === 'string') return this.once(packed, () => ({ type: packed as 'string' }));
    const { ref, granular, fields, values, items, ...own } = packed;
    if (ref !== undefined) {
      // A field may overrule whether its type is atomic.
      return this.once(`#${ref} ${own.atomic} ${granular}`, () => {
        const definition = getOwn(this.table.definitions, ref) ?? {};
        if (typeof definition === 'string') return { type: definition as 'string' };
        const { atomic, ...rest } = definition;
        return own.atomic || (atomic && !granular) ? { ...rest, atomic: true } : rest;
      });
    }
    Object.assign(schema, own);
    if (fields)
      schema.fields = Object.fromEntries(Object.entries(fields).map(([k, v]) => [k, this.unpack(v)]));
    if (values) schema.values = this.unpack(values);
    if (items) schema.items = this.unpack(items);
    return schema;
  }

  /** A schema may contain itself, so it is remembered before it is filled in. */
  private once(key: string, packed: () => Packed): Schema {
    const known = this.made.get(key);
    if (known) return known;
    const schema: Schema = {};
    this.made.set(key, schema);
    return this.unpack(packed(), schema);
  }
}

/** The schema of one version of a CRD. Without the built-in definitions, its metadata may hold anything. */
export const customSchema = (openApi: unknown): Schema =>
  new Unpacker({ resources: {}, definitions: {} }).unpack(pack(openApi, true));
