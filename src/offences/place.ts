import { work } from '../cel/cost.js';
import { canonicalDigest, getOwn, isObject } from '../runtime/json.js';
import { fieldOf, itemOf, type Schema } from '../schema/schema.js';

export type Key = string | number;

/** Fields that say which thing this is, and not what is wrong with it. */
const NAMES = new Set<Key>(['name', 'namespace', 'kind', 'apiVersion']);
const LONG_KEY = 64;

/** A part of the object, which may be missing. There is one Place for each path, so they compare by identity. */
export class Place {
  /** Its key was computed from values that no message may quote. */
  unquotable = false;
  private children: Map<Key, Place> | undefined;
  private knownId: string | undefined;
  private knownDigest: string | undefined;

  constructor(
    readonly value: unknown,
    readonly schema: Schema | undefined,
    readonly parent?: Place,
    readonly key: Key = '',
  ) {}

  child(key: Key): Place {
    let child = this.children?.get(key);
    if (child) return child;
    const { value, schema } = this;
    child =
      typeof key === 'number'
        ? new Place(Array.isArray(value) ? value[key] : undefined, schema && itemOf(schema), this, key)
        : new Place(
            isObject(value) ? getOwn(value, key) : undefined,
            schema && fieldOf(schema, key),
            this,
            key,
          );
    (this.children ??= new Map()).set(key, child);
    return child;
  }

  /** This place and those that hold it, innermost first. */
  get lineage(): Place[] {
    return [this, ...(this.parent?.lineage ?? [])];
  }

  get path(): Key[] {
    const outward = this.lineage.slice(0, -1);
    const hidden = outward.findLastIndex((place) => place.unquotable);
    return outward
      .slice(hidden + 1)
      .map(({ key }) => key)
      .reverse();
  }

  get isName(): boolean {
    return NAMES.has(this.key) || this.parent?.parent?.schema?.keys?.includes(String(this.key)) === true;
  }

  /** A volume has one source. Where it lacks the one that is asked for, the one that it has is what is wrong. */
  get rivals(): Place[] {
    const { parent, value } = this;
    if (!parent || value !== undefined) return [];
    if (parent.parent?.key !== 'volumes' || !isObject(parent.value)) return parent.rivals;
    const others = Object.keys(parent.value).map((key) => parent.child(key));
    work(others.length);
    return others.filter((it) => isObject(it.value));
  }

  /** The same in another version of the object, wherever its list items have moved. */
  get id(): string {
    const { parent, key, value } = this;
    if (!parent) return '';
    // A long key would be repeated in the id of all that it holds.
    if (typeof key === 'string' || value === undefined)
      return (this.knownId ??= `${parent.id}/${String(key).length > LONG_KEY ? canonicalDigest(key) : JSON.stringify(key)}`);
    // A list item is known by its merge keys, or else by its value.
    const keys = isObject(value) ? (parent.schema?.keys ?? []) : [];
    const keyValues = (): unknown[] =>
      keys.map((name) => this.child(name)).map((it) => it.value ?? it.schema?.default);
    return (this.knownId ??= `${parent.id}/#${keys.length > 0 ? canonicalDigest(keyValues()) : this.digest}`);
  }

  /** Empty if it is missing. */
  get digest(): string {
    return (this.knownDigest ??= this.value === undefined ? '' : canonicalDigest(this.value, work));
  }
}

/**
 * Something that a result depends on.
 * - `value`: all of the place.
 * - `presence`: whether it is there. It counts whole, unless it only guards a read further in.
 * - `key`: the key of a map's entry. The entry is then judged by its presence, so it counts whole too.
 * - `identity`: only which place it is.
 */
export interface Fact {
  readonly place: Place;
  readonly use: 'value' | 'presence' | 'key' | 'identity';
}

/** The places that hold any of these. */
export function ancestorsOf(places: Iterable<Place>): Set<Place> {
  const ancestors = new Set<Place>();
  for (const place of places)
    for (let at = place.parent; at && !ancestors.has(at); at = at.parent) ancestors.add(at);
  return ancestors;
}
